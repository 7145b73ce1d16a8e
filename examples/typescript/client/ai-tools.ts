// Toolcrib's tools, for the Vercel AI SDK's `generateText`, `streamText` and agents.

import { createHash } from "node:crypto";
import { dynamicTool, jsonSchema, type ToolSet } from "ai";
import {
  ContentKind,
  SideEffects,
  type ToolDefinition,
  type ToolResult,
} from "../gen/toolcrib/v1/types_pb.js";
import type { Crib } from "./crib.ts";

const MAX_RESULT_CHARS = 40_000;

/** A tool's `output` in the SDK's steps. The model reads `text` alone. */
export type Answer = Pick<ToolResult, "success" | "errorCode" | "approvalId"> & { text: string };

export function aiTools(crib: Crib, tools: ToolDefinition[]): ToolSet {
  return Object.fromEntries(tools.map((tool) => [flatName(tool.path), aiTool(crib, tool)]));
}

/** The name that a tool has over MCP too: providers take no dots, and 64 characters at most. */
export function flatName(path: string): string {
  const name = path.replaceAll(".", "__");
  if (name.length <= 64 && !/_[_.]/.test(path)) return name;
  return `${name.slice(0, 51)}-${createHash("sha256").update(path).digest("hex").slice(0, 12)}`;
}

function aiTool(crib: Crib, tool: ToolDefinition) {
  const harmless = [SideEffects.NONE, SideEffects.READ].includes(tool.sideEffects);
  return dynamicTool({
    description: tool.description,
    inputSchema: jsonSchema(JSON.parse(tool.inputSchemaJson)),
    async execute(input, { abortSignal }): Promise<Answer> {
      if (mayBeRounded(input)) {
        throw new Error("Not run: an integer past 2^53 would lose digits. Send it as a string.");
      }
      const result = await crib.call(tool.path, input, { signal: abortSignal }).catch((cause) => {
        if (harmless || abortSignal?.aborted) throw cause;
        // The SDK shows this to the model, which would otherwise just try again.
        const advice = "The write may or may not have happened: check before you repeat it.";
        throw new Error(`${cause.message} ${advice}`, { cause });
      });
      const { success, errorCode, approvalId } = result;
      return { success, errorCode, approvalId, text: shortened(describe(result)) };
    },
    toModelOutput({ output }) {
      const { success, text } = output as Answer;
      return { type: success ? "text" : "error-text", value: text };
    },
  });
}

/** The SDK has read the model's arguments with JSON.parse. */
function mayBeRounded(value: unknown): boolean {
  if (typeof value === "number") return Math.abs(value) > Number.MAX_SAFE_INTEGER;
  return typeof value === "object" && value !== null && Object.values(value).some(mayBeRounded);
}

function describe(result: ToolResult): string {
  const content = result.content.map((part) => {
    if (part.kind === ContentKind.TEXT) return part.text;
    if (part.kind === ContentKind.LINK) return `Link: ${part.uri}`;
    return `(Left out: ${part.data.length} bytes of ${part.mimeType}.)`;
  });
  const lines = [
    result.success ? "" : `Error (${result.errorCode}): ${result.error}`,
    ...result.warnings.map((warning) => `Warning: ${warning}`),
    result.dataJson,
    ...content,
  ];
  return lines.filter(Boolean).join("\n") || "Done.";
}

function shortened(text: string): string {
  if (text.length <= MAX_RESULT_CHARS) return text;
  let end = MAX_RESULT_CHARS;
  // Half of a number would read as another number.
  while (end > 0 && /[\d.eE+-]/.test(text.charAt(end - 1))) end--;
  const note = `(Cut at ${end} of ${text.length} characters. Ask for less at a time.)`;
  return `${text.slice(0, end).toWellFormed()}\n${note}`;
}
