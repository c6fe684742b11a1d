// The one list: the live wire, or the answer to a search, which stays live too.

import { request } from "../api.js";
import { byId, clock, h, number, patch, setText } from "../dom.js";

const PAGE = 50;
const MAX_PAGES = 10;
const TYPING_MS = 200;

let account;
let pages = 1;
let asked = 0;

export const isUnderEmbargo = (item) => item.embargoed != null && new Date(item.embargoed) > new Date();
export const isFlash = (item) => item.priority === "gold" && item.status === "usable";
export const addressOf = (id) => `#${encodeURIComponent(id)}`;

/** What changes how a story may be used. */
export function tags(item) {
  const labels = [
    isFlash(item) && ["flash", "Flash"],
    item.priority === "silver" && item.status === "usable" && ["urgent", "Urgent"],
    item.status === "withheld" && ["withheld", "Held"],
    item.status === "canceled" && ["canceled", "Killed"],
    isUnderEmbargo(item) && ["embargo", "Embargo"],
    item.expires != null && new Date(item.expires) < new Date() && ["", "Expired"],
    item.status === "usable" && item.version > 1 && ["version", `Version ${item.version}`],
  ];
  return labels.filter(Boolean).map(([tone, label]) => h(`span.tag.${tone}`, {}, label));
}

/** Each part keeps its own direction. */
export const parts = (texts) => texts.filter(Boolean).flatMap((text) => [" · ", h("bdi", {}, text)]);

const marked = (pieces) => pieces.map(({ text, match }) => (match ? h("mark", {}, text) : text));

function row(item) {
  const tone = item.status === "usable" ? (isFlash(item) ? "flash" : "") : "withdrawn";
  const href = addressOf(item.id);
  return h("li", { "data-key": item.id },
    h(`a.${tone}`, { href, "aria-current": href === location.hash && "true" },
      h("p.note", {}, tags(item), clock(item.published), parts([item.source, item.topics.slice(0, 3).join(", ")])),
      h("h3", { dir: "auto" }, item.title.length ? marked(item.title) : item.id),
      item.excerpt.length > 0 && h("p.excerpt", { dir: "auto" }, marked(item.excerpt))));
}

async function fetchPage(page) {
  const values = { q: byId("query").value, sort: byId("sort").value, limit: PAGE, page };
  // The days are those of this browser.
  const midnight = (id, days) => {
    const date = new Date(`${byId(id).value}T00:00`);
    date.setDate(date.getDate() + days);
    if (date.getFullYear() <= 9999) values[id] = date.toISOString();
  };
  midnight("from", 0);
  midnight("until", 1);
  if (account.embargoed) values.embargoed = true;
  if (account.editor) values.withdrawn = true;
  return (await request(`api/search?${new URLSearchParams(values)}`, {})).json();
}

export async function refreshList() {
  const mine = ++asked;
  try {
    const answers = await Promise.all(Array.from({ length: pages }, (_, index) => fetchPage(index + 1)));
    if (mine !== asked) return;
    const { total, next, gaps = [] } = answers.at(-1);
    const items = new Map(answers.flatMap(({ items }) => items).map((item) => [item.id, item]));
    const focused = document.activeElement;
    patch(byId("stories"), [...items.values()].map(row));
    // A row that moves loses the focus.
    if (focused !== document.activeElement && focused.isConnected) focused.focus({ preventScroll: true });
    const missed = gaps.length ? ` · The archive has missed news, last noticed on ${new Date(gaps[0].noticed).toLocaleString()}` : "";
    setText("count", `${number(total)} ${total === 1 ? "story" : "stories"}${missed}`);
    setText("query-error", "");
    byId("more").hidden = next == null || pages === MAX_PAGES;
  } catch (error) {
    if (mine === asked && error.status) setText("query-error", error.message);
  }
}

/** Moves the focus down or up the list. */
export function step(by) {
  const links = [...byId("stories").querySelectorAll("a")];
  const focused = links.indexOf(document.activeElement);
  const at = focused >= 0 || document.activeElement === byId("query") ? focused : links.findIndex((link) => link.ariaCurrent);
  (links[at + by] ?? (by < 0 ? byId("query") : null))?.focus();
}

export function startList(who) {
  account = who;
  let timer;
  const search = (delay) => {
    clearTimeout(timer);
    pages = 1;
    byId("stories").scrollTop = 0;
    timer = setTimeout(refreshList, delay);
  };
  byId("search").oninput = () => search(TYPING_MS);
  byId("search").onsubmit = (event) => event.preventDefault();
  byId("more").onclick = () => {
    pages += 1;
    refreshList();
  };
  window.addEventListener("hashchange", refreshList);
  refreshList();
}
