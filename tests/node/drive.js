// Uses a server as an application would, with the official client, and prints what it saw.
// Standard input is {mode, url, key} for HTTP, or {mode, command, args} for stdio.

import { json } from "node:stream/consumers";

import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const { mode, url, key, command, args } = await json(process.stdin);
const transport = url
  ? new StreamableHTTPClientTransport(new URL(url), {
      requestInit: { headers: { authorization: `Bearer ${key}` } },
    })
  : new StdioClientTransport({ command, args });
const client = new Client(
  { name: "drive", version: "1" },
  { capabilities: { elicitation: { form: {} } }, versionNegotiation: { mode } },
);

const answers = ["decline", "accept"];
const seen = { asked: [], progress: [] };
client.setRequestHandler("elicitation/create", async ({ params }) => {
  seen.asked.push(params.message);
  return { action: answers.shift(), content: {} };
});

await client.connect(transport);
seen.revision = client.getNegotiatedProtocolVersion();
seen.tools = (await client.listTools()).tools.map((tool) => tool.name);
seen.sum = await client.callTool({ name: "probe__add", arguments: { a: 2, b: 3 } });
await client.callTool(
  { name: "probe__narrate", arguments: {} },
  { onprogress: ({ progress, total, message }) => seen.progress.push([progress, total, message]) },
);
const erase = { name: "probe__erase", arguments: { what: "the logs" } };
seen.declined = await client.callTool(erase);
seen.accepted = await client.callTool(erase);
await client.close();
console.log(JSON.stringify(seen));
