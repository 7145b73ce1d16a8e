// A field for each kind of value. Each is `{element, read(reading, path)}`.
//
// Reading gives the value, or undefined for "not set". It also notes which element stands for each
// path, such as `hosts[0].port`, so that the gateway's problems can be put beside their fields.

import { isObject, member } from "../json.js";
import { button, iconButton } from "../parts/buttons.js";
import { described } from "../parts/data.js";
import { fill, h, newId } from "../parts/dom.js";
import { icon } from "../parts/icons.js";
import { controlFor, isSecret, Unreadable } from "./controls.js";
import { shapeOf, titleOf } from "./schema.js";
import { holdsSecret, KEPT } from "./settings.js";

const MAX_OPEN_DEPTH = 3;
const MAX_UNFOLDED = 4;
const HIDDEN_SECRET = "SECRET";

const joined = (path, name) => (path ? `${path}.${name}` : name);
const absent = (value) => value === undefined || value === null;

/** Whether a list or an object that nobody has filled in is sent as it came, rather than empty. */
const staysUnset = ({ value, required }) => value === null || (value === undefined && !required);

/** `place` is `{name, label, value, required, depth}`; `form` is what `schemaForm` was given. */
function field(shape, place, form) {
  if (place.value === KEPT) return keptSecret(shape, place, form);
  if (shape.kind === "array" && (absent(place.value) || Array.isArray(place.value))) {
    return listField(shape, place, form);
  }
  const hasMembers = Object.keys(shape.properties).length || isObject(shape.additionalProperties);
  const fits = absent(place.value) || isObject(place.value);
  if (shape.kind === "object" && fits && (hasMembers || holdsSecret(place.value))) {
    return objectField(shape, place, form);
  }
  return singleField(shape, place);
}

function caption({ label, required, unless, quiet }) {
  return [
    label,
    " ",
    required && !quiet && h("small", {}, unless ? `required without ${unless}` : "required"),
  ];
}

const hint = (shape, id) =>
  shape.description && h("p.hint", { id }, described(String(shape.description)));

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
        return reading.masked && isSecret(shape) && value !== undefined ? HIDDEN_SECRET : value;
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
    replacement = field(shape, { ...place, value: undefined }, form);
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

/** Rows that can be added and removed. `make` gives a row's `element` and whatever else it needs. */
function rowList(label, make) {
  const rows = new Set();
  const element = h("div.entries", {});
  function add(...given) {
    const row = make(...given);
    const remove = iconButton("close", `Remove from ${label}`, () => {
      rows.delete(row);
      line.remove();
      adder.focus();
    });
    const line = h("div.entry", {}, row.element, remove);
    rows.add(row);
    element.append(line);
    return line;
  }
  const addEmpty = () => add().querySelector("input, textarea, select, button").focus();
  const adder = button([icon("add"), "Add"], addEmpty, "small", {
    "aria-label": `Add to ${label}`,
  });
  return { rows, add, content: [element, adder] };
}

function listField(shape, place, form) {
  const items = shapeOf(shape.items, form.root);
  const inner = {
    label: `Item of ${place.label}`,
    required: true,
    quiet: true,
    depth: place.depth + 1,
  };
  const list = rowList(place.label, (value) => field(items, { ...inner, value }, form));
  const byDefault = Array.isArray(shape.default) ? shape.default : [];
  for (const value of place.value ?? byDefault) list.add(value);
  const first = [...list.rows];
  const element = h(
    "fieldset.field",
    {},
    h("legend", {}, caption(place)),
    hint(shape),
    h("p.problem", {}),
    list.content,
  );
  let edited = false;
  element.addEventListener("input", () => (edited = true));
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
      const untouched =
        !edited && values.length === first.length && first.every((row) => list.rows.has(row));
      return untouched && staysUnset(place) ? place.value : values;
    },
  };
}

/** Its members are made when it is opened, since a schema may be huge or refer to itself. */
function objectField(shape, place, form) {
  const body = h("div.fields", {});
  const summary = h("summary", {}, caption(place));
  const element = h("details.field.group", {}, summary, hint(shape), h("p.problem", {}), body);
  let inner = null;
  function build() {
    if (inner) return;
    inner = members(shape, place, form);
    fill(body, inner.content);
  }
  const given = Object.keys(place.value ?? {}).length > 0;
  if (given || place.quiet || (place.required && place.depth <= MAX_OPEN_DEPTH)) {
    element.open = true;
    build();
  }
  element.addEventListener("toggle", build);
  return {
    element,
    read(reading, path) {
      reading.places.set(path, element);
      const value = inner?.read(reading, path) ?? {};
      if (Object.keys(value).length) return value;
      if (staysUnset(place)) return place.value;
      return given && !place.required ? undefined : value;
    },
  };
}

/** The fields of an object's declared members, and rows for any others. */
export function members(shape, { label = "the form", value, depth }, form) {
  const declared = Object.entries(shape.properties)
    .map(([name, schema]) => ({
      name,
      shape: shapeOf(schema, form.root),
      given: member(value, name),
    }))
    .filter((each) => form.admin || !each.shape["x-operator-only"]);
  const labelOf = (name) => (form.titles ? titleOf(name, shape.properties[name].title) : name);
  const shorthands = declared.filter((each) => Array.isArray(each.shape["x-shorthand-for"]));
  for (const each of declared) {
    const { name, given } = each;
    const required = shape.required.includes(name);
    const shorthand = shorthands.find((other) => other.shape["x-shorthand-for"].includes(name));
    const unless = shorthand && labelOf(shorthand.name);
    const place = { name, label: labelOf(name), value: given, required, unless, depth: depth + 1 };
    each.field = field(each.shape, place, form);
    each.main =
      required || shorthands.includes(each) || shape.oneNeeded?.includes(name) || !absent(given);
  }
  const others = otherMembers(shape, { label, value, depth }, form);
  const elements = (some) => some.map((each) => each.field.element);
  const [main, rest] = [
    declared.filter((each) => each.main),
    declared.filter((each) => !each.main),
  ];
  const more = () =>
    h(
      "details.fold",
      {},
      h("summary", {}, `${rest.length} more`),
      h("div.fields", {}, elements(rest)),
    );
  const folded = main.length > 0 && rest.length > MAX_UNFOLDED;
  return {
    content: [elements(main), folded ? more() : elements(rest), others.content],
    read(reading, path) {
      const hidden = Object.keys(shape.properties).filter(
        (name) => !declared.some((d) => d.name === name),
      );
      const entries = [
        ...hidden.map((name) => [name, member(value, name)]),
        ...declared.map(({ name, field }) => [name, field.read(reading, joined(path, name))]),
        ...others.read(reading, path),
      ];
      return Object.fromEntries(entries.filter(([, found]) => found !== undefined));
    },
  };
}

function otherMembers(shape, { label, value, depth }, form) {
  const given = Object.entries(value ?? {}).filter(
    ([name]) => !Object.hasOwn(shape.properties, name),
  );
  if (!given.length && !shape.additionalProperties) return { content: null, read: () => [] };
  const values = shapeOf(shape.additionalProperties, form.root);
  const list = rowList(label, (name, value) => {
    const key = h("input", {
      "aria-label": `Name in ${label}`,
      placeholder: "Name",
      value: name,
      readonly: holdsSecret(value),
    });
    const place = {
      label: `Value in ${label}`,
      value,
      required: true,
      quiet: true,
      depth: depth + 1,
    };
    const inner = field(values, place, form);
    return { key, inner, name, shown: key.value, element: h("div.pair", {}, key, inner.element) };
  });
  for (const entry of given) list.add(...entry);
  function read(reading, path) {
    const names = new Set(Object.keys(shape.properties));
    return [...list.rows].map((row) => {
      const name = row.key.value === row.shown ? row.name : row.key.value || undefined;
      const field = joined(path, name || "(no name)");
      const found = row.inner.read(reading, field);
      const complain = (message) => reading.problems.push({ field, message });
      if ((name === undefined) !== (found === undefined)) complain("needs both a name and a value");
      else if (name !== undefined && names.has(name)) complain("is given twice");
      names.add(name);
      return [name, found];
    });
  }
  return { content: h("div", {}, list.content), read };
}
