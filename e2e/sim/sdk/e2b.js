// Drives the simulator at SIM_ORIGIN with E2B's own SDK.

import assert from "node:assert/strict";

const origin = process.env.SIM_ORIGIN;
assert(origin, "SIM_ORIGIN must be the URL of a running sandyard-sim e2b");

// Every address that the SDK knows is the simulator's, whichever call forgets its options.
Object.assign(process.env, {
  E2B_API_KEY: "e2b_0123456789abcdef",
  E2B_API_URL: origin,
  E2B_SANDBOX_URL: origin,
  E2B_DOMAIN: "localhost",
  E2B_DEBUG: "",
});
const { CommandExitError, Sandbox, SandboxNotFoundError } = await import("e2b");

/**
 * @param {import("e2b").Sandbox} sandbox
 * @param {string} script
 */
async function shell(sandbox, script) {
  return (await sandbox.commands.run(script)).stdout;
}

// Create and run.
const first = await Sandbox.create("base", {
  timeoutMs: 600_000,
  metadata: { suite: "sdk/a b" },
  envs: { GREETING: "hello" },
  lifecycle: { onTimeout: { action: "pause", mode: "filesystem" } },
});
assert.equal(await shell(first, "echo $GREETING"), "hello\n");
await assert.rejects(
  first.commands.run("echo oops >&2; exit 3"),
  (error) => error instanceof CommandExitError && error.exitCode === 3 && error.stderr === "oops\n",
);
await assert.rejects(first.commands.run("true", { cwd: "/absent" }), /not a directory/);
await assert.rejects(Sandbox.create("absent"), /not found/);

// Upload and download.
const bytes = Uint8Array.from({ length: 300_000 }, (_, n) => n % 251);
await first.files.write("/data/bytes", bytes.buffer, { useOctetStream: true });
assert.deepEqual(await first.files.read("/data/bytes", { format: "bytes" }), bytes);

// The lease is cut down to the plan's limit without a word, and the rules are read back whole.
await first.setTimeout(48 * 3_600_000);
const rules = { "api.example.com": [{ transform: { headers: { "x-api-key": "secret" } } }] };
await first.updateNetwork({ allowOut: ["api.example.com"], denyOut: ["0.0.0.0/0"], rules });
const info = await first.getInfo();
assert.equal(info.endAt.getTime() - info.startedAt.getTime(), 24 * 3_600_000);
assert.deepEqual([info.network?.rules, info.lifecycle?.onTimeout], [rules, "pause"]);

// Pause, with memory and without.
const sleepers = "grep -las '^sleep.600' /proc/[0-9]*/cmdline | wc -l";
await shell(first, `sleep 600 >/dev/null 2>&1 & until [ $(${sleepers}) = 1 ]; do :; done`);
for (const mode of /** @type {const} */ (["full", "filesystem"])) {
  assert(await first.pause({ mode }));
  assert(!(await first.pause()));
  assert.equal((await first.getInfo()).state, "paused");
  await assert.rejects(first.setTimeout(60_000), SandboxNotFoundError);
  assert.equal(await shell(await first.connect(), sleepers), mode === "full" ? "1\n" : "0\n");
}

// A sandbox made from a snapshot has its disk and none of its config.
const { snapshotId } = await first.createSnapshot({ name: "baked" });
const copy = await Sandbox.create(snapshotId);
assert.equal(await shell(copy, 'ls /data; echo "[$GREETING]"'), "bytes\n[]\n");
const snapshots = await Sandbox.listSnapshots({ sandboxId: first.sandboxId }).nextItems();
assert.deepEqual(snapshots.map((it) => it.snapshotId), [snapshotId]);
await assert.rejects(Sandbox.deleteSnapshot(snapshotId), /using it/);

// List, by page and by metadata.
const ids = async (/** @type {import("e2b").SandboxPaginator} */ list) =>
  (await list.nextItems()).map(({ sandboxId }) => sandboxId);
const pages = Sandbox.list({ limit: 1 });
assert.deepEqual([await ids(pages), await ids(pages)], [[copy.sandboxId], [first.sandboxId]]);
assert(!pages.hasNext);
assert.deepEqual(await ids(Sandbox.list({ query: { metadata: info.metadata } })), [first.sandboxId]);

// Delete.
assert.deepEqual([await copy.kill(), await first.kill(), await first.kill()], [true, true, false]);
assert(await Sandbox.deleteSnapshot(snapshotId));
await assert.rejects(first.getInfo(), SandboxNotFoundError);
