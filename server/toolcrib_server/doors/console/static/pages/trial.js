// Trying a tool: its arguments, and the call's way through approval to its result.

import { argumentsEditor } from "../forms/arguments.js";
import { masked } from "../forms/secrets.js";
import { ask, Refusal } from "../gateway.js";
import { parse } from "../json.js";
import { button, whileBusy } from "../parts/buttons.js";
import { snippet } from "../parts/data.js";
import { dialog } from "../parts/dialog.js";
import { fill, h } from "../parts/dom.js";
import { notice } from "../parts/feedback.js";
import { approvalCard } from "../parts/requests.js";
import { patiently } from "../polling.js";
import { Outcome } from "./outcome.js";
import { grpcurl, python } from "./snippets.js";

const random = () =>
  crypto.getRandomValues(new Uint32Array(2)).reduce((id, n) => id + n.toString(36), "");

/** One tab's tries are one run. */
function runId() {
  if (!sessionStorage.getItem("run")) sessionStorage.setItem("run", `console-${random()}`);
  return sessionStorage.getItem("run");
}

export function trial(tool, { me, inbox, drafts, signal }) {
  const schema = parse(tool.input_schema_json);
  const draft = `${tool.path} ${tool.input_schema_json}`;
  if (!drafts.has(draft)) drafts.set(draft, argumentsEditor(schema));
  const editor = drafts.get(draft);
  const output = h("div.stack", {});
  const run = h("button.button.primary", {}, "Run");
  let running = null;
  const cancel = button("Cancel", () => running.abort(), "", { hidden: true });

  async function attempt() {
    const given = editor.read();
    if (!given) return;
    running = new AbortController();
    cancel.hidden = false;
    const call = { tool: tool.path, arguments_json: JSON.stringify(given), run_id: runId() };
    call.new_approval = true; // Or a request that was withdrawn would answer for this one.
    const problems = await see(
      call,
      tool,
      output,
      inbox,
      AbortSignal.any([signal, running.signal]),
    );
    if ([cancel, document.body].includes(document.activeElement))
      run.focus({ preventScroll: true });
    cancel.hidden = true;
    if (!signal.aborted) output.scrollIntoView({ block: "nearest" });
    editor.complain(problems);
  }

  function onsubmit(event) {
    event.preventDefault();
    whileBusy(run, attempt);
  }

  const copy = (language, write) =>
    button(`Copy as ${language}`, () => {
      const given = editor.read();
      if (!given) return;
      const code = write(tool, masked(given, schema), me.grpc);
      dialog(`The call in ${language}`, () => snippet(code), "wide");
    });
  const actions = h(
    "div.actions",
    {},
    run,
    cancel,
    h("div.actions.aside", {}, copy("Python", python), copy("grpcurl", grpcurl)),
  );
  return h(
    "div.stack",
    {},
    h("form.card.stack", { novalidate: true, onsubmit }, editor.element, actions),
    output,
  );
}

/** Show a call through to its end. Resolves to what was wrong with its arguments. */
async function see(call, tool, output, inbox, signal) {
  const outcome = new Outcome(tool);
  fill(output, outcome.element);
  output.scrollIntoView({ block: "nearest" });
  let answer;
  try {
    const call_id = `call_${random()}`;
    answer = await ask(
      "Call",
      { ...call, call_id },
      { signal, onEvents: (events) => outcome.take(events) },
    );
  } catch (error) {
    if (!signal.aborted && !(error instanceof Refusal)) throw error;
    outcome.cutShort(signal.aborted ? null : error);
    return [];
  }
  const { result, problems } = answer;
  if (result.error_code !== "APPROVAL_REQUIRED") {
    outcome.finish(result);
    return problems;
  }
  const approval_id = result.approval_id;
  const decided = await decision(approval_id, output, inbox, signal);
  return decided
    ? see({ ...call, approval_id, new_approval: false }, tool, output, inbox, signal)
    : [];
}

/** Resolves to whether the request was decided. If the user gives up, it is withdrawn. */
async function decision(approval_id, output, inbox, signal) {
  const denial = { approval_id, reason: "Withdrawn." };
  // If this fails, the request stays in the inbox until it expires.
  const withdraw = () => ask("DecideApproval", denial, { keepalive: true }).catch(() => {});
  const look = (wait_ms) =>
    patiently(() => ask("GetApproval", { approval_id, wait_ms }, { signal }), signal);
  addEventListener("pagehide", withdraw);
  try {
    let { approval } = await look(0);
    const card = approvalCard(approval);
    fill(
      output,
      notice("This call needs approval. It runs as soon as it has that.", "warn"),
      card.element,
    );
    card.element.scrollIntoView({ block: "nearest" });
    inbox.refresh();
    while (approval.status === "pending") ({ approval } = await look(2000));
    if (approval.status === "approved" || approval.status === "denied") return true;
    fill(output, notice(`The request is ${approval.status}, so this try did not run.`, "warn"));
    return false;
  } catch (error) {
    if (!signal.aborted && !(error instanceof Refusal)) throw error;
    fill(
      output,
      signal.aborted ? notice("Cancelled. The call did not run.") : notice(error.message, "bad"),
    );
    if (signal.aborted) await withdraw();
    return false;
  } finally {
    removeEventListener("pagehide", withdraw);
    inbox.refresh();
  }
}
