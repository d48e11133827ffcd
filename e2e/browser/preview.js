// A Vite dev server behind a private preview. The tests run in order, on one workspace.

import assert from "node:assert/strict";
import { test } from "node:test";
import { grant, newPage, openInFrame, screenshot, tokenOf } from "./browser.js";

const link = grant.links["preview:web"];
const home = new URL("/", link).href;

async function file(method, path, body) {
  const url = `${grant.url}/.sandyard/v1/files/raw?path=/workspace/${path}`;
  const headers = { authorization: `Bearer ${grant.token}` };
  const response = await fetch(url, { method, headers, body });
  const text = await response.text();
  assert.ok(response.ok, text);
  return text;
}

function heading(frame, name) {
  return frame.getByRole("heading", { name }).waitFor();
}

/** Vite tells only the pages whose sockets are open about a change. */
function viteConnected(page) {
  return page.waitForEvent("console", (message) => message.text() === "[vite] connected.");
}

async function assertReloadsHot(frame, text) {
  await frame.getByLabel("Note").fill("A full reload would lose this");
  await file("PUT", "browser/app/greeting.js", `export const text = ${JSON.stringify(text)};`);
  await heading(frame, text);
  assert.equal(await frame.getByLabel("Note").inputValue(), "A full reload would lose this");
}

test("a placeholder stands in until the app answers", async (t) => {
  const page = await newPage(t);
  assert.equal((await page.goto(link)).status(), 503);
  await heading(page, "Waiting for web");
  await screenshot(page, "the placeholder");

  await file("PUT", "start", "");
  await heading(page, "Hello from Vite");
});

test("the token leaves the address, and scripts cannot read it", async (t) => {
  const page = await newPage(t);
  await page.goto(link);
  await heading(page, "Hello from Vite");
  assert.equal(page.url(), home);
  const visible = await page.evaluate(() => [
    document.cookie,
    document.referrer,
    performance.getEntries(),
    navigation.entries().map((entry) => entry.url),
  ]);
  assert.ok(!JSON.stringify(visible).includes(tokenOf(link)));
});

test("a file that is written through the API is reloaded hot", async (t) => {
  const page = await newPage(t);
  await Promise.all([viteConnected(page), page.goto(link)]);
  await assertReloadsHot(page, "Edited through the API");
});

test("the preview works in a frame on another site", async (t) => {
  const page = await newPage(t);
  const [frame] = await Promise.all([openInFrame(page, link), viteConnected(page)]);
  assert.equal(frame.url(), home);
  await assertReloadsHot(frame, "Edited in a frame");

  // The cookie belongs to that site's frames alone.
  const tab = await page.context().newPage();
  assert.equal((await tab.goto(home)).status(), 401);
});

test("without its link the preview is refused", async (t) => {
  const page = await newPage(t);
  const withApiToken = link.replace(tokenOf(link), grant.token);
  for (const url of [home, `${home}main.js`, link.slice(0, -4), withApiToken]) {
    assert.equal((await page.goto(url)).status(), 401);
    await heading(page, "This preview is private");
  }
});

test("the app gets its own cookies, and nothing of Sandyard's", async (t) => {
  const page = await newPage(t);
  await page.goto(link);
  const [ours] = await page.context().cookies();
  assert.equal(ours.value, tokenOf(link));
  await page.evaluate(() => (document.cookie = "theme=dark"));
  await Promise.all([viteConnected(page), page.reload()]);

  // It holds the requests of the tests above, too.
  const log = await file("GET", "requests.log");
  const requests = log.trimEnd().split("\n").map((line) => JSON.parse(line).headers);
  assert.ok(requests.some((headers) => headers.upgrade === "websocket" && headers.cookie));
  const cookies = new Set(requests.map((headers) => headers.cookie));
  assert.deepEqual(cookies, new Set([undefined, "theme=dark"]));
  for (const secret of [tokenOf(link), grant.token, "/.sandyard"]) assert.ok(!log.includes(secret));
});
