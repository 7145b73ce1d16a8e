// What a JSON Schema says about the control for one value. The gateway judges the value itself.

import { isObject, member } from "../json.js";

const MAX_STEPS = 12;

/**
 * A schema with its reference followed, its parts merged and null set apart as `nullable`. Its
 * `kind` is a JSON type, "choice", or "any" where no one control fits. A union of objects also
 * has `variants`.
 */
export function shapeOf(schema, root) {
  const shape = flatten(schema, root, { left: 200 }, 0);
  const options = shape.enum ?? ("const" in shape ? [shape.const] : null);
  const types = [shape.type ?? (shape.properties ? "object" : [])].flat();
  const named = types.filter((type) => type !== "null");
  shape.nullable ||= named.length < types.length;
  shape.options = options?.filter((option) => option !== null);
  shape.kind = options ? "choice" : named.length === 1 && !shape.mixed ? named[0] : "any";
  if (shape.prefixItems || Array.isArray(shape.items)) shape.kind = "any";
  shape.properties = isObject(shape.properties) ? shape.properties : {};
  shape.required = Array.isArray(shape.required) ? shape.required : [];
  const { properties, required } = shape;
  shape.variants = shape.variants?.map((variant) => merged({ properties, required }, variant));
  return shape;
}

/** `budget` bounds the work on a schema whose references branch in circles. */
function flatten(schema, root, budget, depth) {
  if (!isObject(schema) || depth > MAX_STEPS || budget.left-- < 0) return {};
  const { $ref, allOf = [], anyOf, oneOf, ...own } = schema;
  const inner = (each) => flatten(each, root, budget, depth + 1);
  const parts = [$ref && follow(root, $ref), ...allOf].filter(Boolean).map(inner);
  if (anyOf ?? oneOf) parts.push(either((anyOf ?? oneOf).map(inner)));
  return [...parts, own].reduce(merged);
}

function either(all) {
  const ways = all.filter((way) => way.type !== "null");
  const nullable = ways.length < all.length;
  if (ways.length === 1) return { ...ways[0], nullable };
  if (ways.every((way) => way.enum || "const" in way)) {
    return { enum: ways.flatMap((way) => way.enum ?? [way.const]), nullable };
  }
  if (ways.every((way) => Object.keys(way).join() === "required")) {
    return { oneNeeded: ways.flatMap((way) => way.required), nullable };
  }
  const variants = ways.every((way) => isObject(way.properties)) ? ways : undefined;
  return { mixed: true, variants, nullable, writeOnly: ways.some((way) => way.writeOnly) };
}

function merged(one, other) {
  const both = { ...one, ...other };
  if (one.properties && other.properties)
    both.properties = { ...one.properties, ...other.properties };
  if (one.required && other.required) both.required = [one.required, other.required].flat();
  return both;
}

function follow(root, reference) {
  if (reference !== "#" && !reference.startsWith("#/")) return {};
  const steps = decodeURIComponent(reference).split("/").slice(1);
  const names = steps.map((step) => step.replaceAll("~1", "/").replaceAll("~0", "~"));
  return (
    names.reduce((node, name) => (Array.isArray(node) ? node[name] : member(node, name)), root) ??
    {}
  );
}

/** The schemas that may apply to a value, through every reference and alternative. */
export function applying(schemas, root) {
  const found = new Set(schemas.filter(isObject));
  for (const { $ref, allOf = [], anyOf = [], oneOf = [] } of found) {
    const next = [$ref && follow(root, $ref), ...allOf, ...anyOf, ...oneOf];
    for (const each of next.filter(isObject)) found.add(each);
  }
  return [...found];
}

export const isSecret = (schema) => schema.writeOnly === true || schema.format === "password";

const INITIALS = new Set(["api", "ca", "id", "ssl", "tls", "uri", "url"]);

/** The author's title. One that pydantic made from the name, such as "Base Url", is made again. */
export function titleOf(name, title) {
  const words = name.split("_").filter(Boolean);
  if (title && title.toLowerCase() !== words.join(" ").toLowerCase()) return title;
  const text = words.map((word) => (INITIALS.has(word) ? word.toUpperCase() : word)).join(" ");
  return text.charAt(0).toUpperCase() + text.slice(1);
}
