// What the pages' layouts have in common.

import { fill, h, reconcile } from "./dom.js";
import { icon } from "./icons.js";
import { Pager } from "./pager.js";

export const address = (...parts) => `#/${parts.map(encodeURIComponent).join("/")}`;

export const heading = (title, lead, ...actions) =>
  h(
    "div.heading",
    {},
    h("div", {}, h("h1", {}, title), h("p", {}, lead)),
    h("div.actions", {}, actions),
  );

export const linkButton = (label, href, kind = "") => h(`a.button.${kind}`, { href }, label);

/** A list under a title, which is left out while it has nothing. `Pager` has the options. */
export function ledger(title, { key, draw, ...options }) {
  const rows = h("div.card.ledger", {});
  function show(items, { query }) {
    reconcile(rows, items, { key, draw });
    rows.hidden = !items.length;
    element.hidden = !items.length && !query && !element.contains(document.activeElement);
  }
  const pager = new Pager({ ...options, show });
  const named = { hidden: true, "aria-label": title };
  const element = h("section.stack", named, h("h2", {}, title), pager.element, rows);
  return { element, refresh: pager.refresh };
}

/** A list beside the item that is picked from it. A phone shows one of the two at a time. */
export class Split {
  items = h("div.items", {});
  #page;
  #signal;
  #life = null;
  #href = null;
  #detail = h("section.detail", { tabindex: -1, "aria-label": "Details" });

  constructor(page, signal, above, below) {
    this.#page = page;
    this.#signal = signal;
    this.element = h("div.split", {}, h("div.master", {}, above, this.items, below), this.#detail);
  }

  /** Mark the picked item, after `items` has changed. */
  mark() {
    for (const link of this.items.children) {
      link.ariaCurrent = link.getAttribute("href") === this.#href ? "true" : null;
    }
  }

  /** `draw` gets a signal that aborts once something else is picked. */
  pick(item, draw) {
    const left = this.items.querySelector("[aria-current]");
    this.#life?.abort();
    this.#life = new AbortController();
    this.#href = item.length ? address(this.#page, ...item) : null;
    const back =
      item.length > 0 &&
      linkButton([icon("back"), `All ${this.#page}`], address(this.#page), "back");
    fill(this.#detail, back, draw(AbortSignal.any([this.#signal, this.#life.signal])));
    this.element.classList.toggle("picked", item.length > 0);
    this.mark();
    if (item.length) this.#detail.focus({ preventScroll: true });
    scrollTo(0, 0);
    if (!item.length) left?.focus(); // Back in the list, at the same place.
  }
}
