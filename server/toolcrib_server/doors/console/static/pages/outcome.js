// What a call reports while it runs, and how it ended.

import { asText, isObject, member, parse } from "../json.js";
import { choices, downloadButton } from "../parts/buttons.js";
import { brief, code, facts, jsonBlock, rowsIn, rowTable, textBlock } from "../parts/data.js";
import { fill, h } from "../parts/dom.js";
import { badge, notice, stateBadge } from "../parts/feedback.js";
import { counted, duration, lastWord, number } from "../parts/format.js";
import { questionCard } from "../parts/requests.js";

const MAX_LOG_LINES = 200;
const MAX_ATTACHMENTS = 50;
const MAX_KEPT_ROWS = 10_000;
const MAX_KEPT_CHARS = 4_000_000;
const UNKNOWN = "The write may have happened. Check before you repeat it.";

export class Outcome {
  #state = h("span", { role: "status" }, badge("running", "info"));
  #took = h("small", {});
  #bar = h("progress", { "aria-label": "Progress" });
  #doing = h("p.hint", {});
  #notices = h("div.stack", {});
  #asked = h("div.stack", {});
  #data = h("div.stack", {});
  #attached = h("div.attachments", {});
  #log = code();
  #chunks = { kept: [], chars: 0, count: 0, rows: 0 };
  #drawing = null;
  #tool;

  constructor(tool) {
    this.#tool = tool;
    const head = h("header", {}, h("h3", {}, "Result"), this.#state, this.#took);
    const body = [
      this.#bar,
      this.#doing,
      this.#asked,
      this.#notices,
      this.#data,
      this.#attached,
      this.#log,
    ];
    this.element = h("section.card.stack.result", { "aria-label": "Result" }, head, body);
  }

  take(events) {
    for (const { kind, data_json } of events) {
      const data = lastWord(kind) === "chunk" ? null : parse(data_json);
      switch (lastWord(kind)) {
        case "chunk":
          this.#keep(data_json);
          break;
        case "progress":
          this.#advance(data);
          break;
        case "status":
          this.#doing.textContent = data.message;
          break;
        case "log":
          this.#log.append(`${data.level}: ${data.message}\n`);
          if (this.#log.childNodes.length > MAX_LOG_LINES) this.#log.firstChild.remove();
          break;
        case "artifact":
          this.#attach({ ...data, kind: "file", data: data.base64 });
          break;
        case "elicit":
          this.#ask(data);
          break;
      }
    }
  }

  finish(result) {
    this.#end(stateBadge(result.success ? "ok" : result.error_code));
    this.#took.textContent = duration(result.duration_ms);
    fill(
      this.#notices,
      result.error && notice(result.error, "bad"),
      result.outcome_unknown && notice(UNKNOWN, "warn"),
      result.warnings.map((warning) => notice(warning, "warn")),
    );
    if (result.data_json && !this.#chunks.count) fill(this.#data, dataView(result.data_json));
    for (const content of result.content)
      this.#attach({ ...content, kind: lastWord(content.kind) });
  }

  /** By the user, or else by `error`. The gateway has then had no chance to say how it ended. */
  cutShort(error) {
    this.#end(stateBadge(error?.reason ?? "CANCELLED"));
    const writes = !["none", "read"].includes(lastWord(this.#tool.side_effects));
    const unknown = writes && (!error || error.reason === "LOST");
    fill(this.#notices, error && notice(error.message, "bad"), unknown && notice(UNKNOWN, "warn"));
  }

  #end(state) {
    fill(this.#state, state);
    this.#bar.remove();
    this.#doing.remove();
    this.#asked.remove();
    if (this.#drawing) this.#drawChunks();
  }

  #advance({ progress, total, message }) {
    const [done, all] = [progress, total].map((value) => Number(asText(value)));
    if (all > 0 && Number.isFinite(done / all)) this.#bar.value = done / all;
    this.#doing.textContent = `${number(done)}${all > 0 ? ` of ${number(all)}` : ""} ${message ?? ""}`;
  }

  #ask({ schema, ...question }) {
    const card = questionCard({ ...question, schema_json: schema ? JSON.stringify(schema) : "" });
    fill(this.#asked, card.element);
    card.element.focus();
  }

  #attach(content) {
    if (this.#attached.children.length < MAX_ATTACHMENTS)
      this.#attached.append(attachment(content));
  }

  /** A stream may be endless, so only its start is kept. */
  #keep(text) {
    const chunks = this.#chunks;
    const wanted =
      Math.max(chunks.count, chunks.rows) < MAX_KEPT_ROWS && chunks.chars < MAX_KEPT_CHARS;
    const chunk = wanted ? parse(text) : JSON.parse(text);
    if (wanted) chunks.kept.push(chunk);
    chunks.chars += text.length;
    chunks.count += 1;
    chunks.rows += rowsOfChunk(chunk)?.length ?? 0;
    this.#drawing ??= setTimeout(() => this.#drawChunks(), 250);
  }

  #drawChunks() {
    clearTimeout(this.#drawing);
    this.#drawing = null;
    const { kept, count, rows } = this.#chunks;
    const table = kept.every(rowsOfChunk) && kept.flatMap(rowsOfChunk);
    const [shown, all] = table
      ? [table.length, counted(rows, "row")]
      : [kept.length, counted(count, "chunk")];
    const lines = () => kept.map((chunk) => `${JSON.stringify(chunk)}\n`).join("");
    fill(
      this.#data,
      h("div.actions", {}, h("div.aside", {}, downloadButton("Download", "result.jsonl", lines))),
      table ? rowTable(table) : jsonBlock(kept),
      count > kept.length && notice(`The first ${number(shown)} of ${all} are kept here.`, "warn"),
    );
  }
}

const rowsOfChunk = (chunk) =>
  isObject(chunk) && !Object.hasOwn(chunk, "rows") ? [chunk] : rowsIn(chunk);

function dataView(text) {
  const data = parse(text);
  const rows = rowsIn(data);
  const asJson = () => (typeof data === "string" ? textBlock(data) : jsonBlock(data));
  const columns = member(data, "columns");
  const inTable = (value) => value === rows || (value === columns && Array.isArray(value));
  const others = Object.entries(isObject(data) ? data : {}).filter(([, each]) => !inTable(each));
  const asTable = () => [
    others.length > 0 && facts(others.map(([name, value]) => [brief(name), brief(value)])),
    rowTable(rows, columns),
    member(data, "truncated") === true &&
      notice("The tool cut the rows short. There are more.", "warn"),
  ];
  const shown = h("div.stack", {}, rows ? asTable() : asJson());
  const views =
    rows &&
    choices("Show as", ["Table", "JSON"], (view) =>
      fill(shown, view === "Table" ? asTable() : asJson()),
    );
  return [
    h(
      "div.actions",
      {},
      views,
      h(
        "div.aside",
        {},
        downloadButton("Download", "result.json", () => text),
      ),
    ),
    shown,
  ];
}

function attachment({ kind, text, data, mime_type, name, uri }) {
  const source = () => `data:${mime_type.replace(/[^\w/+.-]/g, "")};base64,${data}`;
  if (kind === "text") return textBlock(text);
  if (kind === "image") return h("img", { src: source(), alt: "An image from the tool" });
  if (kind === "audio") return h("audio", { src: source(), controls: true });
  if (kind === "link") {
    const link = /^https?:\/\//i.test(uri)
      ? h("a", { href: uri, target: "_blank", rel: "noreferrer" }, uri)
      : uri;
    return h("p.prose", {}, name && `${name}: `, link, text && ` ${text}`);
  }
  const bytes = () => (data ? Uint8Array.from(atob(data), (each) => each.charCodeAt(0)) : text);
  return downloadButton(asText(name || "file"), asText(name || "file"), bytes);
}
