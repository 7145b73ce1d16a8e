// One running call: its credit, its cancellation and its one result.

import type { MessageInitShape } from "@bufbuild/protobuf";
import { MAX_JSON_BYTES } from "../connect.ts";
import { EventKind } from "../gen/toolcrib/v1/types_pb.js";
import type { Call, WorkerFrameSchema } from "../gen/toolcrib/v1/worker_pb.js";
import { parse, stringify } from "../json.ts";
import type { Outbox } from "./outbox.ts";
import { type Settings, tools } from "./toolkit.ts";

export type Frame = MessageInitShape<typeof WorkerFrameSchema>;

const EVENT_OVERHEAD = 64;
const MAX_ERROR_CHARS = 4000;

class TooLarge extends Error {}

export class RunningCall {
  readonly #number: bigint;
  readonly #outbox: Outbox<Frame>;
  readonly #cancelled = new AbortController();
  #credit: number;
  #wake = () => {};

  constructor(number: bigint, credit: number, outbox: Outbox<Frame>) {
    this.#number = number;
    this.#credit = credit;
    this.#outbox = outbox;
  }

  addCredit(bytes: number): void {
    this.#credit += bytes;
    this.#wake();
  }

  cancel(): void {
    this.#cancelled.abort();
    this.#wake();
  }

  /** Sends the result once the tool has stopped, however it did. */
  async run(call: Call, settings: Settings): Promise<void> {
    const value = await this.#invoke(call, settings).then(
      (dataJson) => ({ success: true, dataJson }),
      (error) => ({ ...this.#failure(call, error), dataJson: "" }),
    );
    const frame = { case: "result", value } as const;
    await this.#outbox.put({ call: this.#number, frame }, value.dataJson);
  }

  async #invoke(call: Call, settings: Settings): Promise<string> {
    const tool = tools[call.tool];
    if (!tool) throw new Error(`This worker has no tool "${call.tool}". Restart its host.`);
    const args = parse(call.argumentsJson || "{}");
    const context = { settings, signal: this.#cancelled.signal };
    if ("run" in tool) return encode(await tool.run(args, context));
    for await (const chunk of tool.stream(args, context)) await this.#sendChunk(encode(chunk));
    return "";
  }

  async #sendChunk(dataJson: string): Promise<void> {
    const { signal } = this.#cancelled;
    while (this.#credit <= 0 && !signal.aborted) {
      await new Promise<void>((wake) => (this.#wake = wake));
    }
    signal.throwIfAborted();
    this.#credit -= Buffer.byteLength(dataJson) + EVENT_OVERHEAD;
    const frame = { case: "event", value: { kind: EventKind.CHUNK, dataJson } } as const;
    // Not awaited: credit bounds what can wait, and chunks that wait together share a message.
    void this.#outbox.put({ call: this.#number, frame }, dataJson);
  }

  #failure(call: Call, thrown: unknown) {
    if (this.#cancelled.signal.aborted) {
      console.log(`Call ${call.callId} to ${call.tool} was cancelled.`);
      return { errorCode: "CANCELLED", error: "The call was cancelled." };
    }
    const message = thrown instanceof Error ? thrown.message : String(thrown);
    const errorCode = thrown instanceof TooLarge ? "TOO_LARGE" : "TOOL_ERROR";
    return { errorCode, error: message.slice(0, MAX_ERROR_CHARS) };
  }
}

function encode(data: unknown): string {
  const text = stringify(data);
  if (Buffer.byteLength(text) > MAX_JSON_BYTES) {
    throw new TooLarge("The tool's data is past 16 MiB. Ask for less at a time.");
  }
  return text;
}
