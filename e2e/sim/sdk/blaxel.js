// Drives the simulator at SIM_ORIGIN with Blaxel's own SDK.

import assert from "node:assert/strict";
import { createHash } from "node:crypto";

const origin = process.env.SIM_ORIGIN;
assert(origin, "SIM_ORIGIN must be the URL of a running sandyard-sim blaxel");

// The SDK reads these as it is loaded. With HTTP/2 it would dial the real service's edge.
Object.assign(process.env, {
  BL_API_URL: `${origin}/v0`,
  BL_RUN_URL: origin,
  BL_API_KEY: "key",
  BL_WORKSPACE: "acme",
  BL_REGION: "us-pdx-1",
  BL_DISABLE_H2: "1",
  DO_NOT_TRACK: "1",
});

const realFetch = globalThis.fetch;

/** @type {typeof globalThis.fetch} */
const fetch = (input, init) => {
  const url = new URL(input instanceof Request ? input.url : input);
  assert.equal(url.origin, origin, "a request went around the simulator");
  return realFetch(input, init);
};
Object.assign(globalThis, { fetch });

const { SandboxInstance, Snapshot } = await import("@blaxel/core");

/**
 * @param {import("@blaxel/core").SandboxInstance} sandbox
 * @param {string} command
 */
async function shell(sandbox, command) {
  const ended = await sandbox.process.exec({ command, waitForCompletion: true });
  assert.equal(ended.exitCode, 0, ended.stderr);
  return ended.stdout;
}

// Create and run.
const first = await SandboxInstance.create({ name: "first", labels: { suite: "sdk" } });
assert.equal(first.status, "DEPLOYED");
assert.equal(await shell(first, "echo $PORT"), "80\n");
await assert.rejects(SandboxInstance.create({ name: "first" }), { code: "SANDBOX_ALREADY_EXISTS" });
await assert.rejects(SandboxInstance.create({ name: "a", image: "b" }), { code: "INVALID_IMAGE" });

const keeper = { name: "keeper", command: "exec sleep 600", keepAlive: true, timeout: 0 };
const { pid } = await first.process.exec(keeper);
await assert.rejects(first.process.exec(keeper));

// A file this large goes in parts.
const bytes = Buffer.alloc(6 << 20, "0123456789\r\n");
await first.fs.writeBinary("/opt/data", bytes);
const digest = `${createHash("sha256").update(bytes).digest("hex")}  -\n`;
assert.equal(await shell(first, "sha256sum < /opt/data"), digest);

// Previews and labels.
const preview = { metadata: { name: "web" }, spec: { port: 3000, public: true } };
const { spec } = await first.previews.create(preview);
assert.equal((await first.previews.list())[0]?.spec.url, spec.url);
await first.previews.delete("web");
assert.deepEqual(await first.previews.list(), []);
const updated = await SandboxInstance.updateMetadata("first", { labels: { a: "b" } });
assert.deepEqual(updated.metadata.labels, { a: "b" });

// An archive keeps the files, and what ran is started again.
await first.archive({ interval: 20 });
await assert.rejects(shell(first, "true"));
await first.unarchive({ interval: 20 });
const relaunched = await first.process.get("keeper");
assert.deepEqual([relaunched.status, relaunched.pid === pid], ["running", false]);
await first.process.kill("keeper");
assert.equal((await first.process.list())[0]?.status, "killed");

// A snapshot outlives its source.
let snapshot = await Snapshot.create({ name: "baked", source: { name: "first" } });
while (snapshot.status === "pending") snapshot = await Snapshot.get(snapshot.id);
await first.delete();
await assert.rejects(SandboxInstance.get("first"), { code: 404 });
await snapshot.fork("fork", { envs: [{ name: "GREETING", value: "hello" }] });
await snapshot.fork("other");
const fork = await SandboxInstance.get("fork");
assert.equal(await shell(fork, "echo $GREETING; sha256sum < /opt/data"), `hello\n${digest}`);

// List, one to a page, and delete.
const names = [];
for await (const { metadata } of await SandboxInstance.list({ limit: 1 })) names.push(metadata.name);
assert.deepEqual(names, ["fork", "other"]);
for (const name of names) await SandboxInstance.delete(name);
await snapshot.delete();
assert.deepEqual((await Snapshot.list()).data, []);
