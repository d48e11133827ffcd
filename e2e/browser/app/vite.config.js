import { appendFileSync } from "node:fs";

function record({ url, headers }) {
  appendFileSync("/workspace/requests.log", `${JSON.stringify({ url, headers })}\n`);
}

/** Tells the test what reached the app. Nothing here makes allowances for the proxy in front. */
const recorder = {
  name: "recorder",
  configureServer({ httpServer }) {
    httpServer.prependListener("request", record).prependListener("upgrade", record);
  },
};

export default { plugins: [recorder] };
