// A worker's process, as its host sees it.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import type { Readable } from "node:stream";
import type { MessageInitShape } from "@bufbuild/protobuf";
import type { HostFrameSchema, StartWorker } from "../gen/toolcrib/v1/worker_pb.js";
import type { Outbox } from "./outbox.ts";

export type Frame = MessageInitShape<typeof HostFrameSchema>;

export class Child {
  /** Resolves once its exit has been reported. */
  readonly ended: Promise<void>;
  readonly #workerId: string;
  readonly #outbox: Outbox<Frame>;
  #pid: number | undefined;
  #killed = false;

  constructor(order: StartWorker, address: string, outbox: Outbox<Frame>) {
    this.#workerId = order.workerId;
    this.#outbox = outbox;
    this.ended = this.#run(address, order.token)
      .catch((error) => ({ cause: `could not be started: ${error.message}` }))
      .then((exit) => {
        const value = { workerId: order.workerId, ...exit };
        return outbox.put({ frame: { case: "exited", value } });
      });
  }

  stop(graceMs: number): void {
    setTimeout(() => this.kill(), graceMs).unref();
  }

  /** Kills its process group, and so whatever it started. */
  kill(): void {
    if (this.#pid === undefined) return;
    this.#killed = true;
    try {
      process.kill(-this.#pid, "SIGKILL");
    } catch {
      // The group is empty already.
    }
  }

  async #run(address: string, token: string) {
    // The host's own environment holds its token.
    const { PATH, TOOLCRIB_TLS_CA, TOOLCRIB_TLS_CERT, TOOLCRIB_TLS_KEY } = process.env;
    const child = spawn(process.execPath, [join(import.meta.dirname, "worker.ts")], {
      env: { PATH, TOOLCRIB_TLS_CA, TOOLCRIB_TLS_CERT, TOOLCRIB_TLS_KEY },
      detached: true,
    });
    this.#pid = child.pid;
    await once(child, "spawn");
    const value = { workerId: this.#workerId, pid: child.pid, sandbox: "none" };
    void this.#outbox.put({ frame: { case: "started", value } });
    // If it dies before it reads, its exit tells more than the broken pipe.
    child.stdin.on("error", () => {}).end(JSON.stringify({ address, token }));
    const output = Promise.allSettled([this.#forward(child.stdout), this.#forward(child.stderr)]);

    const [status, signal] = await once(child, "exit");
    const killedFromOutside = !this.#killed && ["SIGKILL", "SIGTERM"].includes(signal);
    this.kill();
    this.#pid = undefined;
    await output;
    const cause = signal ? `was killed by ${signal}` : `exited with status ${status}`;
    return { cause, killedFromOutside };
  }

  async #forward(output: Readable): Promise<void> {
    for await (const text of output.setEncoding("utf8")) {
      const value = { workerId: this.#workerId, text };
      await this.#outbox.put({ frame: { case: "output", value } }, text);
    }
  }
}
