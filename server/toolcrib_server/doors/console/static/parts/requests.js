// The cards of what waits for a person: an approval, and a running tool's question.

import { schemaForm } from "../forms/form.js";
import { ask } from "../gateway.js";
import { member, parse, visible } from "../json.js";
import { button, whileBusy } from "./buttons.js";
import { jsonBlock, prose, textBlock } from "./data.js";
import { fill, h } from "./dom.js";
import { badge, notice, stateBadge } from "./feedback.js";
import { clock, counted } from "./format.js";

/**
 * A card, and `settle`, which replaces its buttons with a word. The card keeps its height then, so
 * that the next card's Approve never slides under the pointer.
 */
function card(title, about, ...body) {
  const foot = h("div.foot", {});
  const element = h(
    "article.card.request",
    { tabindex: -1 },
    h("h2", {}, title),
    h("p.hint", {}, about),
    body,
    foot,
  );
  function settle(...outcome) {
    if (element.contains(document.activeElement)) element.focus({ preventScroll: true });
    for (const control of element.querySelectorAll("form :enabled")) control.disabled = true;
    foot.style.minHeight = `${foot.offsetHeight}px`;
    fill(foot, h("p.outcome", {}, outcome));
    element.classList.add("settled");
  }
  return { element, foot, settle };
}

export const verdict = ({ status, decided_by, for_session, reason }) => [
  stateBadge(status),
  decided_by && ` ${status === "denied" ? "Denied" : "Approved"} by ${decided_by}`,
  for_session && ", for the rest of the session",
  reason && `: ${visible(reason)}`,
];

/** What the call would do, as its tool reports it. */
function previewOf(approval) {
  const place = h("div.stack", {});
  function show({ preview_json, preview_error, can_preview }) {
    const preview = preview_json && parse(preview_json);
    const diff = member(preview, "diff");
    const run = async () =>
      show((await ask("PreviewApproval", { approval_id: approval.id })).approval);
    fill(
      place,
      preview_json && h("p.hint", {}, "It would do this:"),
      preview_json && (typeof diff === "string" ? textBlock(diff) : jsonBlock(preview)),
      preview_error && notice(preview_error, "warn"),
      can_preview && h("p", {}, button(preview_json ? "Preview again" : "Preview", run, "small")),
    );
  }
  show(approval);
  return place.hasChildNodes() && place;
}

export function approvalCard(approval, onDecided = () => {}, drafts = new Map()) {
  const shown = h("div", {});
  const { element, foot, settle } = card(
    [h("strong", {}, approval.user), " wants to run ", h("code", {}, approval.tool)],
    `Asked at ${clock(approval.created_at)}. Open until ${clock(approval.expires_at)}.`,
    h("div.beside", {}, shown, previewOf(approval)),
  );
  const reason = h("input", {
    "aria-label": "Reason",
    placeholder: "Reason (optional)",
    maxlength: 1000,
    value: drafts.get(approval.id),
    oninput: () => drafts.set(approval.id, reason.value),
  });

  const decide = (decision) => async () => {
    const fields = {
      approval_id: approval.id,
      reason: reason.value,
      if_pending: true,
      ...decision,
    };
    try {
      settle(verdict((await ask("DecideApproval", fields)).approval));
    } catch (error) {
      if (error.reason !== "INVALID_REQUEST") throw error;
      const now = (await ask("GetApproval", { approval_id: approval.id })).approval;
      if (now.status === "pending") throw error;
      settle(verdict(now), h("strong", {}, " Your decision came too late, and changed nothing."));
    }
    onDecided();
  };

  const deny = button(
    approval.can_approve ? "Deny" : "Withdraw",
    decide({ approve: false }),
    "danger",
  );

  function offer(arguments_json) {
    const block = jsonBlock(parse(arguments_json), { whole: true });
    const extent = `${counted(arguments_json.length, "character")}. Read to the end before you approve.`;
    const warning = h("p.hint", { hidden: true }, extent);
    new ResizeObserver(() => (warning.hidden = block.scrollHeight <= block.clientHeight)).observe(
      block,
    );
    fill(shown, block, warning);
    if (!approval.can_approve) {
      return fill(foot, h("p.hint", {}, "Somebody else must approve this."), deny);
    }
    const title = "Also allow this tool, with any arguments, for the rest of the agent's session";
    const always = decide({ approve: true, for_session: true });
    const forSession =
      approval.session_id && button("Approve for the session", always, "", { title });
    fill(foot, reason, deny, forSession, button("Approve", decide({ approve: true }), "primary"));
  }

  async function load() {
    offer((await ask("GetApproval", { approval_id: approval.id })).approval.arguments_json);
    shown.firstElementChild.focus();
  }

  if (approval.arguments_json) offer(approval.arguments_json);
  else {
    fill(
      shown,
      notice(
        "The arguments are large. They must be shown before the call can be approved.",
        "warn",
      ),
    );
    fill(foot, deny, button("Show the arguments", load));
  }
  return { element, settle };
}

export function questionCard({ id, tool, message, schema_json }, onAnswered = () => {}) {
  const form = schema_json && schemaForm(parse(schema_json), { titles: true });
  const onsubmit = (event) => {
    event.preventDefault();
    whileBusy(accept, () => answer("accept"));
  };
  const fields =
    form && h("form", { novalidate: true, onsubmit }, form.element, h("button", { hidden: true }));
  const { element, foot, settle } = card(
    [h("code", {}, tool), " asks"],
    "The tool waits for your answer.",
    prose(message),
    fields,
  );

  async function answer(action) {
    const content = form && action === "accept" ? form.read() : {};
    if (content === undefined) return;
    const content_json = form && action === "accept" ? JSON.stringify(content) : "";
    try {
      const reply = await ask("AnswerElicitation", { elicitation_id: id, action, content_json });
      settle(action === "accept" ? badge("answered", "good") : badge("declined"));
      onAnswered(reply);
    } catch (error) {
      if (error.reason !== "INVALID_REQUEST" || !form) throw error;
      form.complain(error.problems, error.message);
    }
  }

  const accept = button(form ? "Send" : "Yes", () => answer("accept"), "primary");
  fill(
    foot,
    button(form ? "Decline" : "No", () => answer("decline")),
    accept,
  );
  return { element, settle };
}
