// Showing data: text, JSON and tables.

import { asText, isNumber, isObject, member, pieces, pretty } from "../json.js";
import { copyButton } from "./buttons.js";
import { h } from "./dom.js";
import { counted, number } from "./format.js";

const MAX_COLOURED_CHARS = 50_000;
const MAX_SHOWN_CHARS = 200_000;
const MAX_COLUMNS = 100;
const MAX_CELL_CHARS = 500;
export const MAX_ROWS = 500;

/** It takes the focus, so that the keyboard can scroll it. */
export const code = (...content) => h("pre.code", { tabindex: 0 }, content);

/** A description, with what stands in backquotes set as code. */
export const described = (text) =>
  text.split(/`([^`\n]+)`/).map((piece, at) => (at % 2 ? h("code", {}, piece) : piece));

export const snippet = (text) => h("div.snippet", {}, code(text), copyButton(text));

export function shortened(text) {
  const rest = text.length - MAX_SHOWN_CHARS;
  if (rest <= 0) return text;
  return [
    text.slice(0, MAX_SHOWN_CHARS),
    h("em", {}, `\n… and ${counted(rest, "more character")}`),
  ];
}

export function jsonBlock(value, { whole = false } = {}) {
  const text = pretty(value);
  if (text.length > MAX_COLOURED_CHARS) return code(whole ? text : shortened(text));
  return code(
    [...pieces(text)].map(([kind, piece]) => (kind ? h(`span.${kind}`, {}, piece) : piece)),
  );
}

export const facts = (pairs) =>
  h(
    "dl.facts",
    {},
    pairs.map(([name, value]) => value && [h("dt", {}, name), h("dd", {}, value)]),
  );

/** The rows in a tool's data, which is a list of objects or has one. Null if there is none. */
export function rowsIn(data) {
  const isRows = (value) => Array.isArray(value) && value.every(isObject);
  if (isRows(member(data, "rows"))) return data.rows;
  const lists = (isObject(data) ? Object.values(data) : [data]).filter(
    (v) => isRows(v) && v.length,
  );
  return lists.length === 1 ? lists[0] : null;
}

/** A result's own `columns` give the order and the types, and names where there are no rows. */
export function rowTable(rows, { total = rows.length, columns } = {}) {
  const shown = rows.slice(0, MAX_ROWS);
  const types = new Map(
    (Array.isArray(columns) ? columns : [])
      .filter((column) => typeof member(column, "name") === "string")
      .map((column) => [column.name, asText(column.type ?? "")]),
  );
  const all = [...new Set([...types.keys(), ...shown.flatMap(Object.keys)])];
  const names = all.slice(0, MAX_COLUMNS);
  const head = names.map((name) =>
    h("th", { scope: "col" }, name, h("small", {}, types.get(name))),
  );
  const body = shown.map((row) =>
    h(
      "tr",
      {},
      names.map((name) => cell(member(row, name))),
    ),
  );
  const table = h("table.rows", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, body));
  const extent = [
    total > shown.length ? `The first ${number(shown.length)} of ` : "",
    counted(total, "row"),
    all.length > names.length ? `, and the first ${names.length} of ${all.length} columns` : "",
  ];
  return [h("div.scroller", { tabindex: 0 }, table), h("p.hint", {}, extent)];
}

function cell(value) {
  if (value === undefined) return h("td", {});
  const text = asText(value);
  const kind = value === null ? "null" : isNumber(value) ? "literal" : "";
  const cut = text.length > MAX_CELL_CHARS && h("em", {}, " …");
  return h(`td.${kind}`, {}, text.slice(0, MAX_CELL_CHARS), cut);
}
