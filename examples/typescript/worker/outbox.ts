// The sending side of a stream: each message holds the frames that were waiting.

// A batch is closed once it is this large, so that with a 16 MiB frame it still fits a message.
const BATCH_BYTES = 1024 * 1024;
const FRAME_BYTES = 256;

export class Outbox<Frame> {
  #waiting: { frame: Frame; bytes: number; taken: () => void }[] = [];
  #wake = () => {};
  #closed = false;

  /** `payload` is the frame's one text of any length. Resolves once the frame has left. */
  put(frame: Frame, payload = ""): Promise<void> {
    if (this.#closed) return Promise.resolve();
    return new Promise((taken) => {
      this.#waiting.push({ frame, bytes: Buffer.byteLength(payload) + FRAME_BYTES, taken });
      this.#wake();
    });
  }

  close(): void {
    this.#closed = true;
    for (const { taken } of this.#waiting.splice(0)) taken();
    this.#wake();
  }

  async *messages(): AsyncGenerator<{ frames: Frame[] }> {
    while (!this.#closed) {
      let [count, bytes] = [0, 0];
      for (const next of this.#waiting) {
        count += 1;
        if ((bytes += next.bytes) >= BATCH_BYTES) break;
      }
      const batch = this.#waiting.splice(0, count);
      for (const { taken } of batch) taken();
      if (count) yield { frames: batch.map(({ frame }) => frame) };
      else await new Promise<void>((wake) => (this.#wake = wake));
    }
  }
}
