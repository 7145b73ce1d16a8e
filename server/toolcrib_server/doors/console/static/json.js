// JSON whose numbers keep their digits. One that a double would change is held as `JSON.rawJSON`.

export const keepsNumbers = typeof JSON.rawJSON === "function";

export function parse(text) {
  return JSON.parse(text, (_, value, { source }) =>
    typeof value === "number" && String(value) !== source ? JSON.rawJSON(source) : value,
  );
}

/** For text that a person typed. A repeated key is refused, as the gateway would refuse it. */
export function parseTyped(text) {
  const value = parse(text);
  if (keysIn(text) !== keysIn(JSON.stringify(value))) throw new SyntaxError("A key is repeated.");
  return value;
}

const TOKEN = /("[^"\\]*(?:\\.[^"\\]*)*")(\s*:)?|-?\d[\d.eE+-]*|true|false|null/g;

function keysIn(text) {
  return [...text.matchAll(TOKEN)].filter((token) => token[2]).length;
}

export const isNumber = (value) => typeof value === "number" || JSON.isRawJSON(value);

export const isObject = (value) =>
  typeof value === "object" && value !== null && !Array.isArray(value) && !JSON.isRawJSON(value);

/** An object's own member, even one called `constructor`. */
export const member = (object, key) =>
  isObject(object) && Object.hasOwn(object, key) ? object[key] : undefined;

export const same = (one, other) => one === other || JSON.stringify(one) === JSON.stringify(other);

export const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));

// Characters that show as nothing, or that reorder the text around them.
const UNSEEN = /(?![\n\t ])[\p{Cc}\p{Cf}\p{Z}\p{Default_Ignorable_Code_Point}]/gu;

export function escapeUnseen(text) {
  const escaped = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return text.replace(UNSEEN, (character) => character.split("").map(escaped).join(""));
}

/** Plain text with its lines. A carriage return ends one too, as it ends a comment in SQL. */
export const visible = (text) => escapeUnseen(text.replace(/\r\n?/g, "\\r\n"));

/** JSON text with the lines and tabs of its strings as they are. It is no longer JSON then. */
export const withLines = (text) =>
  text.replace(/\\r\\n|\\./g, (escaped) => SPELLED_OUT[escaped] ?? escaped);

const SPELLED_OUT = { "\\n": "\n", "\\t": "\t", "\\r": "\\r\n", "\\r\\n": "\\r\n" };

export const pretty = (value) => escapeUnseen(JSON.stringify(value, null, 2));

/** JSON text as pairs of a kind and a piece, for colouring. The pieces add up to the text. */
export function* pieces(text) {
  let end = 0;
  for (const token of text.matchAll(TOKEN)) {
    const piece = token[1] ?? token[0];
    yield ["", text.slice(end, token.index)];
    yield [token[2] ? "key" : token[1] ? "string" : "literal", piece];
    end = token.index + piece.length;
  }
  yield ["", text.slice(end)];
}
