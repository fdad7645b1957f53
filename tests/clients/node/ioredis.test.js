import assert from "node:assert/strict";
import { test } from "node:test";
import { Redis } from "ioredis";

const connect = () => new Redis(Number(process.env.PENSTOCK_PORT), "127.0.0.1");
const key = "ioredis";

test("ioredis reclaims the jobs of a lost consumer", async (t) => {
  const client = connect();
  const lost = connect();
  t.after(() => [client, lost].map((connection) => connection.disconnect()));
  await client.xgroup("CREATE", key, "workers", "0", "MKSTREAM");
  const ids = await Promise.all(
    Array.from({ length: 20 }, (_, n) => client.xadd(key, "*", "n", n)),
  );

  await lost.xreadgroup("GROUP", "workers", "lost", "COUNT", 5, "STREAMS", key, ">");
  lost.disconnect();

  const [[, fresh]] = await client.xreadgroup(
    "GROUP",
    "workers",
    "alive",
    "BLOCK",
    0,
    "STREAMS",
    key,
    ">",
  );
  assert.equal((await client.xpending(key, "workers"))[0], 20);
  const [, claimed] = await client.xautoclaim(key, "workers", "alive", 0, "0", "COUNT", 5);
  assert.deepEqual(
    [...claimed, ...fresh],
    ids.map((id, n) => [id, ["n", `${n}`]]),
  );

  const results = await client
    .multi()
    .xack(key, "workers", ...ids)
    .xlen(key)
    .exec();
  assert.deepEqual(
    results.map(([, result]) => result),
    [20, 20],
  );
  assert.equal((await client.xpending(key, "workers"))[0], 0);
});
