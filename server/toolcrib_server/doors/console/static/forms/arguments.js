import { isObject, pretty } from "../json.js";
import { choices } from "../parts/buttons.js";
import { fill, h } from "../parts/dom.js";
import { toast } from "../parts/feedback.js";
import { readJson, Unreadable } from "./controls.js";
import { schemaForm } from "./form.js";

/** A form, or JSON for what a form cannot say, such as an empty string. */
export function argumentsEditor(schema) {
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

  function read() {
    if (form) return form.read();
    try {
      const value = readJson(text.value.trim() || "{}");
      if (!isObject(value)) throw new Unreadable("must be a JSON object.");
      return value;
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
