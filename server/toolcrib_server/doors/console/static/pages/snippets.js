// A call as code to paste. Whatever the arguments hold, they stay data.

import { isObject } from "../json.js";

const WIDTH = 70;
const WORDS = new Map([
  [null, "None"],
  [true, "True"],
  [false, "False"],
]);

const target = ({ port }) => `${location.hostname}:${port}`;

export function python(tool, given, grpc) {
  const needs = new Set();
  const call = `(${JSON.stringify(tool.path)}, ${literal(given, "    ", needs)})`;
  const address = JSON.stringify(`${grpc.tls ? "https://" : ""}${target(grpc)}`);
  const lines = [
    ...(needs.has("Decimal") ? ["from decimal import Decimal", ""] : []),
    "from toolcrib import Client",
    "",
    `with Client(${address}) as crib:  # The key comes from TOOLCRIB_KEY.`,
    ...(tool.streaming
      ? [
          `    with crib.tools.stream${call} as events:`,
          "        for event in events:",
          "            print(event.kind, event.data)",
          "    events.result.raise_for_error()",
        ]
      : [`    result = crib.tools.call${call}`, "    print(result.raise_for_error().data)"]),
  ];
  return `${lines.join("\n")}\n`;
}

function literal(value, indent, needs) {
  if (WORDS.has(value)) return WORDS.get(value);
  if (JSON.isRawJSON(value) && /[.eE]/.test(value.rawJSON)) {
    needs.add("Decimal"); // A float would change its digits.
    return `Decimal("${value.rawJSON}")`;
  }
  if (!Array.isArray(value) && !isObject(value)) return JSON.stringify(value);
  const inner = (item) => literal(item, `${indent}    `, needs);
  const [open, close, items] = Array.isArray(value)
    ? ["[", "]", value.map(inner)]
    : [
        "{",
        "}",
        Object.entries(value).map(([key, item]) => `${JSON.stringify(key)}: ${inner(item)}`),
      ];
  if (indent.length + items.join(", ").length <= WIDTH || !items.length)
    return open + items.join(", ") + close;
  return `${open}\n${items.map((item) => `${indent}    ${item},\n`).join("")}${indent}${close}`;
}

export function grpcurl(tool, given, grpc) {
  const call = { tool: tool.path, arguments_json: JSON.stringify(given) };
  const request = JSON.stringify(tool.streaming ? { call } : call);
  const lines = [
    `grpcurl ${grpc.tls ? "" : "-plaintext "}-expand-headers -H 'authorization: Bearer \${TOOLCRIB_KEY}'`,
    `  -d ${quoted(request)}`,
    `  ${quoted(target(grpc))} toolcrib.v1.GatewayService/${tool.streaming ? "StreamTool" : "CallTool"}`,
  ];
  return `${lines.join(" \\\n")}\n`;
}

const quoted = (word) => (/^[\w.:-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
