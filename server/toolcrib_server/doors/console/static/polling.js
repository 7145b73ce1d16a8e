// Keeping a page up to date. Polling works on any replica, and holds no connection open.

import { Refusal } from "./gateway.js";
import { toast } from "./parts/feedback.js";

const RETRY_SECONDS = 2;

/** Resolves to what `read` does, once the gateway can answer it. */
export async function patiently(read, signal) {
  while (true) {
    try {
      return await read();
    } catch (error) {
      if (error.reason !== "LOST" && error.reason !== "UNAVAILABLE") throw error;
    }
    await new Promise((resolve) => setTimeout(resolve, RETRY_SECONDS * 1000));
    signal.throwIfAborted();
  }
}

/**
 * Run `refresh` now, and again after each pause until `signal` aborts. Runs never overlap, so an
 * old answer cannot overwrite a newer one. Returns a function that cuts the pause short.
 */
export function poll(refresh, seconds, signal, { whileHidden = false } = {}) {
  let wanted = true;
  let wake = () => {};
  let reported = "";

  function now() {
    wanted = true;
    wake();
  }

  async function once() {
    try {
      await refresh();
      reported = "";
    } catch (error) {
      if (signal.aborted) return;
      if (!(error instanceof Refusal)) return reportError(error);
      if (error.reason !== "LOST" && error.message !== reported) toast(error.message, "bad");
      reported = error.message;
    }
  }

  async function loop() {
    while (!signal.aborted) {
      const due = wanted || whileHidden || !document.hidden;
      wanted = false;
      if (due) await once();
      if (wanted) continue;
      await new Promise((resolve) => {
        wake = resolve;
        setTimeout(resolve, (reported ? Math.min(seconds, RETRY_SECONDS) : seconds) * 1000);
      });
    }
  }

  document.addEventListener("visibilitychange", now, { signal });
  loop();
  return now;
}
