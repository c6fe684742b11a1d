// Requests to our server. The token goes in a header, which no other site can make a browser send.

import { byId, setText } from "./dom.js";

/** Two heartbeats and a half. */
const SILENCE_MS = 38_000;

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export const token = {
  get: () => sessionStorage.getItem("token"),
  set: (value) => sessionStorage.setItem("token", value),
};

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export async function request(path, { headers = {}, ...options }) {
  if (token.get()) headers.Authorization = `Bearer ${token.get()}`;
  const response = await fetch(path, { headers, ...options });
  if (!response.ok) {
    const { error, refused } = await response.json();
    throw new Refusal(response.status, refused?.[0] ?? error);
  }
  return response;
}

/** Yields `{event, data, id}`. EventSource cannot send the token, so this reads the stream itself. */
export async function* events(path, lastId, signal) {
  const silence = new AbortController();
  const arm = () => setTimeout(() => silence.abort(), SILENCE_MS);
  let timer = arm();
  const headers = lastId ? { "Last-Event-ID": lastId } : {};
  const response = await request(path, { headers, signal: AbortSignal.any([signal, silence.signal]) });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    clearTimeout(timer);
    timer = arm();
    const blocks = (rest + read.value).split("\n\n");
    rest = blocks.pop();
    for (const block of blocks.filter((text) => !text.startsWith(":"))) {
      const field = (line) => [line.slice(0, line.indexOf(":")), line.slice(line.indexOf(":") + 2)];
      yield Object.fromEntries(block.split("\n").map(field));
    }
  }
}

export function showConnection(state, label, alarm) {
  document.body.dataset.connection = state;
  setText("connection", label);
  setText("alarm", alarm);
  byId("alarm").hidden = !alarm;
}

export async function logIn() {
  showConnection("locked", "Locked", "");
  setText("login-error", token.get() ? "That token is wrong." : "");
  document.querySelector("main").hidden = true;
  byId("login").hidden = false;
  byId("token").select();
  await new Promise((resolve) => {
    byId("login").onsubmit = (event) => {
      event.preventDefault();
      resolve();
    };
  });
  token.set(byId("token").value.trim());
  byId("login").hidden = true;
}
