// Builds and updates the page. Text only ever becomes text nodes, so none of it can be markup.

const SVG_TAGS = new Set(["svg", "path"]);

export const byId = (id) => document.getElementById(id);

/** `h("p.note", {title: "…"}, "text", child)`. Children and attributes that are false or null are left out. */
export function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  node.classList.add(...classes.filter(Boolean));
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value != null) node.setAttribute(name, value);
  }
  node.append(...children.flat().filter((child) => child !== false && child != null));
  return node;
}

/** Gives `parent` these children, keeping the nodes that it can, and with them focus and selection. */
export function patch(parent, children) {
  const keyOf = (node) => node.dataset?.key;
  const keyed = new Map([...parent.children].filter(keyOf).map((node) => [keyOf(node), node]));
  const wanted = children.filter(Boolean);
  wanted.forEach((fresh, index) => {
    const here = parent.childNodes[index] ?? null;
    const kept = keyOf(fresh) ? keyed.get(keyOf(fresh)) : here;
    if (kept?.nodeName !== fresh.nodeName || keyOf(kept) !== keyOf(fresh)) {
      parent.insertBefore(fresh, here);
      return;
    }
    if (kept !== here) parent.insertBefore(kept, here);
    update(kept, fresh);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function update(node, fresh) {
  if (node.isEqualNode(fresh)) return;
  if (node.nodeType === Node.TEXT_NODE) {
    node.data = fresh.data;
    return;
  }
  for (const name of node.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) node.setAttribute(name, value);
  patch(node, [...fresh.childNodes]);
}

/** A live region speaks whenever it is written to, so this writes only what is new. */
export function setText(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
}

export const number = (value) => Math.round(value).toLocaleString("en");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

export function clock(time) {
  const date = new Date(time);
  const today = date.toDateString() === new Date().toDateString();
  return h("time", { title: date.toLocaleString() }, today ? date.toLocaleTimeString("en-GB") : date.toLocaleDateString("sv"));
}
