import { button, iconButton } from "./buttons.js";
import { h, newId } from "./dom.js";

/** Open a modal dialog. `content` gets `close`, and a signal that aborts on closing. */
export function dialog(title, content, kind = "") {
  const life = new AbortController();
  const id = newId();
  const close = () => element.close();
  const onclose = () => {
    life.abort();
    element.remove();
  };
  const element = h(
    `dialog.${kind}`,
    { "aria-labelledby": id, onclose },
    h("header", {}, h("h2", { id }, title), iconButton("close", "Close", close)),
    h("div.body", {}, content({ close, signal: life.signal })),
    h("div.toasts", { role: "status" }),
  );
  document.body.append(element);
  element.showModal();
  element.querySelector(".body :is(input, textarea, select, button):not([readonly])")?.focus();
  return element;
}

export function closeDialogs() {
  for (const each of document.querySelectorAll("dialog")) each.close();
}

/** Resolves to whether the user went ahead. */
export function confirmed(title, consequence, verb) {
  return new Promise((resolve) => {
    const element = dialog(
      title,
      ({ close }) => {
        const yes = button(verb, () => element.close("yes"), "danger");
        return [h("p", {}, consequence), h("div.actions.end", {}, button("Cancel", close), yes)];
      },
      "narrow",
    );
    element.addEventListener("close", () => resolve(element.returnValue === "yes"));
  });
}
