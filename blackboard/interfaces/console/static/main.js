// Connects the page's controls and keys to what they do, and starts the page.

import { atMoment, joined, keepingMoment } from "./address.js";
import { part, the } from "./dom.js";
import { acknowledge, act, applyFilters, download, go } from "./forms.js";
import { showTheme, switchTheme } from "./frame.js";
import { draw, keepCurrent, keepPlace, moment } from "./screen.js";
import { token } from "./server.js";

const scrubber = the("#scrubber", HTMLInputElement);
const search = the("#find input", HTMLInputElement);

/** `blackboard ui` puts the token after `#`, which a browser never sends. It is taken out at once. */
function navigated() {
  const given = new URLSearchParams(location.hash.slice(1)).get("token");
  if (given && !location.hash.startsWith("#/")) {
    token.set(given);
    history.replaceState(null, "", "#/");
  }
  draw();
}

/** @param {number | undefined} position */
function travel(position) {
  if (position !== undefined) go(atMoment(position > Number(scrubber.max) ? null : position));
}

const earlier = () => travel(moment()?.earlier);
const later = () => travel((moment()?.position ?? 0) + 1);
const returnToPresent = () => go(atMoment(null));

/** @type {Record<string, (form: HTMLFormElement, typed: string) => void>} */
const FORMS = {
  "sign-in": (form, typed) => (token.set(typed), form.reset(), draw()),
  jump: (form, typed) => go(atMoment(new Date(typed).toISOString())),
  find: (form, typed) => {
    const [path, name] = /^[0-9a-f]{8,}$/.test(typed) ? ["/record", "id"] : ["/knowledge", "q"];
    go(keepingMoment(joined(path, new URLSearchParams({ [name]: typed }))));
  },
};

/** @type {Record<string, () => void>} */
const BUTTONS = {
  "#earlier": earlier,
  "#later": later,
  "#past button": returnToPresent,
  "#held": () => draw(),
  "#theme": switchTheme,
  "#skip": () => part("#screen").querySelector("h1")?.focus(),
  "#sign-out": () => (token.forget(), draw()),
};

/** @type {Record<string, () => void>} */
const KEYS = { "[": earlier, "]": later, "/": () => search.focus(), l: returnToPresent, t: switchTheme };

for (const [selector, press] of Object.entries(BUTTONS)) part(selector).addEventListener("click", press);
scrubber.addEventListener("change", () => travel(scrubber.valueAsNumber));

addEventListener("submit", (event) => {
  event.preventDefault();
  const form = event.target;
  if (!(form instanceof HTMLFormElement)) return;
  const own = FORMS[form.getAttribute("id") ?? ""];
  if (own) own(form, form.querySelector("input")?.value.trim() ?? "");
  else if (form.dataset.verb) act(form);
  else applyFilters(form);
});

addEventListener("change", ({ target }) => {
  if (target instanceof HTMLElement && target.matches(".filters :is(select, [type=checkbox])")) {
    target.closest("form")?.requestSubmit();
  }
});

// A confirmation opens below its button, which may be at the foot of the window.
addEventListener("toggle", ({ target }) => {
  if (!(target instanceof HTMLDetailsElement && target.matches(".action[open]"))) return;
  target.scrollIntoView({ block: "nearest" });
  target.querySelector("input")?.focus();
}, { capture: true });

addEventListener("click", (event) => {
  keepPlace();
  const button = event.target instanceof Element ? event.target.closest("#screen button") : null;
  if (!(button instanceof HTMLElement)) return;
  if (event.detail > 1) event.preventDefault(); // the second click of a double one
  else if (button.dataset.download) download(button.dataset.download);
  else if ("acknowledges" in button.dataset) acknowledge(button);
});

addEventListener("keydown", (event) => {
  const { target, key } = event;
  const isModified = event.ctrlKey || event.metaKey || event.altKey;
  if (!(target instanceof HTMLElement)) return;
  if (key === "Escape") {
    const question = target.closest("details.action");
    question?.removeAttribute("open");
    question?.querySelector("summary")?.focus();
  } else if (target.matches("textarea, select, input:not([type=range])")) {
    if (key === "Enter" && isModified) target.closest("form")?.requestSubmit();
  } else if (KEYS[key] && !isModified) {
    event.preventDefault();
    KEYS[key]();
  }
});

history.scrollRestoration = "manual";
addEventListener("scrollend", keepPlace);
addEventListener("hashchange", navigated);
addEventListener("storage", ({ key }) => (key === "theme" ? showTheme() : draw()));
showTheme();
navigated();
keepCurrent();
