// Lists, configures, calls and streams. It needs TOOLCRIB_KEY and DATABASE_URL, and changes nothing.

import { Crib, data } from "./crib.ts";

const url = process.env.DATABASE_URL;
if (!url) throw new Error("Set DATABASE_URL to a PostgreSQL database's URL.");

await Crib.connect().session(async (crib) => {
  console.log("Toolkits:", (await crib.toolkits()).map((toolkit) => toolkit.name).join(", "));

  await crib.configure("postgres", { url });
  console.log("Tools:", (await crib.tools()).map((tool) => tool.path).join(", "));

  const sum = { sql: "SELECT $1::bigint + 1 AS answer", params: [9007199254740994n] };
  const { rows } = data(await crib.call("postgres.db_query", sum)) as { rows: unknown[] };
  console.log("Rows:", rows);

  const mistake = await crib.call("postgres.db_qeury");
  console.log("A mistake:", mistake.errorCode, mistake.error);

  let count = 0;
  const series = { sql: "SELECT generate_series(1, 50000) AS n" };
  for await (const chunk of crib.stream("postgres.db_stream", series)) {
    count += (chunk as { rows: unknown[] }).rows.length;
  }
  console.log("Streamed:", count, "rows");
});
