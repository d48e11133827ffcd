// Attaches xterm.js to one of the agent's terminals, and again whenever the connection drops.

import { FitAddon } from "./addon-fit.mjs";
import { Terminal } from "./xterm.mjs";

/**
 * @typedef {{ type: "attached", session: string, offset: number, live: number }
 *   | { type: "exit", code: number }
 *   | { type: "error", error: string }} Notice
 */

const FIRST_RETRY_MS = 250;
const LAST_RETRY_MS = 5000;
const CHUNK_BYTES = 64 << 10;

const screen = /** @type {HTMLElement} */ (document.getElementById("screen"));
const status = /** @type {HTMLElement} */ (document.getElementById("status"));
const { token, name } = readLink();

const terminal = new Terminal({
  cursorBlink: true,
  fontFamily: "ui-monospace, Menlo, Consolas, monospace",
  fontSize: 14,
  scrollback: 10000,
  theme: { background: "#16181d" },
});

/** @type {WebSocket | undefined} */
let socket;
/** How far the output has been received, and where its replayed part ends. */
let position = { session: "", offset: 0, live: 0 };
/** Replayed writes that xterm.js has yet to parse. It would answer the old queries in them. */
let replaying = 0;
let exited = false;
let retryMs = FIRST_RETRY_MS;

/**
 * Moves the token from the address bar into the tab's state, where a reload still finds it.
 * @returns {{ token: string, name: string }}
 */
function readLink() {
  const fragment = new URLSearchParams(location.hash.slice(1));
  if (fragment.has("token")) {
    const link = { token: fragment.get("token"), name: fragment.get("name") ?? "main" };
    history.replaceState(link, "", location.pathname);
  }
  return history.state ?? { token: "", name: "" };
}

function connect() {
  const url = new URL(`v1/terminals/${encodeURIComponent(name)}`, location.href);
  url.protocol = url.protocol.replace("http", "ws");
  const { session, offset } = position;
  const query = { token, session, offset, cols: terminal.cols, rows: terminal.rows };
  for (const [key, value] of Object.entries(query)) url.searchParams.set(key, String(value));

  socket = new WebSocket(url);
  socket.binaryType = "arraybuffer";
  socket.onopen = sendSize;
  socket.onmessage = ({ data }) => {
    if (typeof data === "string") onNotice(JSON.parse(data));
    else onOutput(new Uint8Array(data, 1));
  };
  socket.onclose = () => {
    if (!exited) reconnect();
  };
}

/** A browser does not say why a WebSocket was refused, so this asks over HTTP. */
async function reconnect() {
  status.textContent = "Not connected. Trying again…";
  const headers = { authorization: `Bearer ${token}` };
  const signal = AbortSignal.timeout(LAST_RETRY_MS);
  const answer = await fetch("v1/terminals", { headers, signal }).catch(() => undefined);
  if (answer?.status === 401) {
    status.textContent = "This link has expired or is not valid. Open a new one to carry on.";
    return;
  }
  setTimeout(connect, retryMs);
  retryMs = Math.min(2 * retryMs, LAST_RETRY_MS);
}

/** @param {Notice} notice */
function onNotice(notice) {
  switch (notice.type) {
    case "attached":
      if (notice.session !== position.session) terminal.reset();
      position = notice;
      status.textContent = "";
      retryMs = FIRST_RETRY_MS;
      break;
    case "exit":
      exited = true;
      status.textContent = `The shell exited with status ${notice.code}. Press Enter for a new one.`;
      break;
    case "error":
      status.textContent = notice.error;
      break;
  }
}

/** @param {Uint8Array} bytes */
function onOutput(bytes) {
  if (position.offset < position.live) {
    replaying += 1;
    terminal.write(bytes, () => {
      replaying -= 1;
    });
  } else {
    terminal.write(bytes);
  }
  position.offset += bytes.length;
}

/** @param {Uint8Array} bytes */
function sendInput(bytes) {
  if (socket?.readyState !== WebSocket.OPEN || replaying > 0) return;
  for (let at = 0; at < bytes.length; at += CHUNK_BYTES) {
    socket.send(bytes.slice(at, at + CHUNK_BYTES));
  }
}

function sendSize() {
  if (socket?.readyState !== WebSocket.OPEN) return;
  socket.send(JSON.stringify({ type: "resize", cols: terminal.cols, rows: terminal.rows }));
}

const fit = new FitAddon();
terminal.loadAddon(fit);
terminal.open(screen);
fit.fit();
terminal.focus();
new ResizeObserver(() => fit.fit()).observe(screen);

terminal.onResize(sendSize);
terminal.onBinary((text) => sendInput(Uint8Array.from(text, (byte) => byte.charCodeAt(0))));
terminal.onData((text) => {
  if (exited && text === "\r") location.reload();
  else sendInput(new TextEncoder().encode(text));
});
terminal.onTitleChange((title) => {
  document.title = title;
});
// A new link that is pasted into this tab differs only in its fragment.
addEventListener("hashchange", () => location.reload());

if (token) connect();
else status.textContent = "This link has no token. Get one with: kubectl sandyard token NAME";
