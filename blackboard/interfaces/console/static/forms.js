// A screen's forms: filters, which change the address, and buttons, which call a verb.

import { joined, keepingMoment } from "./address.js";
import { part } from "./dom.js";
import { notify } from "./frame.js";
import { draw } from "./screen.js";
import { explained, post, Refusal } from "./server.js";

/** After an action, clicks are ignored this long: the next row's button may now lie under the pointer. */
const SETTLE_MS = 700;
let isActing = false;

/** @param {string} hash */
export function go(hash) {
  if (hash === location.hash) draw();
  else location.hash = hash;
}

/** @param {HTMLFormElement} form */
export function applyFilters(form) {
  const asked = new URLSearchParams();
  for (const [name, value] of new FormData(form)) {
    const isTime = form.querySelector(`[name="${CSS.escape(name)}"][data-time]`);
    if (value) asked.set(name, isTime ? new Date(String(value)).toISOString() : String(value));
  }
  go(keepingMoment(joined(form.dataset.path ?? "/", asked)));
}

/** @param {HTMLFormElement} form */
export async function act(form) {
  if (isActing) return;
  isActing = true;
  const { verb, done } = form.dataset;
  const given = { ...JSON.parse(form.dataset.arguments ?? "{}"), ...Object.fromEntries(new FormData(form)) };
  for (const field of form.querySelectorAll("input")) {
    if (field.type === "number") given[field.name] = field.valueAsNumber;
  }
  try {
    if (form.closest("[data-binds]") && !(await isAsShown(form))) {
      return notify("Nothing was done: this has changed since it was shown, or could not be checked.", "bad");
    }
    await post(`/v1/${verb}`, JSON.stringify(given));
    notify(done ?? "Done.", "good");
    form.reset();
    form.closest("details")?.removeAttribute("open");
    await settle();
  } catch (error) {
    notify(explained(error) + (error instanceof Refusal ? "" : " The action may have been carried out."), "bad");
  } finally {
    isActing = false;
  }
}

/**
 * Draws the screen again just before a verdict is posted, and says whether its card is unchanged.
 * @param {HTMLFormElement} form
 */
async function isAsShown(form) {
  return (await draw({ gently: true })) && form.isConnected && !form.closest("[data-unread], [data-gone]");
}

async function settle() {
  const screen = part("#screen");
  screen.dataset.settling = "";
  await draw();
  if (document.activeElement === document.body) screen.querySelector("h1")?.focus({ preventScroll: true });
  await new Promise((resolve) => setTimeout(resolve, SETTLE_MS));
  delete screen.dataset.settling;
}

/** @param {Element} button The "I have read it again" button of a card that has changed. */
export function acknowledge(button) {
  const changed = button.closest("[data-unread]");
  changed?.removeAttribute("data-unread");
  button.parentElement?.remove();
  for (const each of changed?.querySelectorAll("button") ?? []) each.disabled = false;
}

/** @param {string} name What to call the file. */
export async function download(name) {
  try {
    const file = await (await post("/console/download", location.hash.slice(1))).blob();
    const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: name });
    link.click();
    URL.revokeObjectURL(link.href);
  } catch (error) {
    notify(explained(error), "bad");
  }
}
