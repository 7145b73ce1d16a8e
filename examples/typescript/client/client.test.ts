// Run with `node --test`, given TOOLCRIB_KEY (an admin's) and DATABASE_URL. It makes a table.

import assert from "node:assert/strict";
import { test } from "node:test";
import { Code } from "@connectrpc/connect";
import { generateText, isStepCount } from "ai";
import { MockLanguageModelV4 } from "ai/test";
import { baseUrl } from "../connect.ts";
import { aiTools, type Answer } from "./ai-tools.ts";
import { Crib, data, ToolFailed } from "./crib.ts";

const usage = {
  inputTokens: { total: 1, noCache: 1, cacheRead: 0, cacheWrite: 0 },
  outputTokens: { total: 1, text: 1, reasoning: 0 },
};

function inSession(name: string, work: (crib: Crib) => Promise<void>) {
  test(name, () =>
    Crib.connect().session(async (crib) => {
      await crib.configure("postgres", { url: process.env.DATABASE_URL, read_only: false });
      await work(crib);
    }),
  );
}

/** Has a model make one call, and tells what it was offered and what it then read. */
async function modelCalls(crib: Crib, toolName: string, input: string, through = crib) {
  const step = { usage, warnings: [] };
  const model = new MockLanguageModelV4({
    doGenerate: [
      {
        ...step,
        content: [{ type: "tool-call", toolCallId: "1", toolName, input }],
        finishReason: { unified: "tool-calls", raw: undefined },
      },
      { ...step, content: [], finishReason: { unified: "stop", raw: undefined } },
    ],
  });
  const tools = aiTools(through, await crib.tools());
  const { steps } = await generateText({ model, tools, prompt: "Go.", stopWhen: isStepCount(2) });
  const last = model.doGenerateCalls[1]?.prompt.at(-1);
  assert(last?.role === "tool" && last.content[0]?.type === "tool-result");
  return {
    offered: model.doGenerateCalls[0]?.tools ?? [],
    read: last.content[0].output as { type: string; value: string },
    answer: steps[0]?.toolResults[0]?.output as Answer,
  };
}

inSession("a model is offered the tools, and reads every digit", async (crib) => {
  const input = '{"sql": "SELECT 9007199254740993 AS n"}';
  const { offered, read } = await modelCalls(crib, "postgres__db_query", input);
  const query = offered.find((tool) => tool.name === "postgres__db_query");
  assert(query?.type === "function" && query.description);
  assert.deepEqual(query.inputSchema.required, ["sql"]);
  assert.equal(read.type, "text");
  assert.match(read.value, /9007199254740993/);
});

inSession("a model reads why its call failed", async (crib) => {
  const { read } = await modelCalls(crib, "postgres__db_query", "{}");
  assert.equal(read.type, "error-text");
  assert.match(read.value, /^Error \(INVALID_ARGUMENTS\): .*sql/);
});

inSession("an argument that the SDK has rounded is not sent", async (crib) => {
  const input = '{"sql": "SELECT $1::bigint", "params": [9007199254740993]}';
  const { read } = await modelCalls(crib, "postgres__db_query", input);
  assert.match(read.value, /Not run/);
});

inSession("a long result is cut between numbers", async (crib) => {
  const input = '{"sql": "SELECT array_fill(123456789, ARRAY[6000]) AS n"}';
  const { read } = await modelCalls(crib, "postgres__db_query", input);
  assert.match(read.value, /123456789, ?\n\(Cut at \d+ of \d+ characters/);
});

inSession("a model's write waits for approval", async (crib) => {
  const input = '{"sql": "CREATE TABLE made_by_a_model (n int)"}';
  const { answer } = await modelCalls(crib, "postgres__db_execute", input);
  assert.equal(answer.errorCode, "APPROVAL_REQUIRED");
  await crib.rpc.decideApproval({ approvalId: answer.approvalId, approve: true });
  assert((await modelCalls(crib, "postgres__db_execute", input)).answer.success);
});

inSession("a model is told that a write without an answer may have run", async (crib) => {
  const callTool = () => Promise.reject(new Error("The connection broke."));
  const broken = new Crib({ ...crib.rpc, callTool });
  const input = '{"sql": "SELECT 1"}';
  const write = await modelCalls(crib, "postgres__db_execute", input, broken);
  assert.match(write.read.value, /broke\. The write may or may not have happened/);
  const read = await modelCalls(crib, "postgres__db_query", input, broken);
  assert.match(read.read.value, /broke\.$/);
});

inSession("lists are read to their last page", async (crib) => {
  const listTools: Crib["rpc"]["listTools"] = (request) =>
    crib.rpc.listTools({ ...request, pageSize: 2 });
  const paged = new Crib({ ...crib.rpc, listTools }, crib.sessionId);
  assert((await crib.tools()).length > 2);
  assert.deepEqual(await paged.tools(), await crib.tools());
});

inSession("a stream that fails throws", async (crib) => {
  const chunks = crib.stream("db_stream", { sql: "SELECT 1 / 0" });
  await assert.rejects(Array.fromAsync(chunks), ToolFailed);
});

inSession("leaving a stream ends its statement", async (crib) => {
  const endless = "SELECT generate_series(1, 1e15::bigint)";
  const sql = "SELECT 1 FROM pg_stat_activity WHERE state = 'active' AND query = $1";
  const running = async () => {
    const found = data(await crib.call("db_query", { sql, params: [endless] }));
    return (found as { rows: unknown[] }).rows.length > 0;
  };
  for await (const _ of crib.stream("db_stream", { sql: endless }, { timeoutMs: 600_000 })) {
    assert(await running());
    break;
  }
  const deadline = Date.now() + 20_000;
  while (await running()) assert(Date.now() < deadline, "The statement runs on.");
});

test("bad settings, keys and numbers say what is wrong", async () => {
  await assert.rejects(Crib.connect().configure("postgres", {}), /host/);
  await assert.rejects(Crib.connect(undefined, "wrong").tools(), { code: Code.Unauthenticated });
  await assert.rejects(Crib.connect().call("db_query", { n: NaN }), /cannot hold NaN/);
});

test("only loopback is spoken to without TLS", () => {
  assert.equal(baseUrl("[::1]:7411"), "http://[::1]:7411");
  assert.equal(baseUrl("https://crib.invalid:7411"), "https://crib.invalid:7411");
  assert.throws(() => baseUrl("crib.invalid:7411"), /without TLS/);
  assert.throws(() => baseUrl("ftp://localhost"), /is no address/);
});
