// The live wire: one row for each story. A correction replaces it, and a withdrawal strikes it out.

import { events, sleep } from "./api.js";
import { byId, clock, h, patch, setText } from "./dom.js";

const STORIES = 60;
const DRAW_MS = 200;
const TYPING_MS = 300;
const RETRY_MS = 1000;
const TEXT_CHARS = 300;
/** Notices of these kinds say nothing that a reader must know. */
const ROUTINE = new Set(["skipped", "changed", "reconnected"]);

/** By id, oldest first. */
const stories = new Map();
let stale = false;
let reading = null;

export function startWire(minTrust) {
  let typing;
  byId("trust").value = minTrust;
  byId("filter").onsubmit = (event) => event.preventDefault();
  byId("filter").oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(read, TYPING_MS);
  };
  byId("hold").onclick = () => (byId("hold").ariaPressed = String(!isHeld()));
  setInterval(draw, DRAW_MS);
  read();
}

const isHeld = () => byId("hold").ariaPressed === "true";

async function read() {
  reading?.abort();
  reading = new AbortController();
  const { signal } = reading;
  const topics = byId("topics").value.split(",").map((topic) => ["topic", topic.trim()]);
  const query = new URLSearchParams([...topics, ["min-trust", byId("trust").value || 0], ["last", STORIES], ["name", "dashboard"]]);
  let lastId = null;
  while (!signal.aborted) {
    let note = "The wire is interrupted. It will resume where it stopped.";
    try {
      for await (const { event, data, id } of events(`api/news?${query}`, lastId, signal)) {
        // The old stories stay until the new stream opens, which takes a majority.
        if (lastId === null) {
          stories.clear();
          stale = true;
        }
        lastId = id;
        hear(event, JSON.parse(data));
      }
    } catch (error) {
      if (error.status) note = error.message;
    }
    if (!signal.aborted) setText("wire-note", note);
    await sleep(RETRY_MS);
  }
}

function hear(event, value) {
  if (event) {
    if (value.kind === "changed" && stories.get(value.id)?.version < value.version) {
      stories.delete(value.id);
      stale = true;
    }
    setText("wire-note", ROUTINE.has(value.kind) ? "" : (value.text ?? ""));
    return;
  }
  const earlier = stories.get(value.id);
  // Withdrawals pass every filter, but one means nothing here without its story.
  if (value.status !== "usable" && !earlier && (byId("topics").value.trim() || !value.headline)) return;
  // A withdrawal need carry no text, so the row keeps the story's own.
  const story = value.status !== "usable" && earlier ? { ...earlier, status: value.status } : summary(value);
  stories.set(value.id, story);
  if (stories.size > STORIES) stories.delete(stories.keys().next().value);
  stale = true;
}

const clip = (text) => (text.length > TEXT_CHARS ? `${text.slice(0, TEXT_CHARS)}…` : text);

function summary({ headline, body, content_type, link, ...rest }) {
  return {
    ...rest,
    headline: clip(headline),
    body: content_type === "text/plain" ? clip(body) : "",
    link: /^https?:\/\//i.test(link) ? link : null,
  };
}

function draw() {
  if (!stale || isHeld()) return;
  stale = false;
  patch(byId("wire"), [...stories.values()].reverse().map(row));
}

function row({ id, version, status, headline, body, link, topics, priority, source, verified, published, embargoed }) {
  const withdrawn = status !== "usable";
  const title = link && !withdrawn ? h("a", { href: link, rel: "noopener noreferrer", target: "_blank" }, headline || id) : headline || id;
  const tag = (tone, text) => h(`span.tag.${tone}`, {}, text);
  return h(`li.${withdrawn ? "withdrawn" : ""}`, { "data-key": id },
    clock(published ?? Date.now()),
    h("div", {},
      h("h3", { dir: "auto" }, withdrawn ? h("s", {}, title) : title),
      body !== "" && !withdrawn && h("p.body", { dir: "auto" }, body),
      h("p.note", {},
        withdrawn && tag("silence", status),
        !withdrawn && version > 1 && tag("roam", `version ${version}`),
        new Date(embargoed) > new Date() && tag("silence", `embargoed until ${new Date(embargoed).toLocaleString()}`),
        priority !== "basic" && tag(priority, priority),
        verified && tag("return", "verified"),
        h("bdi", {}, clip([source, ...topics.slice(0, 4)].filter(Boolean).join(" · "))))));
}
