// The web terminal. Each test has a shell of its own.

import assert from "node:assert/strict";
import { test } from "node:test";
import { grant, newPage, openInFrame, screenshot } from "./browser.js";

const link = grant.links.terminal;

/** Waits for a row of the screen. */
function row(frame, text) {
  return frame.locator(".xterm-rows > div").filter({ hasText: text }).first().waitFor();
}

function notice(frame, text) {
  return frame.getByRole("status").filter({ hasText: text }).waitFor();
}

/** Keys count once the page has attached and has drawn what it missed, which ends with a prompt. */
async function enter(frame, command) {
  await row(frame, /[#$]\s*$/);
  const input = frame.getByRole("textbox");
  await input.pressSequentially(command);
  await input.press("Enter");
}

test("a reload keeps the shell and its scrollback", async (t) => {
  const page = await newPage(t);
  await page.goto(link);
  await enter(page, "kept=42; seq -f 'line %g' 60; printf '\\e[32m%s\\e[0m\\n' café");
  await row(page, /^café\s*$/);
  assert.equal(page.url(), link.split("#")[0]);
  await screenshot(page, "the terminal");

  await page.reload();
  await row(page, /^café\s*$/);
  await enter(page, "echo still $kept");
  await row(page, "still 42");
  for (let pages = 0; pages < 3; pages++) await page.keyboard.press("Shift+PageUp");
  await row(page, /^line 1\s*$/);
});

test("the terminal works in a frame on another site", async (t) => {
  const frame = await openInFrame(await newPage(t), `${link}&name=framed`);
  await enter(frame, "echo $((6 * 7)) in $PWD");
  await row(frame, "42 in /workspace");
});

test("an exit is announced below the output, and Enter starts another", async (t) => {
  const page = await newPage(t);
  await page.goto(`${link}&name=brief`);
  await enter(page, "old=yes; seq 60; echo last words; exit 3");
  await notice(page, "exited with status 3");
  await row(page, /^last words\s*$/);
  await page.waitForFunction(() => {
    const box = (selector) => document.querySelector(selector).getBoundingClientRect();
    return box(".xterm-rows").bottom <= box("#status").top;
  });
  await screenshot(page, "the terminal after an exit");

  await Promise.all([page.waitForEvent("load"), page.keyboard.press("Enter")]);
  await enter(page, "echo ${old:-a new} shell");
  await row(page, "a new shell");
});

test("a bad link to the terminal says so", async (t) => {
  const page = await newPage(t);
  await page.goto(link.slice(0, -4));
  await notice(page, "expired or is not valid");
});
