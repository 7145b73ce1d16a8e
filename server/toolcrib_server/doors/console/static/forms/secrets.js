// Editing settings whose secrets the page never has, and hiding those that a person typed.

import { isObject, member, same } from "../json.js";
import { applying, isSecret } from "./schema.js";

/** Stands where the gateway holds a secret. */
export const KEPT = Symbol("kept");

/** Put `KEPT` at each of the dotted `paths`. The last name may have dots of its own. */
export function withSecrets(settings, paths) {
  const entries = new Map(Object.entries(settings));
  const inside = new Map();
  for (const path of paths) {
    const holder = [...entries.keys()].find(
      (k) => isObject(entries.get(k)) && path.startsWith(`${k}.`),
    );
    if (holder === undefined) entries.set(path, KEPT);
    else inside.set(holder, [...(inside.get(holder) ?? []), path.slice(holder.length + 1)]);
  }
  for (const [holder, rest] of inside) entries.set(holder, withSecrets(entries.get(holder), rest));
  return Object.fromEntries(entries);
}

/** The JSON merge patch that turns one object into another. What is `KEPT` in both stays out. */
export function patchBetween(before, after) {
  const changes = [];
  for (const key of new Set([...Object.keys(before), ...Object.keys(after)])) {
    const [old, now] = [member(before, key), member(after, key)];
    if (isObject(old) && isObject(now)) {
      const inner = patchBetween(old, now);
      if (Object.keys(inner).length) changes.push([key, inner]);
    } else if (old === KEPT ? now !== KEPT : !same(old, now)) {
      changes.push([key, now ?? null]);
    }
  }
  return Object.fromEntries(changes);
}

export const holdsSecret = (value) =>
  value === KEPT || (isObject(value) && Object.values(value).some(holdsSecret));

/** With "SECRET" for each value that any alternative of the schema calls a secret. */
export function masked(value, root, schemas = [root]) {
  const all = applying(schemas, root);
  if (value !== null && all.some(isSecret)) return "SECRET";
  if (Array.isArray(value)) {
    const at = (place) => all.flatMap((each) => each.prefixItems?.[place] ?? each.items ?? []);
    return value.map((item, place) => masked(item, root, at(place)));
  }
  if (!isObject(value)) return value;
  const others = (each) => [
    each.additionalProperties,
    ...Object.values(each.patternProperties ?? {}),
  ];
  const of = (name) => all.flatMap((each) => member(each.properties, name) ?? others(each));
  return Object.fromEntries(
    Object.entries(value).map(([name, item]) => [name, masked(item, root, of(name))]),
  );
}
