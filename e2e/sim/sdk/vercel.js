// Drives the simulator at SIM_ORIGIN with Vercel's own SDK, which validates every answer.

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";

const origin = process.env.SIM_ORIGIN;
assert(origin, "SIM_ORIGIN must be the URL of a running sandyard-sim vercel");

// The SDK has no option for its base URL, so its requests are redirected and any other is refused.
const realFetch = globalThis.fetch;
Object.assign(globalThis, {
  fetch: () => Promise.reject(new Error("a request went around the simulator")),
});

/** @type {typeof globalThis.fetch} */
const fetch = (input, init) => {
  const url = new URL(input instanceof Request ? input.url : input);
  return realFetch(origin + url.pathname + url.search, init);
};

const { APIError, Sandbox, Snapshot } = await import("@vercel/sandbox");

// With all three credentials, and a token that is no JWT, the SDK looks for no others.
const account = { token: "key", teamId: "team_1", projectId: "prj_1", fetch };

/**
 * @param {import("@vercel/sandbox").Sandbox} sandbox
 * @param {string} script
 */
async function shell(sandbox, script) {
  const command = await sandbox.runCommand("sh", ["-c", script]);
  assert.equal(command.exitCode, 0, await command.stderr());
  return command.stdout();
}

/** @param {string} name */
async function stopped(name) {
  for (;;) {
    const sandbox = await Sandbox.get({ ...account, name, resume: false });
    if (sandbox.status === "stopped") return sandbox;
    await sleep(20);
  }
}

/** @param {number} status */
function failsWith(status) {
  return (/** @type {unknown} */ error) =>
    error instanceof APIError && error.response.status === status;
}

// Create and run.
const first = await Sandbox.create({
  ...account,
  name: "first",
  image: "base",
  ports: [3000],
  timeout: 600_000,
  env: { GREETING: "hello" },
  tags: { suite: "sdk" },
  keepLastSnapshots: { count: 1 },
  networkPolicy: {
    allow: { "api.example.com": [{ transform: [{ headers: { "x-api-key": "secret" } }] }] },
  },
});
assert.equal(first.status, "running");
assert.equal(await shell(first, "echo $GREETING"), "hello\n");
const failing = await first.runCommand("sh", ["-c", "echo oops >&2; exit 3"]);
assert.deepEqual([failing.exitCode, await failing.stderr()], [3, "oops\n"]);
await assert.rejects(first.runCommand("no-such-program"), failsWith(400));
await assert.rejects(Sandbox.create({ ...account, name: "first" }), failsWith(400));

const sleeper = await first.runCommand({ cmd: "sleep", args: ["600"], detached: true });
await sleeper.kill("SIGTERM");
assert.equal((await sleeper.wait()).exitCode, 143);

// Upload and download.
const bytes = Buffer.from(Array.from({ length: 300_000 }, (_, n) => n % 251));
await first.mkDir("made");
await first.writeFiles([
  { path: "data/bytes", content: bytes },
  { path: "/opt/tool", content: Buffer.from("#!/bin/sh\necho tool\n"), mode: 0o755 },
]);
assert.equal(await shell(first, "test -d made && /opt/tool"), "tool\n");
assert.deepEqual(await first.readFileToBuffer({ path: "data/bytes" }), bytes);
assert.equal(await first.readFileToBuffer({ path: "absent" }), null);

// Extend and update.
await first.extendTimeout(60_000);
assert.equal(first.currentSession().timeout, 660_000);
await first.update({ networkPolicy: "deny-all", tags: { suite: "sdk", updated: "yes" } });
assert.equal(first.networkPolicy, "deny-all");

// Stop and resume.
const { sessionId } = first.currentSession();
await first.stop();
assert((await stopped("first")).currentSnapshotId);
const resumed = await Sandbox.get({ ...account, name: "first", resume: true });
assert.notEqual(resumed.currentSession().sessionId, sessionId);
assert.equal(resumed.routes[0]?.url, first.routes[0]?.url);
assert.equal(await shell(resumed, "/opt/tool; touch /after-resume"), "tool\n");

// A fork has its source's config and last snapshot, but not its live disk.
const fork = await Sandbox.fork({ ...account, sourceSandbox: "first", name: "fork" });
await shell(fork, "test ! -e /after-resume");
assert.equal(await shell(fork, "echo $GREETING; /opt/tool"), "hello\ntool\n");

// A snapshot ends the session. A sandbox made from it has the disk and none of the config.
const { snapshotId } = await resumed.snapshot({ expiration: 0 });
await stopped("first");
const copy = await Sandbox.create({
  ...account,
  name: "copy",
  source: { type: "snapshot", snapshotId },
});
assert.equal(await shell(copy, 'ls /after-resume; echo "[$GREETING]"'), "/after-resume\n[]\n");

// The SDK resumes by itself when it meets an ended session.
assert.equal(await shell(resumed, "echo awake"), "awake\n");
assert.equal((await resumed.listSessions()).sessions.length, 3);

// List, two to a page.
const list = await Sandbox.list({ ...account, limit: 2, sortBy: "name", sortOrder: "asc" });
assert.equal(list.sandboxes.length, 2);
assert.deepEqual((await list.toArray()).map(({ name }) => name), ["copy", "first", "fork"]);

// Delete.
await fork.delete({ deleteOrphanSnapshots: true });
await copy.delete();
await resumed.delete();
await assert.rejects(Sandbox.get({ ...account, name: "first" }), failsWith(404));
const snapshot = await Snapshot.get({ ...account, snapshotId });
assert.equal(snapshot.status, "created");
await snapshot.delete();
assert.equal((await Snapshot.get({ ...account, snapshotId })).status, "deleted");
