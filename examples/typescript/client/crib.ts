// A thin client over the generated one, which is `rpc`. It never sends a call twice.

import type { Client } from "@connectrpc/connect";
import { connect } from "../connect.ts";
import { GatewayService } from "../gen/toolcrib/v1/gateway_pb.js";
import { EventKind, type ToolResult } from "../gen/toolcrib/v1/types_pb.js";
import { parse, stringify } from "../json.ts";

export interface CallOptions {
  /** By default the gateway's. */
  timeoutMs?: number;
  /** Cancels the tool. */
  signal?: AbortSignal;
}

/** A call that ended with `success` false. */
export class ToolFailed extends Error {
  readonly result: ToolResult;

  constructor(result: ToolResult) {
    super(`${result.errorCode}: ${result.error}`);
    this.result = result;
  }
}

/** What a call returned. Throws `ToolFailed`. */
export function data(result: ToolResult): unknown {
  if (!result.success) throw new ToolFailed(result);
  return parse(result.dataJson || "null");
}

export class Crib {
  readonly rpc: Client<typeof GatewayService>;
  /** Empty for the user's saved scope. */
  readonly sessionId: string;

  constructor(rpc: Client<typeof GatewayService>, sessionId = "") {
    this.rpc = rpc;
    this.sessionId = sessionId;
  }

  static connect(
    address = process.env.TOOLCRIB_URL || "127.0.0.1:7411",
    key = process.env.TOOLCRIB_KEY,
  ): Crib {
    if (!key) throw new Error("Set TOOLCRIB_KEY, from `toolcrib users add NAME --role ROLE`.");
    return new Crib(connect(GatewayService, address, key.trim()));
  }

  /** Runs `work` in a temporary scope, whose configurations end with it. */
  async session<T>(work: (crib: Crib) => Promise<T>): Promise<T> {
    const { sessionId } = await this.rpc.openSession({ parentSessionId: this.sessionId });
    try {
      return await work(new Crib(this.rpc, sessionId));
    } finally {
      // It expires by itself, and a failure here would hide how the work went.
      await this.rpc.closeSession({ sessionId }).catch(() => {});
    }
  }

  async toolkits() {
    const { sessionId } = this;
    const all = await pages((pageToken) => this.rpc.listToolkits({ sessionId, pageToken }));
    return all.flatMap((page) => page.toolkits);
  }

  /** With a query, the tools that match it best. */
  async tools(query = "") {
    const { sessionId } = this;
    const all = await pages((pageToken) => this.rpc.listTools({ sessionId, query, pageToken }));
    return all.flatMap((page) => page.tools);
  }

  /** Throws if the settings do not work. */
  async configure(toolkit: string, settings: object, name = "") {
    const { sessionId } = this;
    const configJson = stringify(settings);
    const reply = await this.rpc.configureToolkit({ sessionId, toolkit, name, configJson });
    if (reply.status !== "ok") throw new Error(reply.message, { cause: reply.problems });
    return reply;
  }

  /** A failure that a model can act on is a result. Any other throws `ConnectError`. */
  async call(tool: string, args: unknown = {}, options: CallOptions = {}): Promise<ToolResult> {
    const request = this.#request(tool, args, options);
    const { result } = await this.rpc.callTool(request, { signal: options.signal });
    if (!result) throw new Error(`The gateway answered ${tool} without a result.`);
    return result;
  }

  /** A streaming tool's chunks. Leaving the loop cancels the tool. Throws `ToolFailed`. */
  async *stream(tool: string, args: unknown = {}, options: CallOptions = {}) {
    const { signal } = options;
    const request = { call: this.#request(tool, args, options), noElicitation: true };
    for await (const { events, result } of this.rpc.streamTool(request, { signal })) {
      for (const event of events) {
        if (event.kind === EventKind.CHUNK) yield parse(event.dataJson);
      }
      if (result && !result.success) throw new ToolFailed(result);
    }
  }

  #request(tool: string, args: unknown, { timeoutMs }: CallOptions) {
    return { tool, argumentsJson: stringify(args), sessionId: this.sessionId, timeoutMs };
  }
}

async function pages<Page extends { nextPageToken: string }>(
  fetch: (token: string) => Promise<Page>,
): Promise<Page[]> {
  const all: Page[] = [];
  let token = "";
  do {
    const page = await fetch(token);
    all.push(page);
    token = page.nextPageToken;
  } while (token);
  return all;
}
