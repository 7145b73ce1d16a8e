// A list that is read a page at a time, with a filter and its total.

import { ask } from "../gateway.js";
import { poll } from "../polling.js";
import { button } from "./buttons.js";
import { h } from "./dom.js";
import { counted, number } from "./format.js";
import { icon } from "./icons.js";

/** "51–100 of 120 runs", and the buttons that call `turn` with -1 or 1. */
export function pageBar(noun, turn) {
  const extent = h("span", {});
  const previous = button("Previous", () => turn(-1), "small", { hidden: true });
  const next = button("Next", () => turn(1), "small", { hidden: true });
  const named = { role: "group", "aria-label": `Pages of ${noun}s` };
  return {
    element: h("div.pages", named, extent, previous, next),
    show(start, count, total, more) {
      const paged = start > 0 || more;
      const range = paged ? `${number(start + 1)}–${number(start + count)} of ` : "";
      extent.textContent = range + counted(total, noun);
      previous.hidden = next.hidden = !paged;
      previous.disabled = start === 0;
      next.disabled = !more;
    },
  };
}

/** A `read` for a list that the gateway pages. `fields` gives the rest of the request. */
export const pagesOf = (action, key, fields) => async (page, query, signal) => {
  const answer = await ask(action, { ...fields(query), ...page }, { signal });
  return { items: answer[key], token: answer.next_page_token, total: Number(answer.total) };
};

/** A `read` for a list that `load` gives whole. The filter looks in what `words` gives. */
export const slicesOf = (load, words) => async (page, query, signal) => {
  const matches = (item) => words(item).join(" ").toLowerCase().includes(query.toLowerCase());
  const kept = (await load(signal)).filter(matches);
  const start = Number(page.page_token);
  const end = start + page.page_size;
  const token = end < kept.length ? String(end) : "";
  return { items: kept.slice(start, end), token, total: kept.length };
};

const FIRST = { token: "", start: 0 };

export class Pager {
  #trail = [FIRST];
  #next = null;
  #turned = false;
  #input;

  /** `show` gets the items, the `query`, and `turned`, if the user asked for other items. */
  constructor({ noun, read, show, query = "", size = 50, seconds = 3, signal }) {
    const label = `Search ${noun}s`;
    const named = { type: "search", "aria-label": label, placeholder: label };
    this.#input = h("input", { ...named, value: query, oninput: () => this.restart() });
    const search = h("div.search", {}, icon("search"), this.#input);
    const bar = pageBar(noun, (step) => {
      if (!this.#next) return; // The token of the next page comes with this one.
      this.#turned = true;
      this.#goTo(step < 0 ? this.#trail.slice(0, -1) : [...this.#trail, this.#next]);
    });
    this.element = h("div.pager", {}, search, bar.element);

    const load = async () => {
      const trail = this.#trail;
      const { token, start } = trail.at(-1);
      const query = this.#input.value.trim();
      const page = await read({ page_size: size, page_token: token }, query, signal);
      if (trail !== this.#trail) return;
      if (!page.items.length && trail.length > 1) return this.#goTo(trail.slice(0, -1));
      const turned = this.#turned;
      this.#turned = false;
      this.#next = { token: page.token, start: start + page.items.length };
      bar.show(start, page.items.length, page.total, page.token !== "");
      await show(page.items, { query, turned });
    };
    this.refresh = poll(load, seconds, signal);
  }

  /** From the first page, after a filter has changed. */
  restart() {
    this.#turned = true;
    this.#goTo([FIRST]);
  }

  #goTo(trail) {
    this.#trail = trail;
    this.#next = null;
    this.refresh();
  }
}
