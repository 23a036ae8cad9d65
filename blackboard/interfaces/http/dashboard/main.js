// One moment for the whole page: the present, or wherever the scrubber stands.

import { call, follow, setToken } from "./api.js";
import { el } from "./dom.js";
import * as panels from "./panels.js";

const RECENT = 600;
const PAUSE_MS = 400;
const $ = (selector) => document.querySelector(selector);
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const asked = { search: "", sql: "" };
const due = new Set();
let [head, past, drawing] = [1, null, false];

function report(error) {
  $("#sign-in").hidden = error?.status !== 401;
  $("main").hidden = error?.status === 401;
  $("#trouble").hidden = !error || error.status === 401;
  $("#trouble").textContent = error?.status ? error.message : "The server cannot be reached. Trying again…";
}

function go(position) {
  past = position === null ? null : Math.max(1, Math.min(head, position));
  redraw(...Object.keys(panels));
}

async function act(verb, parameters) {
  document.activeElement.blur();
  await call(verb, parameters).then(() => (report(null), go(null)), report);
}

/** Requests made while one drawing is under way are met together by the next. */
async function redraw(...names) {
  names.forEach((name) => due.add(name));
  if (drawing) return;
  drawing = true;
  while (due.size) {
    const chosen = [...due];
    due.clear();
    await draw(chosen).catch(report);
    if (past === null && due.size) await pause(PAUSE_MS);
  }
  drawing = false;
}

async function draw(names) {
  $("#scrubber").max = head = await call("head");
  const at = past;
  const position = ($("#scrubber").value = at ?? head);
  const read = (verb, parameters) => call(verb, parameters, at);
  const window = { types: [">"], after: Math.max(0, position - RECENT), limit: RECENT };
  const recent = read("events", window).then((page) => page.items);
  const board = { read, recent, live: at === null, asked, act, go };
  await Promise.all(names.map(async (name) => {
    const drawn = await panels[name](board).catch((error) => el("p.bad", null, error.message));
    const body = $(`#${name} > div`);
    const typing = body.contains(document.activeElement) && document.activeElement.matches("input");
    if (!typing) body.replaceChildren(...[drawn].flat().filter(Boolean));
  }));
  const time = new Date((await recent).at(-1).recorded_at).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });
  $("#moment").value = `${position.toLocaleString()} of ${head.toLocaleString()} · ${time}`;
  $("#live").setAttribute("aria-pressed", at === null);
}

async function listen() {
  const following = Object.keys(panels).filter((name) => !(name in asked));
  for (;;) {
    try {
      head = await call("head");
      report(null);
      redraw(...following);
      await follow(head, () => past === null && redraw(...following));
    } catch (error) {
      report(error);
      if (error.status === 401) return;
    }
    await pause(1000);
  }
}

function switchTheme() {
  const now = document.documentElement.dataset.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  localStorage.theme = document.documentElement.dataset.theme = now === "dark" ? "light" : "dark";
}

for (const name of Object.keys(asked)) {
  $(`#${name} form`).onsubmit = (event) => {
    event.preventDefault();
    asked[name] = event.target[0].value.trim();
    redraw(name);
  };
}
$("#sign-in").onsubmit = (event) => {
  event.preventDefault();
  setToken($("#token").value);
  listen();
};
$("#scrubber").oninput = (event) => go(event.target.valueAsNumber);
$("#live").onclick = () => go(null);
$("#theme").onclick = switchTheme;

const KEYS = {
  "[": () => go((past ?? head) - 1),
  "]": () => go((past ?? head) + 1),
  "/": () => $("#search input").focus(),
  l: () => go(null),
  t: switchTheme,
};
document.onkeydown = (event) => {
  const modified = event.ctrlKey || event.metaKey;
  if (event.target.matches("textarea, input:not([type=range])")) {
    if (event.key === "Enter" && modified) event.target.form?.requestSubmit();
  } else if (KEYS[event.key] && !modified) {
    event.preventDefault();
    KEYS[event.key]();
  }
};
if (localStorage.theme) document.documentElement.dataset.theme = localStorage.theme;
listen();
