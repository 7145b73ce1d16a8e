import { ask, Refusal } from "../gateway.js";
import { INBOX_SECONDS } from "../inbox.js";
import { parse } from "../json.js";
import { button } from "../parts/buttons.js";
import { jsonBlock } from "../parts/data.js";
import { fill, h } from "../parts/dom.js";
import { badge, empty, notice, stateBadge, toast } from "../parts/feedback.js";
import { moment } from "../parts/format.js";
import { address, heading, ledger } from "../parts/layout.js";
import { Pager, pagesOf } from "../parts/pager.js";
import { approvalCard, questionCard, verdict } from "../parts/requests.js";

const approvals = (fields) =>
  pagesOf("ListApprovals", "approvals", (query) => ({ query, ...fields }));

export function approvalsPage(main, { me, inbox, drafts, signal }) {
  const advice =
    "When an agent wants to run a destructive tool, or a tool has a question, it appears here.";
  const none = empty("approvals", "Nothing is waiting", h("p", {}, advice));
  none.hidden = true;
  // Cards are only ever added at the end, so that none moves while somebody is reaching for it.
  const cards = h("div.stack", {});
  // A card outlasts a turn of the page, and so does what was typed in it.
  const made = new Map();
  const open = new Map();
  const missing = notice("", "warn");
  let linked = null;

  function add(request, make) {
    if (!made.has(request.id)) {
      const onDone = () => {
        open.delete(request.id);
        for (const each of [inbox, pager, allowed, decided]) each.refresh();
      };
      const card = make(request, onDone, drafts);
      made.set(request.id, card);
      open.set(request.id, { ...card, isQuestion: make === questionCard });
    }
    const { element } = made.get(request.id);
    if (!element.isConnected) cards.append(element);
    none.hidden = true;
    return element;
  }

  /** Somebody else may have decided it, or it has expired, or it is on another page. */
  async function lookUp(approval_id) {
    let outcome = badge("gone");
    try {
      const { approval } = await ask("GetApproval", { approval_id }, { signal });
      if (approval.status === "pending") return;
      outcome = verdict(approval);
    } catch (error) {
      if (error.reason !== "NOT_FOUND") throw error;
    }
    // The answer to this page's own decision may have settled it meanwhile.
    if (open.delete(approval_id)) made.get(approval_id).settle(outcome);
  }

  async function show(pending, { query, turned }) {
    if (turned) {
      const stays = (id) => open.get(id)?.isQuestion || id === linked;
      for (const [id, card] of made) if (!stays(id)) card.element.remove();
    }
    for (const each of pending) add(each, approvalCard);
    none.hidden = cards.hasChildNodes() || query !== "";
    const listed = new Set(pending.map((each) => each.id));
    for (const [id, card] of open) {
      if (card.element.isConnected && !card.isQuestion && !listed.has(id)) await lookUp(id);
    }
  }

  const read = approvals({ oldest_first: true });
  const pager = new Pager({ noun: "waiting request", read, show, seconds: INBOX_SECONDS, signal });
  const allowed = allowances(signal);
  const decided = history(me, signal);
  const lead = "Calls that wait for a person, with the exact arguments that will run.";
  const waiting = [missing, pager.element, none, cards];
  fill(main, heading("Approvals", lead), waiting, allowed.element, decided.element);

  inbox.follow(() => {
    for (const each of inbox.questions) add(each, questionCard);
    const asked = new Set(inbox.questions.map((each) => each.id));
    for (const [id, card] of open) {
      if (card.isQuestion && !asked.has(id) && open.delete(id))
        card.settle(badge("no longer waiting"));
    }
  }, signal);

  // A notification's link names an approval, which may be decided, or on another page.
  return async (approval_id) => {
    made.get(linked)?.element.classList.remove("linked");
    linked = approval_id;
    missing.hidden = true;
    if (!approval_id) return;
    try {
      const { approval } = await ask("GetApproval", { approval_id }, { signal });
      const element = add(approval, approvalCard);
      if (approval.status !== "pending" && open.delete(approval_id)) {
        made.get(approval_id).settle(verdict(approval));
      }
      element.classList.add("linked");
      element.focus({ preventScroll: true });
      element.scrollIntoView({ block: "center" });
    } catch (error) {
      if (error instanceof Refusal) fill(missing, error.message).hidden = false;
      else if (!signal.aborted) throw error;
    }
  };
}

function allowances(signal) {
  function draw({ id, tool, user, decided_by, created_at }) {
    async function end() {
      await ask("DecideApproval", { approval_id: id, approve: false });
      toast(`${tool} needs approval again.`, "good");
      list.refresh();
    }
    const about = `${user} · allowed by ${decided_by} · ${moment(created_at)}`;
    const what = h("span.what", {}, h("code", {}, tool), h("small", {}, about));
    const named = { "aria-label": `End ${user}'s allowance of ${tool}` };
    return h("div.entry", {}, what, button("End", end, "small.danger", named));
  }
  const read = approvals({ only: "for_session" });
  const options = { noun: "allowance", read, key: (each) => each.id, draw, signal };
  const list = ledger("Allowed for a session", options);
  return list;
}

function history(me, signal) {
  const read = approvals({ only: "decided" });
  const options = {
    read,
    key: (each) => each.id,
    draw: (each) => pastApproval(each, me),
    size: 20,
    seconds: 15,
    signal,
  };
  return ledger("Earlier", { noun: "past request", ...options });
}

function pastApproval(approval, me) {
  const about = `${approval.user} · ${moment(approval.created_at)}`;
  const what = h("span.what", {}, h("code", {}, approval.tool), h("small", {}, about));
  const shown = approval.arguments_json
    ? jsonBlock(parse(approval.arguments_json))
    : h("p.hint", {}, "The arguments are too large to list.");
  const readable = me.reads_audit || approval.user === me.name;
  const run =
    readable && h("a", { href: address("runs", approval.user, approval.run_id) }, "Open its run");
  return h(
    "details",
    {},
    h("summary", {}, what, stateBadge(approval.status)),
    h("div.stack", {}, shown, h("p.hint", {}, verdict(approval).slice(1), " ", run)),
  );
}
