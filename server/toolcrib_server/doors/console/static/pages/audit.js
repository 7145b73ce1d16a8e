import { fill, h, newId, reconcile } from "../parts/dom.js";
import { entryRow } from "../parts/entries.js";
import { moment } from "../parts/format.js";
import { heading } from "../parts/layout.js";
import { Pager, pagesOf } from "../parts/pager.js";

export function auditPage(main, { drafts, signal }) {
  if (!drafts.has("audit")) drafts.set("audit", {});
  const typed = drafts.get("audit");
  function filter(name, label, attributes) {
    const id = newId();
    function oninput() {
      typed[name] = input.value.trim();
      pager.restart();
    }
    const input = h("input", { id, value: typed[name], oninput, ...attributes });
    return h("div.field", {}, h("label", { for: id }, label), input);
  }
  const filters = h(
    "div.filters",
    {},
    filter("since", "From", { type: "date" }),
    filter("until", "Until", { type: "date" }),
    filter("user", "User"),
    filter("tool", "Tool", { placeholder: "db_execute, shop.*" }),
    filter("outcome", "Outcome", { placeholder: "ok, failed, DENIED" }),
  );
  const fields = (grep) => ({
    since: midnight(typed.since, 0),
    until: midnight(typed.until, 1),
    user: typed.user,
    tool: typed.tool,
    outcome: typed.outcome,
    grep,
    newest_first: true,
    count: true,
  });

  const rows = h("div.card.ledger", { hidden: true });
  function show(entries, { query }) {
    typed.query = query;
    const lead = (entry) => [moment(entry.at), entry.user].filter(Boolean).join(" · ");
    const draw = (entry) => entryRow(entry, { lead: lead(entry) });
    reconcile(rows, entries, { key: (entry) => entry.id, draw });
    rows.hidden = !entries.length;
  }

  const read = pagesOf("ListAuditEntries", "entries", fields);
  const pager = new Pager({ noun: "row", read, show, query: typed.query, seconds: 30, signal });
  const lead = "Every call, refusal, configuration and decision, the latest first.";
  fill(main, heading("Audit", lead), filters, pager.element, rows);
}

/** The local start of a day, or of one so many days later. Zero for no day. */
function midnight(day, later) {
  const date = new Date(day ? `${day}T00:00` : Number.NaN);
  return date.setDate(date.getDate() + later) / 1000 || 0;
}
