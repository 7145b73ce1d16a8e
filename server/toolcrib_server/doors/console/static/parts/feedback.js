// Telling the user how things stand. A tone is "good", "warn", "bad", "info", or none.

import { visible } from "../json.js";
import { h } from "./dom.js";
import { icon } from "./icons.js";

export const badge = (text, tone = "") => h(`span.badge.${tone}`, {}, text);

export const notice = (text, tone = "") =>
  h(`p.notice.${tone}`, { role: tone === "bad" && "alert" }, visible(text));

export const empty = (picture, title, ...advice) =>
  h("div.empty", {}, icon(picture), h("h2", {}, title), advice);

export function toast(text, tone = "") {
  const element = h(`p.toast.${tone}`, { onclick: () => element.remove() }, text);
  // An open dialog covers the page, and makes it inert.
  const dialog = [...document.querySelectorAll("dialog[open] .toasts")].at(-1);
  const shelf = dialog ?? document.getElementById("toasts");
  shelf.append(element);
  if (shelf.children.length > 3) shelf.firstElementChild.remove();
  setTimeout(() => element.remove(), tone === "bad" || tone === "warn" ? 12_000 : 4000);
}

const TONES = new Map([
  ...["ok", "approved", "used", "ready"].map((word) => [word, "good"]),
  ...["started", "starting", "previewed"].map((word) => [word, "info"]),
  ...["pending", "draining", "APPROVAL_REQUIRED", "CANCELLED"].map((word) => [word, "warn"]),
  ...["expired", "revoked"].map((word) => [word, ""]),
]);

/** Of an audit row's outcome, an approval's status or a worker's state. */
export const toneOf = (word) => TONES.get(word) ?? "bad";

export const stateBadge = (word) => badge(word, toneOf(word));
