// The toolkit `tally`. Change this file to serve tools of your own.

import { setTimeout as sleep } from "node:timers/promises";
import { create } from "@bufbuild/protobuf";
import { SideEffects, ToolkitDefinitionSchema } from "../gen/toolcrib/v1/types_pb.js";

export interface Settings {
  step: number;
}

export interface Context {
  settings: Settings;
  /** Aborted when the call is cancelled or its time is up. */
  signal: AbortSignal;
  /** Calls a tool that `calls` names, as the same user. Gives its data, or throws. */
  call(path: string, args: object): Promise<unknown>;
  /** Any other method of worker.proto's Ask, such as "storage.get". */
  ask(method: string, params: object): Promise<unknown>;
}

/** The gateway has checked `args` against `parameters`, all of which are required. */
type Tool = { description: string; parameters: object; sideEffects: SideEffects } & (
  | { run(args: any, context: Context): Promise<unknown> }
  | { stream(args: any, context: Context): AsyncIterable<unknown> }
);

export const tools: Record<string, Tool> = {
  add: {
    description: "Add two integers of any size, exactly.",
    parameters: { a: { type: "integer" }, b: { type: "integer" } },
    sideEffects: SideEffects.NONE,
    async run({ a, b }: { a: number | bigint; b: number | bigint }) {
      return BigInt(a) + BigInt(b);
    },
  },
  double: {
    description: "Double an integer, by calling add.",
    parameters: { n: { type: "integer" } },
    sideEffects: SideEffects.READ,
    run: ({ n }: { n: number | bigint }, { call }) => call("tally.add", { a: n, b: n }),
  },
  count: {
    description: "Count up to a number, one chunk for each step.",
    parameters: { to: { type: "integer", minimum: 1, maximum: 1e15 } },
    sideEffects: SideEffects.NONE,
    async *stream({ to }: { to: number }, { settings: { step } }) {
      for (let n = step; n <= to; n += step) yield n;
    },
  },
  wait: {
    description: "Wait for some seconds.",
    parameters: { seconds: { type: "number", minimum: 0, maximum: 3600 } },
    sideEffects: SideEffects.NONE,
    async run({ seconds }: { seconds: number }, { signal }) {
      await sleep(seconds * 1000, null, { signal });
    },
  },
};

/** The gateway does not check settings against their schema. */
export function readSettings({ step = 1, ...others }: Record<string, unknown>) {
  const settings: Settings = { step: Number(step) };
  const problems = Object.keys(others).map((field) => ({
    field,
    message: "is not expected. Known: step",
  }));
  if (!/^[1-9]\d{0,14}$/.test(String(step))) {
    problems.push({ field: "step", message: "must be a whole number above 0, of up to 15 digits" });
  }
  return { settings, problems };
}

export const definition = create(ToolkitDefinitionSchema, {
  name: "tally",
  version: "1.0.0",
  description: "Adds, counts and waits.",
  calls: ["tally.add"],
  schemaJson: objectSchema({ step: { type: "integer", minimum: 1, default: 1 } }, []),
  tools: Object.entries(tools).map(([name, tool]) => ({
    name,
    description: tool.description,
    inputSchemaJson: objectSchema(tool.parameters, Object.keys(tool.parameters)),
    sideEffects: tool.sideEffects,
    // This is what makes a call wait for approval.
    destructive: ![SideEffects.NONE, SideEffects.READ].includes(tool.sideEffects),
    streaming: "stream" in tool,
  })),
});

function objectSchema(properties: object, required: string[]): string {
  return JSON.stringify({ type: "object", properties, required, additionalProperties: false });
}
