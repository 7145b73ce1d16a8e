// Showing data: text, JSON and tables.

import { asText, isNumber, isObject, member, pieces, pretty, visible, withLines } from "../json.js";
import { copyButton } from "./buttons.js";
import { fill, h } from "./dom.js";
import { counted } from "./format.js";
import { pageBar } from "./pager.js";

const MAX_COLOURED_CHARS = 50_000;
const MAX_SHOWN_CHARS = 200_000;
const MAX_COLUMNS = 100;
const MAX_CELL_CHARS = 500;
const ROWS_A_PAGE = 1000;

/** It takes the focus, so that the keyboard can scroll it. */
export const code = (...content) => h("pre.code", { tabindex: 0 }, content);

/** A description, with what stands in backquotes set as code. */
export const described = (text) =>
  text.split(/`([^`\n]+)`/).map((piece, at) => (at % 2 ? h("code", {}, piece) : piece));

export const snippet = (text) => h("div.snippet", {}, code(text), copyButton(text));

function shortened(text) {
  const rest = text.length - MAX_SHOWN_CHARS;
  if (rest <= 0) return text;
  return [
    text.slice(0, MAX_SHOWN_CHARS),
    h("em", {}, `\n… and ${counted(rest, "more character")}`),
  ];
}

/** Each line break is marked, so that it cannot pass for a long line that has wrapped. */
const marked = (text) =>
  text.split(/(\n)/).map((piece, at) => (at % 2 ? h("span.newline", {}, piece) : piece));

export const textBlock = (text) => code(shortened(visible(text)));

export const prose = (text) => h("p.prose", {}, visible(text));

export function jsonBlock(value, { whole = false } = {}) {
  const text = pretty(value);
  if (text.length > MAX_COLOURED_CHARS) {
    return code(whole ? withLines(text) : shortened(withLines(text)));
  }
  const coloured = ([kind, piece]) =>
    kind ? h(`span.${kind}`, {}, marked(withLines(piece))) : piece;
  return code([...pieces(text)].map(coloured));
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
export function rowTable(rows, columns) {
  const types = new Map(
    (Array.isArray(columns) ? columns : [])
      .filter((column) => typeof member(column, "name") === "string")
      .map((column) => [column.name, asText(column.type ?? "")]),
  );
  const all = [...new Set([...types.keys(), ...rows.flatMap(Object.keys)])];
  const names = all.slice(0, MAX_COLUMNS);
  const head = names.map((name) =>
    h("th", { scope: "col" }, visible(name), h("small", {}, types.get(name))),
  );
  const body = h("tbody", {});
  const table = h("table.rows", {}, h("thead", {}, h("tr", {}, head)), body);
  const scroller = h("div.scroller", { tabindex: 0 }, table);
  let start = 0;

  function turn(step) {
    start += step * ROWS_A_PAGE;
    const shown = rows.slice(start, start + ROWS_A_PAGE);
    const cells = (row) => names.map((name) => cell(member(row, name)));
    fill(
      body,
      shown.map((row) => h("tr", {}, cells(row))),
    );
    bar.show(start, shown.length, rows.length, start + shown.length < rows.length);
    scroller.scrollTop = 0;
  }

  const bar = pageBar("row", turn);
  turn(0);
  const narrowed = `These are the first ${names.length} of ${all.length} columns.`;
  return [scroller, bar.element, all.length > names.length && h("p.hint", {}, narrowed)];
}

/** A value on the scale of a table's cell. */
export function brief(value) {
  const text = asText(value);
  const cut = text.length > MAX_CELL_CHARS && h("em", {}, " …");
  return [visible(text.slice(0, MAX_CELL_CHARS)), cut];
}

function cell(value) {
  if (value === undefined) return h("td", {});
  return h(`td.${value === null ? "null" : isNumber(value) ? "literal" : ""}`, {}, brief(value));
}
