// JSON in which integers keep their digits: those that a double would change are bigints.

declare global {
  interface JSON {
    rawJSON(text: string): unknown;
  }
}

export function parse(text: string): unknown {
  return JSON.parse(text, (_key, value, { source = "" }: { source?: string } = {}) =>
    /^-?\d+$/.test(source) && !Number.isSafeInteger(value) ? BigInt(source) : value,
  );
}

export function stringify(data: unknown): string {
  return JSON.stringify(data ?? null, (key, value) => {
    // JSON.stringify would write null, which means something else.
    if (typeof value === "number" && !Number.isFinite(value)) {
      throw new RangeError(`JSON cannot hold ${value}, the value of "${key}".`);
    }
    return typeof value === "bigint" ? JSON.rawJSON(value.toString()) : value;
  });
}
