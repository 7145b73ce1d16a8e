// A row of the audit log: a line that opens to its particulars.

import { parse, visible } from "../json.js";
import { facts, jsonBlock, prose, textBlock } from "./data.js";
import { fill, h } from "./dom.js";
import { notice, stateBadge } from "./feedback.js";
import { moment } from "./format.js";
import { address } from "./layout.js";

const VERBS = { configure: "Configure ", approval: "Decide " };

/** `lead` goes before what came of it, and `after` at the line's end. */
export function entryRow(entry, { lead, after }) {
  const story = [
    lead,
    entry.kind === "approval" && `${entry.outcome} by ${entry.user}`,
    entry.approver && `approved by ${entry.approver}`,
    entry.rule && `rule ${entry.rule}`,
    entry.result,
  ];
  const what = h(
    "span.what",
    {},
    h(
      "code",
      {},
      (entry.outcome === "previewed" ? "Preview " : (VERBS[entry.kind] ?? "")) +
        visible(entry.subject),
    ),
    h("small", {}, visible(story.filter(Boolean).join(" · "))),
  );
  const body = h("div.stack", {});
  const summary = h("summary", {}, what, stateBadge(entry.outcome), after);
  return h("details", { ontoggle: () => fill(body, particulars(entry)) }, summary, body);
}

function particulars(entry) {
  // A decision's row does not say whose run it is.
  const run = address("runs", ...(entry.kind === "approval" ? [] : [entry.user]), entry.run_id);
  return [
    entry.arguments && argumentsOf(entry),
    entry.detail && prose(entry.detail),
    entry.outcome_unknown && notice("This write was cut short, and may have happened.", "warn"),
    facts([
      ["Began", moment(entry.at)],
      [
        "By",
        entry.user && `${entry.user} (${entry.role})${entry.actor && `, through ${entry.actor}`}`,
      ],
      ["Run", entry.run_id && h("a", { href: run }, visible(entry.run_id))],
      ["Call", entry.call_id],
      ["Made by the call", entry.parent_call_id],
      ["Result", entry.replayed && "from a recording"],
    ]),
  ];
}

function argumentsOf(entry) {
  try {
    return jsonBlock(parse(entry.arguments), { whole: true });
  } catch {
    return textBlock(entry.arguments); // The log cuts long arguments short.
  }
}
