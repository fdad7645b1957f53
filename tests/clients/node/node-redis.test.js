import assert from "node:assert/strict";
import { test } from "node:test";
import { createClient } from "redis";

const connect = () =>
  createClient({ url: `redis://127.0.0.1:${process.env.PENSTOCK_PORT}` }).connect();
const key = "node-redis";
const unread = { key, id: ">" };

test("node-redis reclaims the jobs of a lost consumer", async (t) => {
  const client = await connect();
  t.after(() => client.destroy());
  await client.xGroupCreate(key, "workers", "0", { MKSTREAM: true });
  const jobs = Array.from({ length: 20 }, (_, n) => ({ n: `${n}` }));
  const ids = await Promise.all(jobs.map((job) => client.xAdd(key, "*", job)));

  const lost = await connect();
  await lost.xReadGroup("workers", "lost", unread, { COUNT: 5 });
  lost.destroy();

  const [{ messages: fresh }] = await client.xReadGroup("workers", "alive", unread, { BLOCK: 0 });
  assert.equal((await client.xPending(key, "workers")).pending, 20);
  const { messages: claimed } = await client.xAutoClaim(key, "workers", "alive", 0, "0", {
    COUNT: 5,
  });
  const received = [...claimed, ...fresh].map(({ id, message }) => [id, message.n]);
  assert.deepEqual(
    received,
    ids.map((id, n) => [id, `${n}`]),
  );

  assert.deepEqual(await client.multi().xAck(key, "workers", ids).xLen(key).exec(), [20, 20]);
  const [group] = await client.xInfoGroups(key);
  assert.deepEqual([group.consumers, group.pending, group.lag], [2, 0, 0]);
  assert.equal((await client.xInfoStream(key))["last-generated-id"], ids.at(-1));
});
