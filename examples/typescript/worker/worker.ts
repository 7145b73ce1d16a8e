// A worker: serves one configuration on one Work stream. host.ts starts it.

import { text } from "node:stream/consumers";
import { connect } from "../connect.ts";
import { WorkerService } from "../gen/toolcrib/v1/worker_pb.js";
import { parse } from "../json.ts";
import { type Frame, RunningCall } from "./call.ts";
import { Outbox } from "./outbox.ts";
import { readSettings, type Settings } from "./toolkit.ts";

const { address, token } = JSON.parse(await text(process.stdin));
const outbox = new Outbox<Frame>();
const calls = new Map<bigint, RunningCall>();
let configured: { settings: Settings; credit: number } | undefined;

void outbox.put({ frame: { case: "hello", value: { protocolVersion: 1, name: "tally" } } });

for await (const { frames } of connect(WorkerService, address, token).work(outbox.messages())) {
  for (const { call: number, frame } of frames) {
    switch (frame.case) {
      case "configure": {
        const given = parse(frame.value.configJson) as Record<string, unknown>;
        const { settings, problems } = readSettings(given);
        configured = { settings, credit: frame.value.callCredit };
        const value = { problems, invalid: problems.length > 0 };
        void outbox.put({ frame: { case: "configured", value } });
        break;
      }
      case "start": {
        if (!configured) throw new Error("The gateway sent a call before the settings.");
        const call = new RunningCall(number, configured.credit, outbox);
        calls.set(number, call);
        // Not awaited: this loop must go on to read the call's credit and its cancellation.
        void call.run(frame.value, configured.settings).then(() => calls.delete(number));
        break;
      }
      case "credit":
        calls.get(number)?.addCredit(frame.value);
        break;
      case "answer":
        calls.get(number)?.answer(frame.value);
        break;
      case "cancel":
        calls.get(number)?.cancel();
        break;
      case "ping":
        void outbox.put({ frame: { case: "pong", value: {} } });
        break;
    }
  }
}

// A tool that ignored its cancellation must not keep the process alive.
process.exit();
