// A member that stands for others, as a URL does for a host and a port. One way counts at a time.

import { h } from "../parts/dom.js";
import { absent } from "./fields.js";

/** Sets `replacedBy` on each of the covered members while the shorthand is in use. */
export function followShorthand(shorthand, covered) {
  const note = h("p.hint", { "aria-live": "polite" });
  const { field, given } = shorthand;

  function update() {
    const value = field.read({ places: new Map(), replaced: new Map(), problems: [] }, "");
    for (const each of covered) {
      // A setting that was saved beside it, such as a password, stays until a new one is typed.
      const unused = !absent(value) && (value !== given || absent(each.given));
      each.replacedBy = unused ? shorthand.name : null;
      const controls = each.field.element.querySelectorAll("input, textarea, select, button");
      for (const control of controls) control.disabled = unused;
    }
    const labels = covered.filter((each) => each.replacedBy).map((each) => each.label);
    note.textContent = labels.length ? `This is used in place of: ${labels.join(", ")}.` : "";
  }

  shorthand.element = h(
    "div",
    { oninput: update, onclick: update, onpaste: update },
    field.element,
    note,
  );
  update();
}
