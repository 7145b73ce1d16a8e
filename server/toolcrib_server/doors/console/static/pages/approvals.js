import { ask, list, Refusal } from "../gateway.js";
import { parse } from "../json.js";
import { jsonBlock } from "../parts/data.js";
import { fill, h, reconcile } from "../parts/dom.js";
import { badge, empty, notice, stateBadge } from "../parts/feedback.js";
import { ago } from "../parts/format.js";
import { heading } from "../parts/layout.js";
import { approvalCard, questionCard, verdict } from "../parts/requests.js";
import { poll } from "../polling.js";

export function approvalsPage(main, { inbox, signal }) {
  const advice =
    "When an agent wants to run a destructive tool, or a tool has a question, it appears here.";
  const none = empty("approvals", "Nothing is waiting", h("p", {}, advice));
  const more = notice("More are waiting. They appear as these are decided.", "warn");
  none.hidden = more.hidden = true;
  // Cards are only ever added at the end, so that none moves while somebody is reaching for it.
  const cards = h("div.stack", {});
  const seen = new Set();
  const open = new Map();

  function add(id, make) {
    if (seen.has(id)) return;
    seen.add(id);
    const card = make(() => {
      open.delete(id);
      inbox.refresh();
    });
    open.set(id, card);
    cards.append(card.element);
  }

  /** It has left the inbox, so somebody else decided it, or it expired. */
  async function lookUp(approval_id, card) {
    let outcome;
    try {
      outcome = verdict((await ask("GetApproval", { approval_id }, { signal })).approval);
    } catch (error) {
      if (!(error instanceof Refusal) || error.reason !== "NOT_FOUND") return;
      outcome = badge("gone");
    }
    // The answer to this page's own decision may have settled it meanwhile.
    if (open.delete(approval_id)) card.settle(outcome);
  }

  inbox.follow(() => {
    const waiting = new Set([...inbox.approvals, ...inbox.questions].map((each) => each.id));
    for (const each of inbox.approvals)
      add(each.id, (done) => ({ ...approvalCard(each, done), asked: each.created_at }));
    for (const each of inbox.questions) add(each.id, (done) => questionCard(each, done));
    // One that is older than a full list may only have been pushed out of it.
    const oldest = inbox.more ? (inbox.approvals[0]?.created_at ?? 0) : 0;
    for (const [id, card] of open) {
      if (waiting.has(id) || card.asked < oldest) continue;
      if (card.asked) lookUp(id, card);
      else if (open.delete(id)) card.settle(badge("no longer waiting"));
    }
    none.hidden = seen.size > 0;
    more.hidden = !inbox.more;
  }, signal);

  const lead = "Calls that wait for a person, with the exact arguments that will run.";
  fill(main, heading("Approvals", lead), none, cards, more, history(seen, signal));

  // A notification's link names an approval, which may be decided, or past the list's end.
  return async (approval_id) => {
    if (!approval_id) return;
    try {
      const { approval } = await ask("GetApproval", { approval_id }, { signal });
      add(approval_id, (done) => ({
        ...approvalCard(approval, done),
        asked: approval.created_at,
      }));
      const card = open.get(approval_id);
      if (card && approval.status !== "pending") lookUp(approval_id, card);
      none.hidden = true;
      card?.element.focus();
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      cards.append(notice(error.message, "warn"));
    }
  };
}

function history(seen, signal) {
  const rows = h("div.card.ledger", {});
  const section = h("section.stack", { hidden: true }, h("h2", {}, "Earlier"), rows);
  poll(
    async () => {
      const { items } = await list(
        "ListApprovals",
        "approvals",
        { include_decided: true },
        { limit: 100, signal },
      );
      const past = items.filter((each) => each.status !== "pending" && !seen.has(each.id));
      reconcile(rows, past.slice(0, 30), { key: (each) => each.id, draw: pastApproval });
      section.hidden = !past.length;
    },
    30,
    signal,
  );
  return section;
}

function pastApproval(approval) {
  const what = h(
    "span.what",
    {},
    h("code", {}, approval.tool),
    h("small", {}, `${approval.user} · ${ago(approval.created_at)}`),
  );
  const shown = approval.arguments_json
    ? jsonBlock(parse(approval.arguments_json))
    : h("p.hint", {}, "The arguments are too large to list.");
  return h(
    "details",
    {},
    h("summary", {}, what, stateBadge(approval.status)),
    h("div.stack", {}, shown, h("p.hint", {}, verdict(approval).slice(1))),
  );
}
