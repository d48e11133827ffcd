// Creates a workspace, runs a command in it, and prints a preview link for a browser.

import { setTimeout as sleep } from "node:timers/promises";
import { ApiException, CustomObjectsApi, KubeConfig } from "@kubernetes/client-node";
import type { V1Condition } from "@kubernetes/client-node";
import sodium from "libsodium-wrappers";

const PATIENCE_MS = 300_000;

/** The token stays in the backend. Only links go to browsers. */
interface Grant {
  url: string;
  token: string;
  links: Record<string, string>;
}

interface Receipt {
  status: string;
  exitCode: number;
  stdout: string;
  stderr: string;
}

interface AccessRequest {
  status: { sealed?: string; conditions?: V1Condition[] };
}

class SandyardError extends Error {}

const kubeconfig = new KubeConfig();
kubeconfig.loadFromDefault();
const api = kubeconfig.makeApiClient(CustomObjectsApi);
const namespace = kubeconfig.getContextObject(kubeconfig.currentContext)?.namespace ?? "default";
const place = { group: "sandyard.dev", version: "v1alpha1", namespace };

/** A workspace that has this name already is left as it is. */
async function createWorkspace(name: string, environment: string): Promise<void> {
  try {
    await create("Workspace", { name }, { environmentRef: { name: environment } });
  } catch (error) {
    if (!(error instanceof ApiException && error.code === 409)) throw error;
  }
}

/** Waits until the workspace is up, and wakes it if need be. */
async function access(workspace: string, scope: string, ttl: string): Promise<Grant> {
  await sodium.ready;
  // Others may read the answer, so it is sealed to a key that never leaves this function.
  const { publicKey, privateKey } = sodium.crypto_box_keypair();
  const spec = {
    workspaceRef: { name: workspace },
    publicKey: Buffer.from(publicKey).toString("base64"),
    scopes: [scope],
    ttl,
    wake: true,
  };
  const name = await create("AccessRequest", { generateName: "backend-" }, spec);
  const sealed = Buffer.from(await answer(name), "base64");
  return JSON.parse(sodium.crypto_box_seal_open(sealed, publicKey, privateKey, "text")) as Grant;
}

async function create(kind: string, metadata: object, spec: object): Promise<string> {
  const created = (await api.createNamespacedCustomObject({
    ...place,
    plural: `${kind.toLowerCase()}s`,
    body: { apiVersion: `${place.group}/${place.version}`, kind, metadata, spec },
  })) as { metadata: { name: string } };
  return created.metadata.name;
}

async function answer(name: string): Promise<string> {
  const request = { ...place, plural: "accessrequests", name };
  const deadline = performance.now() + PATIENCE_MS;
  let why = "The operator has not answered. Is it running?";
  while (performance.now() < deadline) {
    const { status } = (await api.getNamespacedCustomObject(request)) as AccessRequest;
    if (status.sealed) return status.sealed;
    for (const condition of status.conditions ?? []) {
      why = `${condition.reason}: ${condition.message}`;
      if (condition.type === "Stalled" && condition.status === "True") {
        throw new SandyardError(`Access was refused. ${why}`);
      }
    }
    await sleep(250);
  }
  throw new SandyardError(`Gave up waiting for access. ${why}`);
}

async function run(grant: Grant, command: string): Promise<Receipt> {
  const response = await fetch(`${grant.url}/.sandyard/v1/exec`, {
    method: "POST",
    headers: { authorization: `Bearer ${grant.token}`, "content-type": "application/json" },
    body: JSON.stringify({ command, timeoutMs: 30_000 }),
    signal: AbortSignal.timeout(60_000),
  });
  if (!response.ok) {
    const body = await response.text();
    throw new SandyardError(`The agent answered ${String(response.status)}: ${body}`);
  }
  return (await response.json()) as Receipt;
}

async function main(args: string[]): Promise<void> {
  if (args.length !== 4) {
    throw new SandyardError("Usage: backend.ts WORKSPACE ENVIRONMENT SERVICE COMMAND");
  }
  const [workspace, environment, service, command] = args;
  await createWorkspace(workspace, environment);

  const receipt = await run(await access(workspace, "exec", "10m"), command);
  process.stdout.write(receipt.stdout);
  process.stderr.write(receipt.stderr);
  if (receipt.status !== "succeeded") {
    throw new SandyardError(`The command ended with exit code ${String(receipt.exitCode)}.`);
  }

  // A request of its own, since only a token for nothing but previews may outlast 10 minutes.
  const preview = `preview:${service}`;
  console.log((await access(workspace, preview, "8h")).links[preview]);
}

try {
  await main(process.argv.slice(2));
} catch (error) {
  process.exitCode = 1;
  if (error instanceof ApiException) {
    console.error(`Kubernetes answered ${String(error.code)}: ${String(error.body)}`);
  } else if (error instanceof SandyardError) {
    console.error(error.message);
  } else {
    throw error;
  }
}
