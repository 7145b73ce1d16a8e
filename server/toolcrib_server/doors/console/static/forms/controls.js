// The controls for single values. Each is `{input, read}`, and `read` gives undefined for "not set".

import { asText, isNumber, parse, parseTyped, same } from "../json.js";
import { h } from "../parts/dom.js";
import { isSecret } from "./schema.js";

/** What a person typed cannot be read. */
export class Unreadable extends Error {}

const LONG_NAMES = new Set(["sql", "content", "text", "body", "code", "script", "stdin"]);
const PLAIN = { spellcheck: "false", autocapitalize: "off", autocomplete: "off" };
const NUMBER = /^(-?)0*(\d+)(\.\d+)?([eE][+-]?\d+)?$/;

export function controlFor(shape, { name, value, required }) {
  const hasDefault = shape.default !== undefined && shape.default !== null;
  const placeholder = hasDefault && shape.default !== "" && `Default: ${asText(shape.default)}`;
  if (shape.kind === "choice") return choice(shape.options, value, placeholder, required);
  if (shape.kind === "boolean") {
    if (required || typeof shape.default === "boolean") return checkbox(shape, value, required);
    return choice([true, false], value, placeholder, required);
  }
  if (shape.kind === "integer" || shape.kind === "number") {
    const kind = shape.kind === "integer" ? "A whole number" : "A number";
    return typed(h("input", { ...PLAIN, placeholder: placeholder || kind }), value, readNumber);
  }
  if (isSecret(shape) && (shape.kind === "string" || shape.kind === "any")) return secret(value);
  if (shape.kind === "string") {
    const long = LONG_NAMES.has(name) || Number(asText(shape.maxLength)) > 10_000;
    return typed(textarea(long, placeholder), value, (text) => text);
  }
  const structured = shape.kind !== "any";
  const input = textarea(structured, placeholder || (structured ? "JSON" : "Text or JSON"));
  input.classList.add("mono");
  // Text that would be read as something else, such as "42", is shown in its quotes.
  const show = (given) =>
    typeof given === "string" && !looksLikeJson(given) ? given : JSON.stringify(given);
  return typed(input, value, structured ? readJson : readAny, show);
}

/** Until it is edited it gives back `value` itself, since a control changes line endings. */
function typed(input, value, read, show = (given) => asText(given ?? "")) {
  input.value = value === undefined ? "" : show(value);
  const untouched = input.value;
  return {
    input,
    read: () => (input.value === untouched ? value : input.value ? read(input.value) : undefined),
  };
}

/** Short text is a textarea too, since an input would drop the line breaks of what is pasted. */
function textarea(long, placeholder) {
  function onkeydown(event) {
    if (event.key !== "Enter" || event.isComposing) return;
    if (event.ctrlKey || event.metaKey || !(long || event.shiftKey)) {
      event.preventDefault();
      event.target.form?.requestSubmit();
    }
  }
  return h(long ? "textarea.long.mono" : "textarea", {
    ...PLAIN,
    rows: long ? 4 : 1,
    placeholder,
    onkeydown,
  });
}

function secret(value) {
  const input = h("input", { ...PLAIN, type: "password", autocomplete: "new-password" });
  const control = typed(input, value, (text) => text);
  let pasted = null;
  input.addEventListener("paste", (event) => {
    const text = event.clipboardData.getData("text");
    if (!/[\r\n]/.test(text.trim())) return;
    event.preventDefault(); // A private key, say, whose line breaks the input would drop.
    input.value = text;
    pasted = { text, shown: input.value };
  });
  return { input, read: () => (input.value === pasted?.shown ? pasted.text : control.read()) };
}

function choice(options, value, placeholder, required) {
  const known =
    value === undefined || value === null || options.some((option) => same(option, value));
  const all = known ? options : [...options, value];
  const first = h("option", {}, placeholder || (required ? "Choose…" : "Not set"));
  const input = h(
    "select",
    {},
    first,
    all.map((option) => h("option", {}, asText(option))),
  );
  input.selectedIndex = required && all.length === 1 ? 1 : all.findIndex((o) => same(o, value)) + 1;
  return { input, read: () => all[input.selectedIndex - 1] ?? (value === null ? null : undefined) };
}

function checkbox(shape, value, required) {
  const input = h("input", { type: "checkbox" });
  const given = value ?? shape.default;
  // A worker reads a setting such as "yes" or 1 as true, so one may have been stored that way.
  const untouched = /^(true|t|yes|y|on|1)$/i.test(asText(given));
  input.checked = untouched;
  const unchanged = () => (required && value === undefined ? untouched : value);
  return { input, read: () => (input.checked === untouched ? unchanged() : input.checked) };
}

/** Never by way of a double, which would round it. */
export function readNumber(text) {
  const match = NUMBER.exec(
    text
      .trim()
      .replace(/^\+(?!-)/, "")
      .replace(/^(-?)\./, "$10."),
  );
  if (!match) throw new Unreadable("must be a number, such as 42 or 1.5");
  return parse(match.slice(1).join(""));
}

export function readJson(text) {
  try {
    return parseTyped(text);
  } catch (error) {
    throw new Unreadable(`is not valid JSON. ${error.message}`);
  }
}

function looksLikeJson(text) {
  if (/^\s*[[{"]/.test(text)) return true;
  try {
    const value = parse(text);
    return value === null || typeof value === "boolean" || isNumber(value);
  } catch {
    return false;
  }
}

const readAny = (text) => (looksLikeJson(text) ? readJson(text) : text);
