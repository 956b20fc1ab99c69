// node-redis and connect-redis with their default settings. `cargo xtask test` starts the server.

const assert = require("node:assert/strict");
const { once } = require("node:events");
const { test } = require("node:test");

const { RedisStore } = require("connect-redis");
const express = require("express");
const session = require("express-session");
const { createClient } = require("redis");

async function connect(context) {
  const client = createClient({ url: `redis://127.0.0.1:${process.env.SEALKV_PORT}` });
  context.after(() => client.destroy());
  await client.connect();
  await client.flushAll();
  return client;
}

test("a transaction and a script see the same values", async (context) => {
  const client = await connect(context);
  const queued = client.multi().hSet("user", { name: "Ada" }).zAdd("top", { score: 1.5, value: "a" });
  assert.deepEqual(await queued.zScore("top", "a").exec(), [1, 1, 1.5]);
  const script = "return redis.call('hget', KEYS[1], ARGV[1])";
  assert.equal(await client.eval(script, { keys: ["user"], arguments: ["name"] }), "Ada");
});

test("a subscriber and a blocked reader are woken", async (context) => {
  const [client, subscriber, reader] = await Promise.all([0, 1, 2].map(() => connect(context)));
  let hear;
  const heard = new Promise((resolve) => (hear = resolve));
  await subscriber.pSubscribe("news.*", (message, channel) => hear([channel, message]));
  const popped = reader.blPop("jobs", 0);
  await client.publish("news.today", "hello");
  await client.rPush("jobs", "mail");
  assert.deepEqual(await heard, ["news.today", "hello"]);
  assert.deepEqual(await popped, { key: "jobs", element: "mail" });
});

test("Express keeps each browser's session", async (context) => {
  const client = await connect(context);
  const store = new RedisStore({ client });
  const app = express().use(session({ store, secret: "for tests", resave: false, saveUninitialized: false }));
  app.get("/", (request, response) => response.json((request.session.visits = (request.session.visits ?? 0) + 1)));
  const server = app.listen(0, "127.0.0.1");
  context.after(() => server.close().closeAllConnections());
  await once(server, "listening");

  const url = `http://127.0.0.1:${server.address().port}/`;
  const first = await fetch(url);
  const headers = { cookie: first.headers.get("set-cookie").split(";")[0] };
  const visit = async (options) => (await fetch(url, options)).json();
  assert.deepEqual([await first.json(), await visit({ headers }), await visit()], [1, 2, 1]);
  assert.equal(await store.length(), 2);
  assert.ok((await client.ttl(await client.randomKey())) > 86_000);
  await store.clear();
  assert.equal(await visit({ headers }), 1);
});
