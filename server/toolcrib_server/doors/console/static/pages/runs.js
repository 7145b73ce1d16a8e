import { list } from "../gateway.js";
import { escapeUnseen, parse } from "../json.js";
import { code, facts, jsonBlock } from "../parts/data.js";
import { fill, h, reconcile } from "../parts/dom.js";
import { badge, empty, notice, stateBadge, toneOf } from "../parts/feedback.js";
import { ago, counted, duration, moment, number } from "../parts/format.js";
import { address, extent, heading, linkButton, Split } from "../parts/layout.js";
import { poll } from "../polling.js";

const VERBS = { configure: "Configure ", approval: "Decide " };

/** For `reconcile`. Two users may have picked the same run id. */
export const RUN_LINKS = {
  key: (run) => address("runs", run.user, run.id),
  state: (run) => [run, ago(run.last_at)],
  draw(run) {
    const failed = Number(run.failures) > 0 && badge(`${number(run.failures)} failed`, "bad");
    const about = `${run.user} · ${counted(run.calls, "call")} · ${ago(run.last_at)}`;
    const title = h("span.line", {}, h("code", {}, run.id), failed);
    return h("a.item", { href: address("runs", run.user, run.id) }, title, h("small", {}, about));
  },
};

export function runsPage(main, { signal }) {
  const shown = extent(50, () => now());
  const none = empty(
    "runs",
    "No runs yet",
    h("p", {}, "Every call is kept here."),
    linkButton("Try a tool", "#/tools", "primary"),
  );
  none.hidden = true;
  const split = new Split("runs", signal, none, shown.button);

  async function refresh() {
    const { items, more } = await list("ListRuns", "runs", {}, { limit: shown.limit, signal });
    reconcile(split.items, items, RUN_LINKS);
    none.hidden = items.length > 0;
    shown.button.hidden = !more;
    split.mark();
  }

  const now = poll(refresh, 3, signal);
  fill(
    main,
    heading("Runs", "A run is one user's calls in one session, or under one run id."),
    split.element,
  );
  const unpicked = () =>
    empty("runs", "Pick a run", h("p", {}, "See each call, its arguments and how long it took."));
  return (...picked) =>
    split.pick(picked, (signal) =>
      picked.length === 2 ? timeline(...picked, signal) : unpicked(),
    );
}

function timeline(user, run_id, signal) {
  const shown = extent(200, () => now());
  const about = h("p.hint", {});
  const rows = h("div.card.ledger.timeline", { hidden: true });

  async function refresh() {
    const found = await list(
      "ListAuditEntries",
      "entries",
      { run_id },
      { limit: shown.limit, signal },
    );
    // A decision's row belongs to whoever decided, and another user may have the same run id.
    const own = (entry) => entry.user === user;
    const asked = new Set(found.items.filter(own).map((entry) => entry.approval_id));
    const entries = found.items.filter(
      (entry) => own(entry) || (entry.kind === "approval" && asked.has(entry.approval_id)),
    );
    entries.sort((one, other) => one.at - other.at);
    shown.button.hidden = !found.more;
    rows.hidden = !entries.length;
    if (!entries.length)
      return fill(about, "The audit log has nothing of this run that you may see.");
    const start = entries[0].at;
    const span = entries.reduce(
      (most, e) => Math.max(most, (e.at - start) * 1000 + e.duration_ms),
      0.001,
    );
    fill(about, `${user} · began ${moment(start)} · ${duration(span)} from first to last`);
    reconcile(rows, entries, { key: (entry) => entry.id, draw: step });
    // Apart from drawing, so that a run that grows closes no step that is open.
    entries.forEach((entry, at) => {
      const share = (ms) => `${(ms / span) * 100}%`;
      const left = `min(${share((entry.at - start) * 1000)}, 100% - 4px)`;
      Object.assign(rows.children[at].querySelector(".bar").style, {
        left,
        width: share(entry.duration_ms),
      });
    });
  }

  const now = poll(refresh, 3, signal);
  return h("div.stack", {}, h("div", {}, h("h2.mono", {}, run_id), about), rows, shown.button);
}

function step(entry) {
  const summary = h(
    "summary",
    {},
    h("span.what", {}, h("code", {}, (VERBS[entry.kind] ?? "") + entry.subject)),
    stateBadge(entry.outcome),
    h("span.track", {}, h(`span.bar.${toneOf(entry.outcome)}`, {})),
    h(
      "small.took",
      {},
      entry.kind === "call" && entry.outcome !== "started" && duration(entry.duration_ms),
    ),
  );
  const body = h("div.stack", {});
  return h("details", { ontoggle: () => fill(body, particulars(entry)) }, summary, body);
}

function particulars(entry) {
  return [
    entry.arguments && argumentsOf(entry),
    entry.detail && h("p.prose", {}, entry.detail),
    entry.outcome_unknown && notice("This write was cut short, and may have happened.", "warn"),
    facts([
      ["Began", moment(entry.at)],
      ["By", `${entry.user} (${entry.role})${entry.actor && `, through ${entry.actor}`}`],
      ["Approved by", entry.approver],
      ["Call", entry.call_id],
      ["Result", entry.replayed && "from a recording"],
    ]),
  ];
}

function argumentsOf(entry) {
  try {
    return jsonBlock(parse(entry.arguments));
  } catch {
    return code(escapeUnseen(entry.arguments)); // The log cuts long arguments short.
  }
}
