// A worker host: offers the toolkit to gateways, and starts workers on their orders.
//
//   TOOLCRIB_HOST_TOKEN=... node host.ts ADDRESS...    one address for each replica

import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { type Client, Code, ConnectError } from "@connectrpc/connect";
import { connect } from "../connect.ts";
import { WorkerService } from "../gen/toolcrib/v1/worker_pb.js";
import { Child, type Frame } from "./child.ts";
import { Outbox } from "./outbox.ts";
import { definition } from "./toolkit.ts";

const RETRY_MS = 1000;
const DRAIN_MS = 30_000;

/** Take no new calls, and end once the running ones have. */
const stopping = new AbortController();
/** End now. */
const quitting = new AbortController();

function register(outbox: Outbox<Frame>, reloaded: boolean): void {
  const { name, version } = definition;
  const plugin = { name, version, revision: version, toolkits: [{ definition }] };
  void outbox.put({ frame: { case: "plugin", value: plugin } });
  void outbox.put({ frame: { case: "registered", value: { sandbox: "none", reloaded } } });
}

/** Serves one Host stream to its end. */
async function serve(gateway: Client<typeof WorkerService>, address: string): Promise<void> {
  const outbox = new Outbox<Frame>();
  const children = new Map<string, Child>();
  void outbox.put({ frame: { case: "hello", value: { protocolVersion: 1, name: hostname() } } });
  register(outbox, false);

  function closeIfDrained(): void {
    if (stopping.signal.aborted && !children.size) outbox.close();
  }
  function drain(): void {
    void outbox.put({ frame: { case: "draining", value: {} } });
    closeIfDrained();
  }
  stopping.signal.addEventListener("abort", drain);
  try {
    for await (const { orders } of gateway.host(outbox.messages(), { signal: quitting.signal })) {
      for (const { order } of orders) {
        switch (order.case) {
          case "hello":
            console.log(`Attached to ${address}.`);
            break;
          case "start": {
            const child = new Child(order.value, address, outbox);
            children.set(order.value.workerId, child);
            void child.ended.then(() => children.delete(order.value.workerId)).then(closeIfDrained);
            break;
          }
          case "stop":
            children.get(order.value.workerId)?.stop(order.value.graceMs);
            break;
          case "measure":
            void outbox.put({ frame: { case: "measured", value: {} } });
            break;
          case "reload":
            register(outbox, true);
            break;
        }
      }
    }
  } finally {
    stopping.signal.removeEventListener("abort", drain);
    outbox.close();
    for (const child of children.values()) child.kill();
    await Promise.all([...children.values()].map((child) => child.ended));
  }
}

async function stayAttached(address: string, token: string): Promise<void> {
  const gateway = connect(WorkerService, address, token);
  const { signal } = stopping;
  while (!signal.aborted) {
    try {
      await serve(gateway, address);
    } catch (thrown) {
      if (signal.aborted) return;
      const { code, rawMessage } = ConnectError.from(thrown);
      if (code === Code.Unimplemented) {
        throw new Error(`${address} takes no hosts. Give the gateway's worker_listen address.`);
      }
      if (code === Code.Unauthenticated || code === Code.InvalidArgument) {
        throw new Error(`${address} refused this host: ${rawMessage}`);
      }
      console.error(`No stream to ${address}: ${rawMessage}. Trying again.`);
    }
    await sleep(RETRY_MS, null, { signal }).catch(() => {});
  }
}

function stop(): void {
  if (stopping.signal.aborted) quitting.abort();
  stopping.abort();
  setTimeout(() => quitting.abort(), DRAIN_MS);
}

function fail(error: Error): void {
  console.error(error.message);
  process.exitCode = 1;
  if (!stopping.signal.aborted) stop();
}

const addresses = process.argv.slice(2);
const token = process.env.TOOLCRIB_HOST_TOKEN?.trim();
if (token && addresses.length) {
  for (const name of ["SIGINT", "SIGTERM"]) process.on(name, stop);
  await Promise.all(addresses.map((address) => stayAttached(address, token).catch(fail)));
} else {
  fail(new Error("Set TOOLCRIB_HOST_TOKEN, and give the gateway's worker_listen as an argument."));
}
process.exit();
