// What waits for this user: approvals and questions. It is followed on every page, for the badge.

import { list } from "./gateway.js";
import { poll } from "./polling.js";

const MOST = 50;

export class Inbox extends EventTarget {
  approvals = [];
  questions = [];
  more = false;
  #loaded = false;

  constructor(signal) {
    super();
    this.refresh = poll(() => this.#load(signal), 1.5, signal, { whileHidden: true });
  }

  get count() {
    return this.approvals.length + this.questions.length;
  }

  get countText() {
    return `${this.count}${this.more ? "+" : ""}`;
  }

  /** Call `show` now if anything is known, and after each look. */
  follow(show, signal) {
    this.addEventListener("loaded", show, { signal });
    if (this.#loaded) show();
  }

  async #load(signal) {
    const [approvals, questions] = await Promise.all([
      list("ListApprovals", "approvals", {}, { limit: MOST, signal }),
      list("ListElicitations", "elicitations", {}, { limit: MOST, signal }),
    ]);
    this.approvals = approvals.items.reverse();
    this.questions = questions.items;
    this.more = approvals.more || questions.more;
    this.#loaded = true;
    this.dispatchEvent(new Event("loaded"));
  }
}
