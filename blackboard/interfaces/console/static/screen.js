// Loads the screen that the address names, and keeps it current.
//
// A tab that is in view asks for the board's head twice a second, and draws again when it has moved.
// No connection stays open, so any number of tabs work, and a server that hangs is noticed.

import { completeLinks, joined, keepingMoment, parsed } from "./address.js";
import { part } from "./dom.js";
import { askForToken, showFrame, showPosition, showState } from "./frame.js";
import { morph } from "./morph.js";
import { explained, post, Refusal, token } from "./server.js";
import { localiseTimes } from "./times.js";

const PULSE_MS = 500;
const SILENCE_MS = 4000;
const LOAD_MS = 60_000;
/** If an update hangs for this long, the page stops saying "Live". */
const UPDATE_MS = 10_000;
/** Leases lapse with no event, so even a quiet board is drawn this often. */
const QUIET_MS = 3000;
/** After drawing, the page waits this many times as long as that took, to spare a busy server. */
const REST = 3;
const REFUSED = "That token is wrong, or has been revoked. A token from `blackboard ui` ends with that command: open its new link.";

/** @type {{ hash: string, drawn: import("./frame.js").Drawn, at: number, took: number } | null} */
let shown = null;
/** @type {AbortController | null} */
let loading = null;
/** @type {{ pulse: string | null, screen: string | null }} */
const troubles = { pulse: null, screen: null };
/** @type {string | null} */
let refusedToken = null;
/** A query that was typed but not run when the token was refused. */
let unsent = "";

export const moment = () => shown?.drawn.moment ?? null;

/**
 * Draws the screen, in place of any drawing that is under way.
 * @param {{ gently?: boolean }} how Whether rows that the reader is using may be held.
 * @returns {Promise<boolean>} Whether it was drawn.
 */
export async function draw({ gently = false } = {}) {
  loading?.abort();
  if (!token.get()) return signOut(""), false;
  const [mine, hash, began, secret] = [new AbortController(), location.hash, performance.now(), token.get()];
  loading = mine;
  if (hash !== shown?.hash || !gently) part("#screen").ariaBusy = "true";
  const patience = gently && hash === shown?.hash ? UPDATE_MS + shown.took * REST : LOAD_MS;
  try {
    const response = await post("/console/screen", hash.slice(1) || "/", AbortSignal.any([mine.signal, AbortSignal.timeout(patience)]));
    const drawn = await response.json();
    if (mine.signal.aborted || hash !== location.hash) return false;
    if (redirected(drawn.screens)) return false;
    showFrame(drawn);
    put(drawn.html, hash, gently && drawn.erased === shown?.drawn.erased);
    shown = { hash, drawn, at: performance.now(), took: performance.now() - began };
    troubles.pulse = refusedToken = null;
    report("screen", null, secret);
    return true;
  } catch (error) {
    if (!mine.signal.aborted) report("screen", error, secret);
    return false;
  } finally {
    if (loading === mine) loading = null;
  }
}

/**
 * A token that may not see the overview starts at its own first screen.
 * @param {string[]} screens
 */
function redirected(screens) {
  if (parsed().path !== "/" || screens.includes("/")) return false;
  location.replace(keepingMoment(joined(screens[0], new URLSearchParams())));
  return true;
}

/**
 * @param {string} html
 * @param {string} hash
 * @param {boolean} gently
 */
function put(html, hash, gently) {
  const screen = part("#screen");
  const { content } = Object.assign(document.createElement("template"), { innerHTML: html });
  completeLinks(content);
  localiseTimes(content);
  let held = false;
  if (hash === shown?.hash) held = morph(screen, content, gently);
  else replace(screen, content, shown && parsed(shown.hash).path);
  part("#held").hidden = !held;
  screen.ariaBusy = "false";
  document.title = `${screen.querySelector("h1")?.textContent} · Blackboard`;
}

/**
 * Shows another address. The focus stays in a filter that has been applied, or goes to the heading.
 * @param {HTMLElement} screen
 * @param {DocumentFragment} content
 * @param {string | null} pathBefore
 */
function replace(screen, content, pathBefore) {
  const focus = document.activeElement;
  const isSameScreen = pathBefore === parsed().path;
  const isLost = screen.contains(focus);
  screen.replaceChildren(content);
  centreGraph(screen);
  const editor = screen.querySelector("textarea");
  if (editor && unsent) editor.value = unsent;
  unsent = "";
  if (isSameScreen && !isLost && !history.state) return;
  const name = isSameScreen && focus?.getAttribute("name");
  const next = (name && screen.querySelector(`[name="${CSS.escape(name)}"]`)) || screen.querySelector("h1");
  if (!name) scrollTo(0, history.state?.scrolled ?? 0);
  if (pathBefore && next instanceof HTMLElement) next.focus({ preventScroll: true });
}

/**
 * A graph about one box opens with that box in view.
 * @param {HTMLElement} screen
 */
function centreGraph(screen) {
  const box = screen.querySelector(".graph [aria-current] rect");
  const graph = box?.closest(".graph");
  if (!(box instanceof SVGRectElement && graph)) return;
  const { x, y, width, height } = box.getBBox();
  graph.scrollTo(x + (width - graph.clientWidth) / 2, y + (height - graph.clientHeight) / 2);
}

/**
 * @param {"pulse" | "screen"} request
 * @param {unknown} error
 * @param {string | null} secret The token that the request carried.
 */
function report(request, error, secret) {
  if (error instanceof Refusal && error.status === 401) {
    refusedToken = secret;
    if (secret === token.get()) signOut(REFUSED);
    return;
  }
  troubles[request] = error ? explained(error) : null;
  showState(troubles.pulse ?? troubles.screen);
}

/** @param {string} why */
function signOut(why) {
  loading?.abort();
  unsent = why && (part("#screen").querySelector("textarea")?.value ?? unsent);
  shown = null;
  askForToken(why);
}

/** @param {import("./frame.js").Pulse} pulse */
function isDue(pulse) {
  if (!shown || shown.hash !== location.hash || pulse.erased !== shown.drawn.erased) return true;
  const age = performance.now() - shown.at;
  // The past does not change, and a screen marks itself `data-still` if it is costly to draw.
  if (parsed().asked.has("at") || part("#screen").querySelector("[data-still]")) return troubles.screen !== null;
  return age >= shown.took * REST && (pulse.head !== shown.drawn.head || age >= QUIET_MS || troubles.screen !== null);
}

async function takePulse() {
  const secret = token.get();
  if (document.hidden || !secret || secret === refusedToken) return;
  try {
    const pulse = await (await post("/console/pulse", "", AbortSignal.timeout(SILENCE_MS))).json();
    if (secret !== token.get()) return;
    report("pulse", null, secret);
    showPosition(moment(), pulse.head);
    if (!loading && isDue(pulse)) draw({ gently: true });
  } catch (error) {
    report("pulse", error, secret);
  }
}

/** Notes how far the screen is scrolled, so that the browser's Back returns there. */
export function keepPlace() {
  if (shown?.hash === location.hash) history.replaceState({ scrolled: scrollY }, "");
}

export async function keepCurrent() {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, PULSE_MS));
    await takePulse();
  }
}
