// Brings a screen up to date in place, so that focus, selection, scrolling and typing survive.
//
//   data-key     Children with equal keys are the same thing. Others are matched in order.
//   data-flows   New children push the rest down, so they wait while the reader has scrolled.
//   data-binds   A digest of what a verdict rests on. If it changes, the buttons inside stay
//                disabled until the reader says that they have read the change.
//   data-stays   If the thing goes, its place is kept, so that nothing slides under the pointer.
//                If its value is in the list's `data-later`, it has only moved to a later page.

const POINTING_MS = 5000;
/** @type {{ at: number, over: EventTarget | null }} */
let pointer = { at: -Infinity, over: null };
addEventListener("pointermove", (event) => (pointer = { at: performance.now(), over: event.target }));
addEventListener("click", () => (pointer = { at: -Infinity, over: null }));

/** @param {Node} node */
const keyOf = (node) => (node instanceof Element ? node.getAttribute("data-key") : null);

/**
 * Makes `old` hold what `fresh` does.
 * @param {Element} old
 * @param {Element | DocumentFragment} fresh
 * @param {boolean} gently Whether rows that the reader is using may stay, and new ones wait.
 * @returns {boolean} Whether any change was held back.
 */
export function morph(old, fresh, gently) {
  const wanted = [...fresh.childNodes];
  const partners = paired(old, wanted);
  const staying = new Set(partners);
  const leaving = [...old.childNodes].filter((child) => !staying.has(child));
  const moves = leaving.some(keyOf) || wanted.some((child, n) => keyOf(child) && !partners[n]);
  const holds = gently && moves && isInUse(old, leaving);
  let held = holds;
  wanted.forEach((child, n) => {
    const partner = partners[n];
    if (partner) held = update(partner, child, gently) || held;
  });
  for (const child of leaving) {
    const rests = holds || (gently && child instanceof Element && child.hasAttribute("data-stays"));
    if (!rests) child.remove();
    else if (child instanceof Element) retire(child, fresh);
    held ||= rests;
  }
  if (!holds) arrange(old, wanted.map((child, n) => partners[n] ?? child));
  return held;
}

/**
 * For each wanted node, the child of `old` that it updates, if any.
 * @param {Element} old
 * @param {ChildNode[]} wanted
 */
function paired(old, wanted) {
  /** @param {Node} node */
  const sort = (node) => `${node.nodeName} ${keyOf(node)}`;
  /** @type {Map<string, ChildNode[]>} */
  const unused = new Map();
  for (const child of [...old.childNodes].reverse()) {
    const alike = unused.get(sort(child)) ?? [];
    alike.push(child);
    unused.set(sort(child), alike);
  }
  return wanted.map((child) => unused.get(sort(child))?.pop());
}

/**
 * Puts the nodes in order, and moves none that is in order already: a move takes the focus away.
 * @param {Element} parent
 * @param {ChildNode[]} nodes
 */
function arrange(parent, nodes) {
  const placed = new Set(nodes);
  let next = parent.firstChild;
  for (const node of nodes) {
    while (next && !placed.has(next)) next = next.nextSibling;
    if (node === next) next = node.nextSibling;
    else if (node.contains(document.activeElement)) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/**
 * @param {ChildNode} old
 * @param {ChildNode} fresh
 * @param {boolean} gently
 */
function update(old, fresh, gently) {
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return false;
  }
  if (old.isEqualNode(fresh)) return false;
  const unread = old.hasAttribute("data-unread") || old.getAttribute("data-binds") !== fresh.getAttribute("data-binds");
  if (unread) flag(fresh);
  // Nothing is held back inside what must be read again.
  const held = morph(old, fresh, gently && !unread);
  if (old instanceof HTMLDetailsElement) fresh.toggleAttribute("open", old.open);
  // A table whose last row has gone stays visible for as long as that row is held back.
  if (held) fresh.toggleAttribute("hidden", old.hasAttribute("hidden"));
  for (const { name } of [...old.attributes]) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  return held;
}

/**
 * Whether adding or removing these children would disturb the reader.
 * @param {Element} parent
 * @param {ChildNode[]} leaving
 */
function isInUse(parent, leaving) {
  const isList = parent.matches("tbody, ol, ul");
  const { at, over } = pointer;
  const isOver = over instanceof Element && parent.contains(over);
  const pointing = isOver && (performance.now() - at < POINTING_MS || over.closest(".action") !== null);
  const scrolled = parent.hasAttribute("data-flows") && parent.getBoundingClientRect().top < 0;
  const selection = getSelection();
  const selecting = selection?.isCollapsed === false && selection.containsNode(parent, true);
  /** @param {ChildNode} child */
  const isUsed = (child) =>
    child.contains(document.activeElement) || (child instanceof Element && child.querySelector("details[open]") !== null);
  return isList && (pointing || scrolled || selecting || leaving.some(isUsed));
}

/**
 * Disables the buttons of an item that has left its list, and marks the item as gone.
 * A row of a list that flows is not marked: most likely it was only pushed down.
 * @param {Element} element
 * @param {Element | DocumentFragment} list The list as the server now draws it.
 */
function retire(element, list) {
  for (const button of element.querySelectorAll("button")) button.disabled = true;
  if (!(list instanceof Element) || list.hasAttribute("data-flows")) return;
  const later = list.getAttribute("data-later")?.split(" ") ?? [];
  element.setAttribute("data-gone", later.includes(element.getAttribute("data-stays") ?? "") ? "moved" : "");
}

/**
 * Marks something that changed after the reader first saw it.
 * @param {Element} element
 */
function flag(element) {
  element.setAttribute("data-unread", "");
  for (const button of element.querySelectorAll("form button")) button.setAttribute("disabled", "");
  const warning = Object.assign(document.createElement("p"), { className: "banner", role: "alert" });
  const button = Object.assign(document.createElement("button"), { textContent: "I have read it again" });
  warning.dataset.key = "unread";
  button.dataset.acknowledges = "";
  warning.append("This changed after it was first shown to you. ", button);
  element.prepend(warning);
}
