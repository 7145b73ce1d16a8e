// A field for each kind of value. Each is `{element, read(reading, path)}`.
//
// Reading gives the value, or undefined for "not set". It also notes which element stands for each
// path, such as `hosts[0].port`, so that the gateway's problems can be put beside their fields.

import { asText, isObject } from "../json.js";
import { button } from "../parts/buttons.js";
import { described } from "../parts/data.js";
import { fill, h, newId } from "../parts/dom.js";
import { controlFor, Unreadable } from "./controls.js";
import { listField } from "./lists.js";
import { objectField } from "./objects.js";
import { holdsSecret, KEPT } from "./secrets.js";

export const absent = (value) => value === undefined || value === null;

/** Whether a list or an object that nobody has filled in is sent as it came, rather than empty. */
export const staysUnset = ({ value, required }) =>
  value === null || (value === undefined && !required);

/** Tell the fields around `element` of a change that a button made, as typing would. */
export const edited = (element) => element.dispatchEvent(new Event("input", { bubbles: true }));

/** `place` is `{name, label, value, required, depth}`; `form` is what `schemaForm` was given. */
export function field(shape, place, form) {
  const { value } = place;
  if (value === KEPT) return keptSecret(shape, place, form);
  if (shape.kind === "array" && (absent(value) || Array.isArray(value))) {
    return listField(shape, place, form);
  }
  const hasMembers = Object.keys(shape.properties).length || isObject(shape.additionalProperties);
  const isGroup = shape.variants || (shape.kind === "object" && hasMembers);
  // Whatever the schema says, since a secret that is kept cannot be shown as JSON.
  if (holdsSecret(value) || (isGroup && (absent(value) || isObject(value)))) {
    return objectField(shape, place, form);
  }
  return singleField(shape, place);
}

export function caption({ label, required, unless, quiet }) {
  return [
    label,
    " ",
    required && !quiet && h("small", {}, unless ? `required without ${unless}` : "required"),
  ];
}

export const hint = (shape, id) =>
  shape.description && h("p.hint", { id }, described(asText(shape.description)));

function singleField(shape, place) {
  const { input, read } = controlFor(shape, place);
  const id = newId();
  input.id = id;
  input.setAttribute("aria-describedby", `${id}-problem ${id}-hint`);
  const label = h(place.quiet ? "label.unseen" : "label", { for: id }, caption(place));
  const element = h(
    input.type === "checkbox" ? "div.field.check" : "div.field",
    {},
    input.type === "checkbox" ? [input, label] : [label, input],
    h("p.problem", { id: `${id}-problem` }),
    !place.quiet && hint(shape, `${id}-hint`),
  );
  return {
    element,
    read(reading, path) {
      reading.places.set(path, element);
      try {
        const value = read();
        if (value === undefined && place.required && shape.nullable) return null;
        return value;
      } catch (error) {
        if (!(error instanceof Unreadable)) throw error;
        reading.problems.push({ field: path, message: error.message });
      }
    },
  };
}

function keptSecret(shape, place, form) {
  const element = h("div", {});
  let removed = false;
  let replacement = null;

  function draw() {
    const state = h("span.kept", {}, removed ? "Will be removed" : "•••••••• Saved");
    const remove = button(
      removed ? "Keep" : "Remove",
      () => {
        removed = !removed;
        draw();
        element.querySelector(".button:last-child").focus();
      },
      "small",
    );
    const label = h(place.quiet ? "span.label.unseen" : "span.label", {}, caption(place));
    const row = h(
      "div.secret",
      {},
      state,
      button("Replace", replace, "small"),
      !place.quiet && remove,
    );
    const group = { role: "group", "aria-label": place.label };
    fill(element, h("div.field", group, label, row, h("p.problem", {}), hint(shape)));
  }

  function replace() {
    removed = false;
    replacement = field({ ...shape, writeOnly: true }, { ...place, value: undefined }, form);
    fill(element, replacement.element);
    element.querySelector("input, textarea, button, summary").focus();
  }

  draw();
  return {
    element,
    read(reading, path) {
      reading.places.set(path, element.firstElementChild);
      return removed ? undefined : (replacement?.read(reading, path) ?? KEPT);
    },
  };
}
