// Editing settings whose secrets the page never has.

import { isObject, member, same } from "../json.js";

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
