// Fields whose rows can be added and removed.

import { button, iconButton } from "../parts/buttons.js";
import { h } from "../parts/dom.js";
import { icon } from "../parts/icons.js";
import { caption, edited, field, hint, staysUnset } from "./fields.js";
import { shapeOf } from "./schema.js";

const MAX_DEFAULT_DEPTH = 4;

/** `make` gives a row's `element` and whatever else it needs. */
export function rowList(label, make) {
  const rows = new Set();
  const element = h("div.entries", {});
  function add(...given) {
    const row = make(...given);
    const remove = iconButton("close", `Remove from ${label}`, () => {
      rows.delete(row);
      line.remove();
      edited(element);
      adder.focus();
    });
    const line = h("div.entry", {}, row.element, remove);
    rows.add(row);
    element.append(line);
    return line;
  }
  function addEmpty() {
    add().querySelector("input, textarea, select, button").focus();
    edited(element);
  }
  const adder = button([icon("add"), "Add"], addEmpty, "small", {
    "aria-label": `Add to ${label}`,
  });
  return { rows, add, content: [element, adder] };
}

export function listField(shape, place, form) {
  const items = shapeOf(shape.items, form.root);
  const inner = {
    label: `Item of ${place.label}`,
    required: true,
    quiet: true,
    depth: place.depth + 1,
  };
  const list = rowList(place.label, (value) => field(items, { ...inner, value }, form));
  // A default's items may have the same default in turn.
  const byDefault =
    Array.isArray(shape.default) && place.depth <= MAX_DEFAULT_DEPTH ? shape.default : [];
  for (const value of place.value ?? byDefault) list.add(value);
  const element = h(
    "fieldset.field",
    {},
    h("legend", {}, caption(place)),
    hint(shape),
    h("p.problem", {}),
    list.content,
  );
  let untouched = true;
  element.addEventListener("input", () => (untouched = false));
  return {
    element,
    read(reading, path) {
      reading.places.set(path, element);
      const values = [...list.rows].map((row, at) => {
        const known = reading.problems.length;
        const value = row.read(reading, `${path}[${at}]`);
        if (value === undefined && reading.problems.length === known) {
          // Leaving it out would move the rest up, and `params` are told apart by their places.
          reading.problems.push({
            field: `${path}[${at}]`,
            message: "is empty. Fill it in, or remove it",
          });
        }
        return value;
      });
      return untouched && staysUnset(place) ? place.value : values;
    },
  };
}
