// Trying a tool: its arguments, and the call's way through approval to its result.

import { readJson, Unreadable } from "../forms/controls.js";
import { schemaForm } from "../forms/form.js";
import { ask, Refusal } from "../gateway.js";
import { isObject, parse, pretty } from "../json.js";
import { button, choices, whileBusy } from "../parts/buttons.js";
import { snippet } from "../parts/data.js";
import { dialog } from "../parts/dialog.js";
import { fill, h } from "../parts/dom.js";
import { notice, toast } from "../parts/feedback.js";
import { approvalCard } from "../parts/requests.js";
import { Outcome } from "./outcome.js";
import { grpcurl, python } from "./snippets.js";

const random = () =>
  crypto.getRandomValues(new Uint32Array(2)).reduce((id, n) => id + n.toString(36), "");

/** One tab's tries are one run. */
function runId() {
  if (!sessionStorage.getItem("run")) sessionStorage.setItem("run", `console-${random()}`);
  return sessionStorage.getItem("run");
}

export function trial(tool, { me, inbox, signal }) {
  const editor = argumentsEditor(parse(tool.input_schema_json));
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
    if (document.activeElement === cancel) run.focus();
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
      const given = editor.read({ masked: true });
      if (given)
        dialog(`The call in ${language}`, () => snippet(write(tool, given, me.grpc)), "wide");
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
  try {
    let { approval } = await ask("GetApproval", { approval_id }, { signal });
    const card = approvalCard(approval);
    fill(
      output,
      notice("This call needs approval. It runs as soon as it has that.", "warn"),
      card.element,
    );
    card.element.scrollIntoView({ block: "nearest" });
    inbox.refresh();
    while (approval.status === "pending") {
      ({ approval } = await ask("GetApproval", { approval_id, wait_ms: 2000 }, { signal }));
    }
    if (approval.status === "approved" || approval.status === "denied") return true;
    fill(output, notice(`The request is ${approval.status}, so this try did not run.`, "warn"));
    return false;
  } catch (error) {
    if (!signal.aborted && !(error instanceof Refusal)) throw error;
    fill(
      output,
      signal.aborted ? notice("Cancelled. The call did not run.") : notice(error.message, "bad"),
    );
    // If this fails too, the request stays in the inbox until it expires.
    if (signal.aborted)
      await ask("DecideApproval", { approval_id, reason: "Withdrawn." }).catch(() => {});
    return false;
  } finally {
    inbox.refresh();
  }
}

/** A form, or JSON for what a form cannot say, such as an empty string. */
function argumentsEditor(schema) {
  const text = h("textarea.long.mono", {
    "aria-label": "Arguments as JSON",
    rows: 6,
    spellcheck: "false",
  });
  const body = h("div", {});
  let form = null;

  function showForm(value) {
    form = schemaForm(schema, { value });
    const none = !form.element.querySelector(".field, .button");
    fill(body, none && h("p.hint", {}, "The schema names no arguments."), form.element);
  }

  function read(options) {
    if (form) return form.read(options);
    try {
      const value = readJson(text.value.trim() || "{}");
      if (!isObject(value)) throw new Unreadable("must be a JSON object.");
      return options?.masked ? (schemaForm(schema, { value }).read(options) ?? value) : value;
    } catch (error) {
      if (!(error instanceof Unreadable)) throw error;
      toast(`The text ${error.message}`, "bad");
      text.focus();
    }
  }

  const modes = choices("Editor", ["Form", "JSON"], (mode) => {
    const value = read();
    if (!value) return false;
    if (mode === "Form") return showForm(value);
    form = null;
    text.value = pretty(value);
    fill(body, text);
  });
  showForm();
  return {
    element: [h("header", {}, h("h3", {}, "Arguments"), modes), body],
    read,
    complain: (problems) => problems.length && form?.complain(problems, "See the result below."),
  };
}
