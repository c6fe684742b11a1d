// Logs in, follows the wire, and joins the list, the story and the editor.

import { events, logIn, request, showConnection, sleep, token } from "../api.js";
import { byId, setText } from "../dom.js";
import { isEditing, resumeDraft, write } from "./editor.js";
import { refreshList, startList, step } from "./list.js";
import { openedId, refreshStory, startStory } from "./story.js";

const RETRY_MS = 1000;
/** The index follows the wire by less than this. */
const INDEX_MS = 1500;
const TICK_MS = 500;
/** Deliveries and expiry come with no event. */
const QUIET_TICKS = 10;

let newsAt = 0;
let storyNewsAt = 0;

async function identify() {
  for (;;) {
    try {
      return await (await request("api/me", {})).json();
    } catch (error) {
      if (error.status === 401) {
        await logIn();
      } else {
        showLoss(error);
        await sleep(RETRY_MS);
      }
    }
  }
}

function showLoss(error) {
  const cause = error.status ? `The gateway says: ${error.message}.` : "The gateway does not answer.";
  showConnection("lost", "Connection lost", `${cause} What you see may be out of date. Trying again…`);
}

/** The stream only says when to ask again, so the list is always what a search gives. */
async function follow(account) {
  for (;;) {
    try {
      const path = account.embargoed ? "api/news?embargoed" : "api/news";
      for await (const { event, data } of events(path, null, new AbortController().signal)) {
        const told = JSON.parse(data);
        newsAt = Date.now();
        if (event === "listening" || told.id === openedId()) storyNewsAt = newsAt;
        if (event === "listening" || told.kind === "reconnected") showConnection("live", "Live", "");
        if (told.kind === "disconnected") showConnection("lost", "No wire", `The gateway has no wire: ${told.cause}.`);
      }
    } catch (error) {
      if (error.status === 401) location.reload();
      showLoss(error);
    }
    await sleep(RETRY_MS);
  }
}

function pressKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || byId("confirm").open) return;
  const isTyping = event.target.matches("input, textarea, select");
  const inList = event.target.matches("#query, #stories a");
  const press = (id) => () => byId(id)?.checkVisibility() && byId(id).click();
  const letters = { "/": () => byId("query").select(), j: () => step(1), k: () => step(-1), n: press("write"), e: press("correct") };
  const arrows = { ArrowDown: () => step(1), ArrowUp: () => step(-1) };
  const action = (inList && arrows[event.key]) || (!isTyping && !isEditing() && letters[event.key]);
  if (action) {
    event.preventDefault();
    action();
  }
}

const account = await identify();
const mayWrite = account.editor && account.publish.length > 0;
setText("title", ["desk", account.name, !mayWrite && "read-only"].filter(Boolean).join(" · "));
byId("dashboard").hidden = !account.monitor;
byId("logout").hidden = !token.get();
byId("logout").onclick = () => {
  sessionStorage.clear();
  location.reload();
};
// It would not see again what it had embargoed.
document.querySelector("[name=embargo]").parentElement.hidden = !account.embargoed;
byId("write").hidden = !mayWrite;
byId("write").onclick = () => write(null);
document.addEventListener("keydown", pressKey);
document.querySelector("main").hidden = false;
startList(account);
startStory(account, mayWrite);
if (mayWrite) resumeDraft();
follow(account);

for (let tick = 1; ; tick++) {
  await sleep(TICK_MS);
  const isDue = (since) => Date.now() - since < INDEX_MS || tick % QUIET_TICKS === 0;
  await Promise.all([isDue(newsAt) && refreshList(), isDue(storyNewsAt) && refreshStory()]);
}
