import { Refusal } from "../gateway.js";
import { h } from "./dom.js";
import { toast } from "./feedback.js";
import { icon } from "./icons.js";

/** Run `act` unless it is running already, and report a refusal. The control keeps the focus. */
export async function whileBusy(control, act) {
  if (control.ariaDisabled) return;
  control.ariaDisabled = "true";
  try {
    await act();
  } catch (error) {
    if (error instanceof Refusal) toast(error.message, "bad");
    else if (error.name !== "AbortError") throw error;
  } finally {
    control.ariaDisabled = null;
  }
}

export function button(label, act, kind = "", attributes = {}) {
  const onclick = () => whileBusy(element, act);
  const element = h(`button.button.${kind}`, { type: "button", onclick, ...attributes }, label);
  return element;
}

export const iconButton = (picture, label, act) =>
  button(icon(picture), act, "bare", { "aria-label": label, title: label });

export function copyButton(text) {
  return button(
    [icon("copy"), "Copy"],
    async () => {
      try {
        await navigator.clipboard.writeText(text);
        toast("Copied.");
      } catch {
        toast("The browser did not allow it. Select the text, and copy it.", "warn");
      }
    },
    "small",
  );
}

/** As bytes of no known type, so that the browser never shows the file as one of our pages. */
export function downloadButton(label, name, content) {
  return button(
    [icon("download"), label],
    () => {
      const href = URL.createObjectURL(new Blob([content()], { type: "application/octet-stream" }));
      h("a", { href, download: name }).click();
      URL.revokeObjectURL(href);
    },
    "small",
  );
}

/** A row of buttons of which one is pressed. `choose` may return false to refuse the change. */
export function choices(label, names, choose) {
  const buttons = names.map((name, at) => {
    function onclick() {
      if (buttons[at].ariaPressed === "true" || choose(name) === false) return;
      for (const each of buttons) each.ariaPressed = String(each === buttons[at]);
    }
    return h("button", { type: "button", "aria-pressed": String(at === 0), onclick }, name);
  });
  return h("div.choices", { role: "group", "aria-label": label }, buttons);
}

export function toggle(label, on, change, locked = false) {
  const onclick = () => whileBusy(element, () => change(!on));
  const state = { role: "switch", "aria-checked": String(on), "aria-label": label };
  const element = h("button.switch", { type: "button", ...state, disabled: locked, onclick });
  return element;
}
