// Writes, corrects, holds, releases and kills. Each change names the version that it was made from.

import { request, sleep } from "../api.js";
import { byId, h, setText } from "../dom.js";
import { differences } from "./differences.js";
import { addressOf, isUnderEmbargo } from "./list.js";
import { fetchStory } from "./story.js";

const form = byId("editor");
const NINJS = "ninjs+json";

/** The story's id, and for a correction the `version` and the `item` that it began from. */
let draft = null;

export const isEditing = () => draft != null;
export const showPane = (pane) => (document.body.dataset.pane = pane);

function say(tone, text) {
  byId("outcome").className = tone;
  setText("outcome", text);
}

/** Returns the ack. With a version, the item is a correction that is refused unless that is still the latest. */
async function post(item, version) {
  const query = version ? `?correct&if-version=${version}` : "";
  const headers = { "Content-Type": "application/json" };
  return (await (await request(`api/news${query}`, { method: "POST", headers, body: JSON.stringify(item) })).json()).acks[0];
}

/** What the wire set and the gateway added is not sent back, and nor is an expiry that has passed. */
function asItem({ version, verified, stored, display, ...item }) {
  return new Date(item.expires) > new Date() ? item : { ...item, expires: null };
}

const toLocal = (time) => new Date(new Date(time) - new Date(time).getTimezoneOffset() * 60_000).toISOString().slice(0, 16);

function valuesOf(item) {
  return {
    headline: item.headline,
    body: item.display.content,
    topics: item.topics.join(", "),
    priority: item.priority,
    markup: item.display.is_markup ? "html" : "",
    embargo: isUnderEmbargo(item) ? toLocal(item.embargoed) : "",
    summary: item.summary ?? "",
    note: item.note ?? "",
  };
}

const typed = () => Object.fromEntries(new FormData(form));
const fill = (values) => Object.entries(values).forEach(([name, value]) => (form.elements[name].value = value));

/** Only the fields that were changed take the form's values, which cannot spell everything. */
function edited(item) {
  const values = typed();
  const has = (name) => values[name] !== draft.opened[name];
  const result = item ? asItem(item) : { id: draft.id };
  for (const name of ["headline", "priority", "summary", "note"]) {
    if (!item || has(name)) result[name] = values[name];
  }
  // A ninjs document repeats the headline and the rest, which would then be the old ones.
  if (!item || has("body") || has("markup") || item.content_type.endsWith(NINJS)) {
    result.body = !item || has("body") ? values.body : item.display.content;
    const isMarkup = !item || has("markup") ? values.markup : item.display.is_markup;
    if (!item || has("markup") || item.content_type.endsWith(NINJS)) result.content_type = isMarkup ? "text/html" : "text/plain";
  }
  if (!item || has("topics")) result.topics = values.topics.split(",").map((topic) => topic.trim()).filter(Boolean);
  if (has("embargo")) result.embargoed = values.embargo ? new Date(values.embargo).toISOString() : "none";
  return result;
}

function show(fresh) {
  draft = fresh;
  form.hidden = !draft;
  byId("story").hidden = Boolean(draft);
  byId("editor-error").replaceChildren();
  if (!draft) return sessionStorage.removeItem("draft");
  say("", "");
  setText("editor-title", draft.version ? `Correct version ${draft.version}` : "A new story");
  setText("publish", draft.version ? "Publish the correction" : "Publish");
  showPane("story");
  form.elements.headline.focus();
}

/** A draft survives a reload and a new login. */
function save() {
  try {
    sessionStorage.setItem("draft", JSON.stringify({ ...draft, values: typed() }));
  } catch {
    say("bad", "This draft is too large to survive a reload.");
  }
}

export function resumeDraft() {
  const saved = JSON.parse(sessionStorage.getItem("draft"));
  if (!saved) return;
  fill(saved.values);
  show(saved);
}

/** With no story, a new one. Its id is made now, so that a second try makes no second story. */
export function write(story) {
  if (draft) return show(draft);
  form.reset();
  if (story?.text) fill(valuesOf(story.text));
  const id = story?.id ?? `urn:uuid:${crypto.randomUUID()}`;
  show({ id, version: story?.latest.version, item: story?.text, opened: typed() });
}

/** The story as it is now, if that is no longer the version that a change was made from. */
async function changedSince(id, version) {
  const deadline = Date.now() + 1000;
  for (;;) {
    const story = await fetchStory(id).catch(() => null);
    if (story?.latest.version > version) return story;
    if (Date.now() > deadline) return null;
    await sleep(200);
  }
}

function showConflict({ latest, text }) {
  const what = { usable: "corrected", withheld: "held", canceled: "killed" }[latest.status];
  const next = {
    usable: "Your draft is kept. Publish again to put the fields that you changed over theirs.",
    withheld: "Your draft is kept. Publishing it again releases the story.",
    canceled: "Your draft is kept. Publishing it again makes a new story.",
  }[latest.status];
  const theirs = latest.status === "usable" && draft.item ? differences(draft.item, latest) : [];
  if (latest.status === "canceled") {
    const values = typed();
    form.reset();
    show({ id: `urn:uuid:${crypto.randomUUID()}`, opened: typed() });
    fill(values);
  } else {
    const [item, values] = [text ?? draft.item, typed()];
    const mine = Object.entries(values).filter(([name, value]) => value !== draft.opened[name]);
    if (item) fill(valuesOf(item));
    show({ id: draft.id, version: latest.version, item, opened: typed() });
    fill(Object.fromEntries(mine));
  }
  byId("editor-error").replaceChildren(h("p", {}, `Someone else has ${what} this story meanwhile, in version ${latest.version}. ${next}`), ...theirs);
  save();
}

const notTaken = (error) => (error.status ? error.message : "the gateway does not answer");

form.oninput = save;
form.onkeydown = (event) => {
  if (event.key !== "Enter") return;
  // Enter in the headline must not publish half a story.
  if (event.target.matches("input, select")) event.preventDefault();
  if ((event.ctrlKey || event.metaKey) && !byId("publish").disabled) form.requestSubmit();
};
form.onsubmit = async (event) => {
  event.preventDefault();
  const { embargo } = typed();
  if (embargo && embargo !== draft.opened.embargo && !(new Date(embargo) > new Date())) {
    return setText("editor-error", "Not published: that embargo is already over. Mend its date, or clear it.");
  }
  byId("publish").disabled = true;
  try {
    const { id, version, duplicate } = await post(edited(draft.item), draft.version);
    show(null);
    say("good", duplicate ? `The wire already has that, as version ${version}.` : `Published as version ${version}.`);
    location.hash = addressOf(id);
    byId("story").focus();
  } catch (error) {
    const story = error.status === 422 && draft.version && (await changedSince(draft.id, draft.version));
    if (story) showConflict(story);
    else setText("editor-error", `Not published: ${notTaken(error)}. Your draft is kept.`);
  } finally {
    byId("publish").disabled = false;
  }
};
byId("discard").onclick = async () => {
  const isChanged = JSON.stringify(typed()) !== JSON.stringify(draft.opened);
  if (isChanged && !(await ask("Discard", "this draft", typed().headline, "What you have typed is lost."))) return;
  show(null);
  say("", "");
};

async function change({ id, latest }, item, version, done) {
  try {
    await post(item, version);
    say("good", done);
  } catch (error) {
    const story = error.status === 422 && (await changedSince(id, latest.version));
    say("bad", story ? "Someone else has changed this story meanwhile. Look at it, and try again." : `That was not done: ${notTaken(error)}.`);
  }
}

function ask(verb, what, headline, consequence, takesReason = false) {
  setText("confirm-title", `${verb} ${what}?`);
  setText("confirm-story", headline);
  setText("confirm-text", consequence);
  setText("confirm-yes", verb);
  byId("reason").value = "";
  byId("reason").parentElement.hidden = !takesReason;
  byId("confirm").returnValue = "";
  byId("confirm").showModal();
  return new Promise((resolve) => {
    byId("confirm").onclose = () => {
      setText("confirm-story", "");
      resolve(byId("confirm").returnValue === "yes");
    };
  });
}

/** A release from a hold keeps the embargo. */
export async function release(story) {
  const isHeld = story.latest.status === "withheld";
  if (!isHeld && !(await ask("Release", "this story", story.text.headline, "Every customer gets it now, before its embargo ends."))) return;
  change(story, { ...asItem(story.text), ...(isHeld ? {} : { embargoed: "none" }) }, story.latest.version, "Released.");
}

/** It holds or kills whatever version is the latest by then: a withdrawal must not lose a race. */
export async function withdraw(story, status) {
  const [verb, consequence, done] = status === "canceled"
    ? ["Kill", "Every customer is told to remove it, and its text is erased. That cannot be undone.", "Killed."]
    : ["Hold", "Customers are told not to use it until you release it.", "Held."];
  if (!(await ask(verb, "this story", story.text?.headline ?? story.id, consequence, true))) return;
  change(story, { id: story.id, status, headline: byId("reason").value, force: true }, null, done);
}

byId("reason").onkeydown = (event) => {
  if (event.key !== "Enter") return;
  event.preventDefault();
  byId("confirm-yes").focus();
};
