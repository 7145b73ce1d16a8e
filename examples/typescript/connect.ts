// A gRPC client for either of the gateway's listeners.

import { readFileSync } from "node:fs";
import { BlockList, isIP } from "node:net";
import type { DescService } from "@bufbuild/protobuf";
import { type Client, createClient, type Interceptor } from "@connectrpc/connect";
import { createGrpcTransport } from "@connectrpc/connect-node";

export const MAX_JSON_BYTES = 16 * 1024 * 1024;
const MAX_MESSAGE_BYTES = 20 * 1024 * 1024;

const loopback = new BlockList();
loopback.addSubnet("127.0.0.0", 8);
loopback.addAddress("::1", "ipv6");

/** `address` is `HOST:PORT` on loopback, or `https://HOST:PORT`. */
export function connect<T extends DescService>(
  service: T,
  address: string,
  token: string,
): Client<T> {
  const authorize: Interceptor = (next) => (request) => {
    request.header.set("authorization", `Bearer ${token}`);
    return next(request);
  };
  // The error for a bad header would repeat the token.
  if (!/^[!-~]+$/.test(token)) {
    throw new Error("The key or token is empty, or has a space or a line break. Copy it again.");
  }
  const transport = createGrpcTransport({
    baseUrl: baseUrl(address),
    nodeOptions: { ca: pem("CA"), cert: pem("CERT"), key: pem("KEY") ?? pem("CERT") },
    interceptors: [authorize],
    readMaxBytes: MAX_MESSAGE_BYTES,
    writeMaxBytes: MAX_MESSAGE_BYTES,
    pingIntervalMs: 30_000,
    pingTimeoutMs: 20_000,
  });
  return createClient(service, transport);
}

function pem(kind: "CA" | "CERT" | "KEY"): Buffer | undefined {
  const path = process.env[`TOOLCRIB_TLS_${kind}`];
  return path ? readFileSync(path) : undefined;
}

export function baseUrl(address: string): string {
  const url = URL.parse(address.includes("://") ? address : `http://${address}`);
  if (url?.protocol !== "http:" && url?.protocol !== "https:") {
    throw new Error(`"${address}" is no address. Write HOST:PORT, or https://HOST:PORT for TLS.`);
  }
  const host = url.hostname.replace(/^\[|\]$/g, "");
  const local = host === "localhost" || loopback.check(host, isIP(host) === 6 ? "ipv6" : "ipv4");
  if (url.protocol === "http:" && !local) {
    throw new Error(`Secrets would travel to ${host} without TLS. Write https://${url.host}.`);
  }
  return url.origin;
}
