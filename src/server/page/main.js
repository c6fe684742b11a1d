// Polls the state, logs in, and presses the demo's buttons.

import { logIn, request, showConnection, sleep, token } from "./api.js";
import { byId, patch, setText } from "./dom.js";
import { system, timeline, totals } from "./system.js";
import { startWire } from "./wire.js";

const POLL_MS = 500;
const TIMEOUT_MS = 10_000;

let heardAt = null;
let pressFailure = { text: "", until: 0 };

function show(view) {
  document.title = `revenge · ${view.title}`;
  setText("title", view.title);
  byId("desk").hidden = !view.desk;
  patch(byId("totals"), view.demo ? totals(view.demo) : []);
  patch(byId("system"), system(view));
  patch(byId("timeline"), timeline(view.sites));
  document.querySelector("main").hidden = false;
  // The demo's ticks have a trust of 0, and would drown its stories.
  if (!heardAt) startWire(view.demo ? 1 : 0);
  heardAt = new Date();
  showConnection("live", "Live", Date.now() < pressFailure.until ? pressFailure.text : view.troubles.join("; "));
}

function showLoss(error) {
  const cause = error.status ? `The server says: ${error.message}.` : "The server does not answer.";
  const age = heardAt ? ` What you see is from ${heardAt.toLocaleTimeString("en-GB")}.` : "";
  showConnection("lost", "Connection lost", `${cause}${age} Trying again…`);
}

byId("system").addEventListener("click", async ({ target }) => {
  const button = target.closest("[data-press]");
  if (!button) return;
  try {
    await request(`api/demo/${button.dataset.press}`, { method: "POST" });
  } catch (error) {
    pressFailure = { text: `That did not work: ${error.message}.`, until: Date.now() + TIMEOUT_MS };
  }
});

for (;;) {
  try {
    const response = await request("api/dashboard", { signal: AbortSignal.timeout(TIMEOUT_MS) });
    show(await response.json());
  } catch (error) {
    if (error.status === 401) {
      await logIn();
      continue;
    }
    if (error.status === 403 && token.get()) location.replace("desk");
    showLoss(error);
  }
  await sleep(POLL_MS);
}
