// Fields for objects: their declared members, any others, and a choice among variants.

import { asText, member, same } from "../json.js";
import { button } from "../parts/buttons.js";
import { fill, h } from "../parts/dom.js";
import { absent, caption, edited, field, hint, staysUnset } from "./fields.js";
import { rowList } from "./lists.js";
import { shapeOf, titleOf } from "./schema.js";
import { holdsSecret } from "./secrets.js";
import { followShorthand } from "./shorthands.js";

const MAX_OPEN_DEPTH = 3;
const MAX_UNFOLDED = 4;

const joined = (path, name) => (path ? `${path}.${name}` : name);

/** Its members are made when it is opened, since a schema may be huge or refer to itself. */
export function objectField(shape, place, form) {
  const body = h("div.fields", {});
  const named = { "aria-label": `Clear ${place.label}` };
  const clear = h("div", {}, button("Clear", unset, "small", named));
  const summary = h("summary", {}, caption(place));
  const element = h("details.field.group", {}, summary, hint(shape), h("p.problem", {}), body);
  let value = place.value;
  let inner = null;
  // Opening it must not set it: its checkboxes and required lists have a value from the start.
  let isSet = !staysUnset(place);

  function build() {
    inner = (shape.variants ? variants : members)(shape, { ...place, value }, form);
    clear.hidden = !isSet;
    fill(body, inner.content, !place.required && clear);
  }

  function unset() {
    edited(element);
    [value, isSet] = [undefined, false];
    build();
    summary.focus();
  }

  const given = Object.keys(value ?? {}).length > 0;
  if (given || place.quiet || (place.required && place.depth <= MAX_OPEN_DEPTH)) {
    element.open = true;
    build();
  }
  element.addEventListener("toggle", () => inner ?? build());
  element.addEventListener("input", () => {
    isSet = true;
    clear.hidden = false;
  });
  return {
    element,
    read(reading, path) {
      reading.places.set(path, element);
      if (!isSet) return value;
      const found = inner?.read(reading, path) ?? {};
      const emptied = !Object.keys(found).length && !place.required && (given || absent(value));
      return emptied ? undefined : found;
    },
  };
}

/** A choice of one of `shape.variants`, and its members. */
function variants(shape, place, form) {
  const all = shape.variants.map((variant) => tagged(variant, form.root));
  const fits = all.map((variant) => fit(variant, place.value));
  const first = fits.indexOf(Math.max(...fits));
  const options = all.map(({ title, tags }, at) =>
    h("option", {}, title ?? asText(tags[0]?.[1] ?? at + 1)),
  );
  const picker = h("select", { "aria-label": `Kind of ${place.label}`, onchange: build }, options);
  const body = h("div.fields", {});
  let inner;
  function build() {
    const at = picker.selectedIndex;
    inner = members(all[at], { ...place, value: at === first ? place.value : undefined }, form);
    fill(body, inner.content);
  }
  picker.selectedIndex = first;
  build();
  return { content: [picker, body], read: (reading, path) => inner.read(reading, path) };
}

/** A tag is a member with only one value. It tells variants apart, so a new value always has it. */
function tagged(variant, root) {
  const tags = Object.entries(variant.properties)
    .map(([name, schema]) => [name, ...(shapeOf(schema, root).options ?? [])])
    .filter((tag) => tag.length === 2);
  return { ...variant, tags };
}

function fit({ properties, tags }, value) {
  const known = Object.keys(value ?? {}).filter((name) => Object.hasOwn(properties, name));
  const matching = tags.filter(([name, only]) => same(member(value, name), only));
  return matching.length * 1000 + known.length;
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
    const isTag = absent(value) && shape.tags?.some(([tag]) => tag === name);
    const required = shape.required.includes(name) || isTag;
    const shorthand = shorthands.find((other) => other.shape["x-shorthand-for"].includes(name));
    const unless = shorthand && labelOf(shorthand.name);
    const place = { name, label: labelOf(name), value: given, required, unless, depth: depth + 1 };
    each.label = place.label;
    each.required = required;
    each.field = field(each.shape, place, form);
    each.element = each.field.element;
    each.needed =
      required || shorthand || shorthands.includes(each) || shape.oneNeeded?.includes(name);
    each.main = each.needed || each.shape["x-prominent"] || !absent(given);
  }
  for (const each of shorthands) {
    const covers = (other) => each.shape["x-shorthand-for"].includes(other.name);
    followShorthand(each, declared.filter(covers));
  }
  const others = otherMembers(shape, { label, value, depth }, form);
  const elements = (some) => some.map((each) => each.element);
  const [main, rest] = [
    declared.filter((each) => each.main).sort((one, other) => !one.needed - !other.needed),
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
        ...readMembers(declared, reading, path),
        ...others.read(reading, path),
      ];
      return Object.fromEntries(entries.filter(([, found]) => found !== undefined));
    },
  };
}

/** A shorthand that is in use gets the problems of what it replaces, and of what it may imply. */
function readMembers(declared, reading, path) {
  const shorthand = declared.find((each) => each.replacedBy)?.replacedBy;
  return declared.map(({ name, field, required, replacedBy }) => {
    const value = replacedBy ? undefined : field.read(reading, joined(path, name));
    const holder = replacedBy ?? (value === undefined && !required && shorthand);
    const unreadable = reading.problems.some((each) => each.field.startsWith(joined(path, name)));
    if (holder && !unreadable) reading.replaced.set(joined(path, name), joined(path, holder));
    return [name, value];
  });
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
