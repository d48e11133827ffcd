import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import globals from "globals";

// The tests run in Node, and hand functions to the browser.
export default defineConfig(js.configs.recommended, {
  languageOptions: { globals: { ...globals.node, ...globals.browser } },
});
