// One running call: its credit, its cancellation and its one result.

import type { MessageInitShape } from "@bufbuild/protobuf";
import { MAX_JSON_BYTES } from "../connect.ts";
import { EventKind } from "../gen/toolcrib/v1/types_pb.js";
import type { Answer, Call, WorkerFrameSchema } from "../gen/toolcrib/v1/worker_pb.js";
import { parse, stringify } from "../json.ts";
import type { Outbox } from "./outbox.ts";
import { type Context, type Settings, tools } from "./toolkit.ts";

export type Frame = MessageInitShape<typeof WorkerFrameSchema>;

const EVENT_OVERHEAD = 64;
const MAX_ERROR_CHARS = 4000;

/** A failure with one of the gateway's error codes. */
class Coded extends Error {
  readonly code: string;

  constructor(code: string, message: string) {
    super(message);
    this.code = code;
  }
}

export class RunningCall {
  readonly #number: bigint;
  readonly #outbox: Outbox<Frame>;
  readonly #cancelled = new AbortController();
  readonly #asks = new Map<bigint, (answer: Answer) => void>();
  #lastAsk = 0n;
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

  answer(answer: Answer): void {
    this.#asks.get(answer.id)?.(answer);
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
    const context: Context = {
      settings,
      signal: this.#cancelled.signal,
      ask: async (method, params) => parse((await this.#ask(method, params)).resultJson || "null"),
      call: (path, inner) => this.#callTool(path, inner),
    };
    if ("run" in tool) return encode(await tool.run(args, context));
    for await (const chunk of tool.stream(args, context)) await this.#sendChunk(encode(chunk));
    return "";
  }

  async #ask(method: string, params: object): Promise<Answer> {
    const { signal } = this.#cancelled;
    signal.throwIfAborted();
    const value = { id: ++this.#lastAsk, method, paramsJson: encode(params) };
    const done = new AbortController();
    try {
      const answer = await new Promise<Answer>((resolve, reject) => {
        this.#asks.set(value.id, resolve);
        signal.addEventListener("abort", reject, { signal: done.signal });
        void this.#outbox.put({ call: this.#number, frame: { case: "ask", value } }, value.paramsJson);
      });
      if (answer.errorCode) throw new Coded(answer.errorCode, answer.error);
      return answer;
    } finally {
      this.#asks.delete(value.id);
      done.abort();
    }
  }

  async #callTool(path: string, args: object): Promise<unknown> {
    const params = { path, arguments_json: stringify(args) };
    const result = (await this.#ask("tools.call", params)).toolResult!;
    if (!result.success) throw new Error(`${path} failed with ${result.errorCode}. ${result.error}`);
    return parse(result.dataJson || "null");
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
    const errorCode = thrown instanceof Coded ? thrown.code : "TOOL_ERROR";
    return { errorCode, error: message.slice(0, MAX_ERROR_CHARS) };
  }
}

function encode(data: unknown): string {
  const text = stringify(data);
  if (Buffer.byteLength(text) > MAX_JSON_BYTES) {
    throw new Coded("TOO_LARGE", "The tool's data is past 16 MiB. Ask for less at a time.");
  }
  return text;
}
