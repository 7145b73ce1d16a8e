// How much waits for this user, and their tools' questions. The badge needs it on every page.

import { ask, list } from "./gateway.js";
import { poll } from "./polling.js";

export const INBOX_SECONDS = 1.5;

export class Inbox extends EventTarget {
  count = 0;
  questions = [];
  #loaded = false;

  constructor(signal) {
    super();
    this.refresh = poll(() => this.#load(signal), INBOX_SECONDS, signal, { whileHidden: true });
  }

  /** Call `show` now if anything is known, and after each look. */
  follow(show, signal) {
    this.addEventListener("loaded", show, { signal });
    if (this.#loaded) show();
  }

  async #load(signal) {
    const [approvals, questions] = await Promise.all([
      ask("ListApprovals", { page_size: 1 }, { signal }),
      list("ListElicitations", "elicitations", {}, { signal }),
    ]);
    this.questions = questions;
    this.count = Number(approvals.total) + questions.length;
    this.#loaded = true;
    this.dispatchEvent(new Event("loaded"));
  }
}
