// Elements are only ever built here, and strings only ever become text nodes: never markup.

const SVG = new Set(["svg", "g", "path", "polygon", "circle", "rect", "text", "title"]);

/** `spec` is a tag with classes, as in "p.meta". */
export function el(spec, attributes, ...children) {
  const [tag, ...classes] = spec.split(".");
  const node = SVG.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  node.classList.add(...classes.filter(Boolean));
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) node[name] = value;
    else if (name === "style") Object.entries(value).forEach((pair) => node.style.setProperty(...pair));
    else node.setAttribute(name, value);
  }
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

export const cut = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
export const shown = (value) => (typeof value === "string" ? value : JSON.stringify(value));
export const empty = (words) => el("p.empty", null, words);
export const said = (text, style = "") => text && el(`p.${style}`, null, cut(text, 400));
export const note = (text, style = "") => text && el(`span.${style}`, null, text);
export const meta = (...parts) => el("div.meta", null, ...parts);
export const item = (...parts) => el("article", null, ...parts);
export const bar = (share) => el("div.bar", { style: { width: `${Math.max(1, share * 100)}%` } });
export const hue = (name) => ({ "--hue": [...name].reduce((h, c) => (h * 47 + c.codePointAt(0)) % 360, 7) });
/** What follows an @ tells runs of one team apart, and is left for the tooltip. */
export const short = (name) => name.split("@")[0] || name;
export const agent = (name) => el("bdi.agent", { style: hue(name), title: name }, short(name));

export function listed(page, nothing, draw) {
  if (!page.items.length) return empty(nothing);
  const left = page.total - page.items.length;
  return [...page.items.map(draw), left > 0 && empty(`And ${left.toLocaleString()} more.`)];
}
