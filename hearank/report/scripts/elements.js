// Making elements, and wording numbers. Users' text enters the page only as text nodes, never as markup.

const DAY = 86400;
const byId = (id) => document.getElementById(id);

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}
const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// A map from each of the keys that `keysOf` gives to the items that have it.
function groupedBy(items, keysOf) {
  const groups = new Map();
  for (const item of items) {
    for (const key of keysOf(item)) (groups.get(key) ?? groups.set(key, []).get(key)).push(item);
  }
  return groups;
}

const muted = (...children) => html("p", { class: "muted" }, ...children);
const tag = (text, style = "") => html("span", { class: `tag ${style}` }, text);
const hostLink = (name) => html("a", { class: "host", href: `#host=${encodeURIComponent(name)}` }, name);
const cardLink = (name) => html("a", { class: "gpu", href: `#gpu=${encodeURIComponent(name)}` }, name);
const facts = (pairs) =>
  html("dl", {}, pairs.filter(([, value]) => value).map(([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value))));

const number = (value) => value.toLocaleString("en-US");
const countOf = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
const percent = (millionths) => `${millionths >= 9950 ? (millionths / 1e4).toFixed(1) : (millionths / 1e4).toPrecision(2)}%`;
const isoTime = (seconds) => new Date(seconds * 1000).toISOString().replace(".000", "");
const moment = (seconds) => isoTime(seconds).slice(0, 16).replace("T", " ");
const timeOfDay = (seconds, today) => (moment(seconds).slice(0, 10) === moment(today).slice(0, 10) ? moment(seconds).slice(11) : moment(seconds));
const day = (seconds) => new Date(seconds * 1000).toUTCString().slice(5, 11).replace(/^0/, "");
const naturally = new Intl.Collator("en", { numeric: true }).compare;

function lasted(seconds) {
  if (seconds >= 2 * DAY) return `for ${Math.round(seconds / DAY)} days`;
  if (seconds >= 3600) return `for ${+(seconds / 3600).toPrecision(2)} h`;
  return seconds ? `for ${Math.ceil(seconds / 60)} min` : "";
}
