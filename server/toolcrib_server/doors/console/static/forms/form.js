// A form that is generated from the JSON Schema of an object.

import { fill, h } from "../parts/dom.js";
import { notice } from "../parts/feedback.js";
import { members } from "./objects.js";
import { shapeOf } from "./schema.js";

/**
 * `value` fills it in. `titles` labels fields for people, rather than by their names. Without
 * `admin`, what only an admin may set is left out.
 */
export function schemaForm(schema, { value, titles = false, admin = true } = {}) {
  const shape = shapeOf(schema, schema);
  const fields = members(shape, { value, depth: 0 }, { root: schema, titles, admin });
  const general = h("div.complaint", { tabindex: -1 });
  const element = h("div.fields", {}, general, fields.content);
  let places = new Map();
  let replaced = new Map();

  function clear() {
    fill(general);
    for (const problem of element.querySelectorAll(".problem")) fill(problem);
    for (const input of element.querySelectorAll("[aria-invalid]")) input.ariaInvalid = null;
  }

  /** The field for a path, for its shorthand, or for the nearest thing that holds it. */
  function placeOf(path) {
    if (replaced.has(path)) return places.get(replaced.get(path));
    const holders = [...places.keys()].filter((known) =>
      [".", "["].some((c) => path.startsWith(known + c)),
    );
    return (
      places.get(path) ?? places.get(holders.sort((one, other) => other.length - one.length)[0])
    );
  }

  /** Put each problem beside its field. `message` is shown if some have none, or there are none. */
  function complain(problems, message = "") {
    clear();
    const placed = problems.filter((problem) => placeOf(problem.field));
    for (const { field, message } of placed) {
      const place = placeOf(field);
      const isSentence = /^[A-Z]/.test(message) && replaced.has(field);
      const text =
        (places.has(field) && !replaced.has(field)) || isSentence
          ? message.charAt(0).toUpperCase() + message.slice(1)
          : `${field} ${message}`;
      place
        .querySelector(":scope > .problem")
        .append(/[.?]$/.test(text) ? `${text} ` : `${text}. `);
      place
        .querySelector(":scope > :is(input, textarea, select)")
        ?.setAttribute("aria-invalid", "true");
      for (
        let fold = place.closest("details");
        fold;
        fold = fold.parentElement.closest("details")
      ) {
        fold.open = true;
      }
    }
    if (!problems.length || placed.length < problems.length) fill(general, notice(message, "bad"));
    const first = element.querySelector(".problem:not(:empty)")?.parentElement;
    (first?.querySelector("input, textarea, select, button") ?? general).focus();
  }

  /** The values, or undefined if some cannot be read. */
  function read() {
    [places, replaced] = [new Map(), new Map()];
    const reading = { places, replaced, problems: [] };
    const values = fields.read(reading, "");
    if (reading.problems.length) return complain(reading.problems);
    clear();
    return values;
  }

  return { element, read, complain, shape };
}
