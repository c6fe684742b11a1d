// One story: its text, its versions, who was sent which, and an editor's buttons.

import { request } from "../api.js";
import { byId, clock, h, patch } from "../dom.js";
import { differences } from "./differences.js";
import { isEditing, release, showPane, withdraw, write } from "./editor.js";
import { isFlash, isUnderEmbargo, parts, tags } from "./list.js";

const MAX_DELIVERIES = 500;

let account;
let mayWrite;
let story = null;
/** What is drawn, so that the same is not drawn again under the reader's hands. */
let drawn = null;
let asked = 0;

export function openedId() {
  try {
    return decodeURIComponent(location.hash.slice(1));
  } catch {
    return "";
  }
}

async function get(id, rest) {
  const embargoed = account.embargoed ? "&embargoed" : "";
  return (await request(`api/stories/${encodeURIComponent(id)}${rest}?display${embargoed}`, {})).json();
}

/** With `latest`, and with `text`: the latest version that has any. */
export async function fetchStory(id) {
  const { versions, hidden } = await get(id, "");
  const [latest, text] = [versions.at(-1), versions.findLast(({ status }) => status === "usable")];
  // The wire gives no one the text that a hold has overtaken, so the archive may lack the last.
  const isTextLatest = text != null && versions.length - versions.indexOf(text) > latest.version - text.version;
  return { id, versions, latest, text, hidden, isTextLatest };
}

function body({ display }) {
  if (display.html == null) return h("div.text.plain", { dir: "auto" }, display.text);
  const node = h("div.text", { dir: "auto" });
  // The gateway has sanitised it, and the page's policy would run and load nothing even so.
  node.innerHTML = display.html;
  return node;
}

/** Nothing is loaded until it is clicked. */
function links({ link, attachments = [] }) {
  const all = [...(link ? [{ url: link }] : []), ...attachments].filter(({ url }) => /^https?:\/\//i.test(url));
  const item = ({ url, caption }) => h("li", {}, h("a", { href: url, target: "_blank", rel: "noopener noreferrer", dir: "auto" }, caption || url));
  return all.length > 0 && h("ul.note", {}, all.map(item));
}

function actions({ latest, text, hidden, isTextLatest }) {
  const button = (id, label, act, tone = "") => Object.assign(h(`button.${tone}`, { id, type: "button" }, label), { onclick: () => act(story) });
  const isHeld = latest.status === "withheld";
  return mayWrite && latest.status !== "canceled" && h("div.actions", {},
    !hidden && button("correct", isHeld ? "Correct and release" : "Correct or embargo", write, "primary"),
    !hidden && isTextLatest && (isHeld || isUnderEmbargo(latest)) && button("release", isHeld ? "Release" : "Release now", release),
    (hidden || !isHeld) && button("hold", "Hold", (story) => withdraw(story, "withheld")),
    button("kill", "Kill", (story) => withdraw(story, "canceled"), "kill"));
}

function versionRow(version, index, versions) {
  const before = versions.slice(0, index).findLast(({ status }) => status === "usable");
  const what = { usable: before ? "changed" : "published", withheld: "held", canceled: "killed" }[version.status];
  const node = h("details", {}, h("summary", {}, `Version ${version.version} ${what} `, clock(version.stored)));
  node.ontoggle = () => {
    if (node.children.length > 1) return;
    if (version.status === "usable" && before) node.append(...differences(before, version));
    else node.append(h("p.differences", { dir: "auto" }, `${version.headline}\n\n${version.display.text}`.trim() || "No reason was given."));
  };
  node.open = before != null && index === versions.length - 1;
  return node;
}

function article(story) {
  const { id, latest, text = latest, versions } = story;
  const banner = (tone, label, words) => h(`p.banner.${tone}`, {}, h("b", {}, label), " ", h("bdi", {}, words));
  const state = story.hidden && latest.status !== "canceled"
    ? "Out of date: its latest version is not for your account."
    : { withheld: "Held: do not use.", canceled: "Killed: remove every copy." }[latest.status];
  const hasText = text.status === "usable";
  return [
    h("p.note", {}, tags(latest), clock(text.published), parts([text.verified ? `${text.source} ✓` : text.source, text.authors?.join(", "), text.place, text.topics.join(", ")])),
    h(`h2.${isFlash(latest) ? "flash" : ""}`, { dir: "auto" }, hasText ? text.headline : id),
    state && banner(latest.status, state, latest.headline),
    isUnderEmbargo(text) && banner("embargo", "Under embargo", `until ${new Date(text.embargoed).toLocaleString()}`),
    mayWrite && hasText && !story.hidden && !story.isTextLatest && banner("withheld", "The archive lacks a later version.", `This is version ${text.version}: check it before you release it.`),
    text.note && banner("", "Note to editors:", text.note),
    actions(story),
    hasText && text.summary && h("p.summary", { dir: "auto" }, text.summary),
    hasText && body(text),
    hasText && links(text),
    h("section", { id: "versions" }, h("h3", {}, "Versions"), versions.map(versionRow).reverse()),
    account.editor && h("section", { id: "deliveries" }),
    h("p.note", {}, h("bdi", {}, id)),
  ];
}

/** The latest version that each account was sent. Those that lack the story's latest come first. */
function deliveryTable(deliveries, latest) {
  const byAccount = Map.groupBy(deliveries, ({ account }) => account);
  const rows = [...byAccount].map(([account, all]) => ({ account, all, last: all.toSorted((a, b) => a.version - b.version).at(-1) }));
  rows.sort((a, b) => a.last.version - b.last.version || a.account.localeCompare(b.account));
  const name = ({ version, status }) => `${version}${{ usable: "", withheld: " (hold)", canceled: " (kill)" }[status]}`;
  const row = ({ account, all, last }) => h("tr", {},
    h("td", {}, account),
    h("td", {}, all.map(name).join(", "), " ", last.version < latest.version && h("span.tag.bad", {}, "Not the latest")),
    h("td", {}, clock(last.sent)),
    h("td", {}, last.route));
  return [
    h("h3", {}, "Sent by this gateway"),
    rows.length === 0
      ? h("p.note", {}, "To no account yet.")
      : h("table", {}, h("tr", {}, ["Account", "Versions", "Last sent", "By"].map((title) => h("th", {}, title))), rows.slice(0, MAX_DELIVERIES).map(row)),
    rows.length > MAX_DELIVERIES && h("p.note", {}, `And ${rows.length - MAX_DELIVERIES} more accounts.`),
  ];
}

function draw(key, children) {
  if (key === drawn) return;
  drawn = key;
  const hadFocus = byId("story").contains(document.activeElement);
  byId("story").replaceChildren(...children().filter(Boolean));
  if (hadFocus) byId("story").focus({ preventScroll: true });
}

function hint() {
  const keys = [["/", "search"], ["j k", "down and up"], ...(mayWrite ? [["n", "write"], ["e", "correct"]] : [])];
  return [h("p.hint", {}, "Choose a story.", h("br", {}), keys.flatMap(([key, what]) => [h("kbd", {}, key), ` ${what} \u2003`]))];
}

export async function refreshStory() {
  const [id, mine] = [openedId(), ++asked];
  if (!id) return draw("", hint);
  try {
    const fetched = await fetchStory(id);
    if (mine !== asked) return;
    story = fetched;
    draw(JSON.stringify([fetched.versions, isUnderEmbargo(fetched.latest)]), () => article(fetched));
    if (!account.editor) return;
    const { deliveries } = await get(id, "/deliveries");
    if (mine === asked) patch(byId("deliveries"), deliveryTable(deliveries, fetched.latest));
  } catch (error) {
    if (mine !== asked || (error.status !== 404 && story?.id === id)) return;
    const words = error.status === 404 ? "The archive does not have this story yet, or it is not for your account." : error.message;
    draw(words, () => [h("p.hint", {}, words)]);
  }
}

export function startStory(who, may) {
  [account, mayWrite] = [who, may];
  const open = () => {
    showPane(isEditing() || openedId() ? "story" : "list");
    refreshStory();
  };
  window.addEventListener("hashchange", open);
  byId("stories").addEventListener("click", () => {
    showPane("story");
    byId("outcome").className = "";
    byId("outcome").textContent = isEditing() ? "Publish or discard your draft to see that story." : "";
    byId("reader").scrollTop = 0;
  });
  byId("back").onclick = () => showPane("list");
  open();
}
