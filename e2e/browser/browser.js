// What the tests share. The scenario that runs them sets GRANT, CHROMIUM and SCREENSHOTS.

import { once } from "node:events";
import { createServer } from "node:http";
import { join } from "node:path";
import { after } from "node:test";
import { chromium } from "playwright-core";

const PATIENCE_MS = 90_000;

export const grant = JSON.parse(process.env.GRANT);

/** A product's own site, which shows the address in its query in a frame. */
const productPort = await serve((request, response) => {
  const source = new URL(request.url, "http://localhost").searchParams.get("frame");
  response.setHeader("content-type", "text/html");
  response.end(`<h1>A product</h1><iframe width="760" height="360" src="${source}"></iframe>`);
});
// To a browser, this is another site than the workspace's 127.0.0.1.
const product = `http://localhost:${productPort}`;

// The browser reaches the workspace and the product. All else goes to a proxy that leads nowhere.
const deadEndPort = await serve((request) => request.destroy());
const reachable = [product, ...Object.values(grant.links)].map((url) => new URL(url).host);
const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM,
  args: [
    `--proxy-server=127.0.0.1:${deadEndPort}`,
    `--proxy-bypass-list=<-loopback>;${reachable.join(";")}`,
    "--host-resolver-rules=MAP localhost 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    // Blocks third-party cookies, unless they are partitioned.
    "--test-third-party-cookie-phaseout",
  ],
});
after(() => browser.close());

async function serve(handler) {
  const server = createServer(handler).listen(0, "127.0.0.1").unref();
  await once(server, "listening");
  return server.address().port;
}

/** A page with no cookies. It closes when the test ends, and leaves a screenshot of its last state. */
export async function newPage(test) {
  const context = await browser.newContext({ viewport: { width: 800, height: 480 } });
  context.setDefaultTimeout(PATIENCE_MS);
  const page = await context.newPage();
  test.after(() => screenshot(page, test.name).finally(() => context.close()));
  return page;
}

export async function openInFrame(page, link) {
  await page.goto(`${product}/?frame=${encodeURIComponent(link)}`);
  return page.mainFrame().childFrames()[0];
}

/** A screenshot hangs if the page reloads meanwhile, as the placeholder does, so this tries again. */
export async function screenshot(page, name) {
  const path = join(process.env.SCREENSHOTS, `${name.replace(/\W+/g, "-")}.png`);
  const deadline = performance.now() + PATIENCE_MS;
  for (;;) {
    try {
      return await page.screenshot({ path, timeout: 10_000 });
    } catch (error) {
      if (page.isClosed() || performance.now() > deadline) throw error;
    }
  }
}

export function tokenOf(link) {
  return link.split("token=")[1];
}
