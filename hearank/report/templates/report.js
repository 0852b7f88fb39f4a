// The table of hosts and each host's view. Users' text enters the page only as text nodes, never as markup.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const PAGE_ROWS = 15;
const DAY = 86400;

// A host is its row number in the columns of `data`.
const everyRow = data.host.map((_, row) => row);
const rowOf = new Map(data.host.map((name, row) => [name, row]));
const entered = new Set(data.entered);
const risk = data.trend.at(-1).risk;
const valueOf = (coded, row) => coded.values[coded.codes[row]];
const inTop = (row) => data.rank[row] !== null && data.rank[row] <= data.top;
const placesUp = (row) => (data.rank[row] && data.previousRank?.[row] ? data.previousRank[row] - data.rank[row] : null);

// Elements and wording

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.filter((child) => child !== null && child !== false));
  return node;
}
const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const number = (value) => value.toLocaleString("en-US");
const countOf = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
const percent = (millionths) => `${millionths >= 9950 ? (millionths / 1e4).toFixed(1) : (millionths / 1e4).toPrecision(2)}%`;
const moment = (seconds) => new Date(seconds * 1000).toISOString().slice(0, 16).replace("T", " ");
const day = (seconds) => new Date(seconds * 1000).toUTCString().slice(5, 11).replace(/^0/, "");

function lasted(seconds) {
  if (seconds === null) return "still open";
  if (seconds >= 2 * DAY) return `${Math.round(seconds / DAY)} days`;
  if (seconds >= 3600) return `${+(seconds / 3600).toPrecision(2)} h`;
  return seconds ? `${Math.ceil(seconds / 60)} min` : "–";
}

// The table

const view = { sort: "rank", descending: false, order: everyRow, rows: everyRow, page: 0 };
const FILTERS = {
  all: () => true,
  top: inTop,
  entered: (row) => entered.has(data.host[row]),
  down: (row) => data.rank[row] === null,
  silent: (row) => row in data.silentSince,
};
const SORT_KEYS = {
  rank: (row) => data.rank[row],
  host: (row) => data.host[row],
  risk: (row) => risk[row],
  move: placesUp,
  count: (row) => data.count[row],
  reason: (row) => data.reason.codes[row],
};
const LARGEST_FIRST = ["risk", "move", "count"];
const naturally = new Intl.Collator("en", { numeric: true }).compare;
let searchText;

// `field=value` matches that metadata exactly. Otherwise, every word must be somewhere in the host's row.
function matcher(query) {
  const field = data.metadata.find(({ name }) => query.startsWith(`${name.toLowerCase()}=`));
  if (field) return (row) => valueOf(field, row).toLowerCase() === query.slice(field.name.length + 1);
  if (!query) return FILTERS.all;
  searchText ??= everyRow.map((row) =>
    [data.host[row], ...[data.reason, ...data.metadata].map((coded) => valueOf(coded, row))].join(" ").toLowerCase(),
  );
  const words = query.split(/\s+/);
  return (row) => words.every((word) => searchText[row].includes(word));
}

// Hosts with no value, such as the risk of one that is down, come last in both directions.
function sortedRows() {
  const key = SORT_KEYS[view.sort];
  const compare = view.sort === "host" ? naturally : (a, b) => a - b;
  const direction = view.descending ? -1 : 1;
  const known = everyRow.filter((row) => key(row) !== null).sort((a, b) => direction * compare(key(a), key(b)));
  return known.concat(everyRow.filter((row) => key(row) === null));
}

function chooseRows() {
  view.rows = view.order.filter(FILTERS[byId("show").value]).filter(matcher(byId("search").value.trim().toLowerCase()));
  showPage(0);
}

function showPage(page) {
  view.page = page;
  const first = page * PAGE_ROWS;
  const rows = view.rows.slice(first, first + PAGE_ROWS);
  byId("table").tBodies[0].replaceChildren(...rows.map(tableRow));
  const range = `${number(first + 1)} to ${number(first + rows.length)} of ${number(view.rows.length)}.`;
  const leftOut = data.leftOut ? ` The safest ${number(data.leftOut)} are not in this report.` : "";
  byId("status").textContent = (rows.length ? range : "No host matches.") + leftOut;
  byId("previous").disabled = page === 0;
  byId("next").disabled = first + PAGE_ROWS >= view.rows.length;
}

function tableRow(row, place, rows) {
  const name = data.host[row];
  const belowEdge = view.sort === "rank" && place > 0 && inTop(rows[place - 1]) && !inTop(row);
  return html(
    "tr",
    { class: inTop(row) ? "top" : belowEdge ? "edge" : "" },
    html("td", { class: "number" }, data.rank[row] === null ? "–" : number(data.rank[row])),
    html("td", {}, html("a", { class: "host", href: `#host=${encodeURIComponent(name)}`, title: name }, name)),
    html("td", {}, riskBar(row)),
    html("td", { class: "number" }, movement(row)),
    html("td", { class: "number" }, number(data.count[row])),
    html("td", {}, row in data.silentSince && html("span", { class: "tag silent" }, "unobserved"), " ", valueOf(data.reason, row)),
  );
}

function riskBar(row) {
  if (risk[row] === null) return html("span", { class: "risk" }, html("span", {}, "down"));
  const bar = svg("rect", { y: 2, height: 8, width: Math.max(2, (100 * risk[row]) / risk[0]) });
  const frame = { class: "bar", viewBox: "0 0 100 12", preserveAspectRatio: "none", "aria-hidden": true };
  return html("span", { class: "risk" }, html("span", {}, percent(risk[row])), svg("svg", frame, bar));
}

function movement(row) {
  if (entered.has(data.host[row])) return html("span", { class: "tag" }, "new");
  const places = placesUp(row);
  return places ? `${places > 0 ? "↑" : "↓"} ${number(Math.abs(places))}` : "";
}

function sortBy(header) {
  const sort = header.dataset.sort;
  view.descending = view.sort === sort ? !view.descending : LARGEST_FIRST.includes(sort);
  view.sort = sort;
  view.order = sortedRows();
  document.querySelector("[aria-sort]").removeAttribute("aria-sort");
  header.setAttribute("aria-sort", view.descending ? "descending" : "ascending");
  chooseRows();
}

function showOnly({ show = "all", search = "" }) {
  byId("show").value = show;
  byId("search").value = search;
  chooseRows();
  byId("hosts").scrollIntoView();
  byId("show").focus({ preventScroll: true });
}

// One host

function openHost(name) {
  const row = rowOf.get(name);
  byId("host-name").textContent = name;
  if (!byId("host").open) byId("host").showModal();
  const absent = "This report does not hold this host: it is out of service, or among the safest of a large fleet.";
  const parts = row === undefined ? [html("p", {}, absent)] : hostView(row);
  const hint = html("p", { class: "more" }, html("code", {}, "hearank explain HOST"), " gives every cause, fit for a ticket.");
  byId("host-body").replaceChildren(html("div", {}, ...parts, hint));
}

function hostView(row) {
  const incidents = incidentsOf(row);
  const fields = data.metadata.filter((field) => valueOf(field, row));
  const shown = incidents.length < data.count[row] ? `the newest ${incidents.length} of ${number(data.count[row])}` : "";
  return [
    row in data.silentSince &&
      html("p", { class: "notice" }, `Not observed by ${valueOf(data.silentSource, row) || "any source"} since ${moment(data.silentSince[row])} UTC, so failures may be missing.`),
    html("p", {}, ...standing(row)),
    html("p", { class: "muted" }, valueOf(data.reason, row)),
    html("dl", {}, ...fields.map((field) => html("div", {}, html("dt", {}, field.name), html("dd", {}, valueOf(field, row))))),
    html("h3", {}, "Risk over time"),
    ...(data.trend.length > 1 ? riskChart(row, incidents) : [html("p", { class: "muted" }, "There is no earlier list yet.")]),
    html("h3", {}, "Incidents ", html("span", { class: "muted" }, shown)),
    incidents.length ? incidentTable(incidents) : html("p", { class: "muted" }, "None on record."),
  ];
}

function incidentsOf(row) {
  const { host, start, seconds, category, detail } = data.incidents;
  return host.flatMap((owner, i) => (owner === row ? [[start[i], seconds[i], valueOf(category, i), valueOf(detail, i)]] : []));
}

function standing(row) {
  if (data.rank[row] === null) return [html("b", {}, "Down"), ` since ${moment(data.downSince[row])} UTC, so it has no rank.`];
  return [
    html("b", {}, `Rank ${number(data.rank[row])} of ${number(data.ranked)}.`),
    ` Its chance of failing within ${countOf(data.horizon, "day")} is `,
    html("b", {}, percent(risk[row])),
    `, ${+(risk[row] / data.fleetRisk).toPrecision(2)} times the fleet's mean.`,
  ];
}

function incidentTable(incidents) {
  const headings = ["Began (UTC)", "Lasted", "What"].map((heading) => html("th", {}, heading));
  const rows = incidents.map(([start, seconds, category, detail]) =>
    html(
      "tr",
      {},
      html("td", { class: "date" }, moment(start)),
      html("td", { class: "date" }, lasted(seconds)),
      html("td", {}, category, html("small", {}, detail && ` · ${detail}`)),
    ),
  );
  return html("table", {}, html("thead", {}, html("tr", {}, ...headings)), html("tbody", {}, ...rows));
}

function riskChart(row, incidents) {
  const width = byId("host-body").clientWidth;
  const [left, right, top, bottom] = [46, width - 20, 10, 140];
  const [first, last] = [data.trend[0].time, data.trend.at(-1).time];
  const highest = Math.max(1, ...data.trend.flatMap((point) => [point.risk[row], point.edge]));
  const power = 10 ** Math.floor(Math.log10(highest));
  const ceiling = [1, 2, 3, 4, 6, 8, 10].find((factor) => factor * power >= highest) * power;
  const x = (time) => left + ((right - left) * (time - first)) / (last - first);
  const y = (value) => bottom - ((bottom - top) * value) / ceiling;
  // A list on which the host was down or absent leaves a gap.
  const line = (style, of) => {
    const step = (point, i) => `${i && of(data.trend[i - 1]) !== null ? "L" : "M"}${x(point.time)} ${y(of(point))}`;
    return svg("path", { class: `line ${style}`, d: data.trend.map((point, i) => (of(point) === null ? "" : step(point, i))).join("") });
  };
  const triangle = (across, down) => svg("path", { class: "incident", d: `M${across} ${down}l5 9h-10z` });
  const dot = (point) =>
    svg("circle", { class: "mark", cx: x(point.time), cy: y(point.risk[row]), r: 3.5 }, svg("title", {}, `${day(point.time)}: ${percent(point.risk[row])}`));
  const chart = svg(
    "svg",
    { class: "chart", viewBox: `0 0 ${width} 172`, role: "img", "aria-label": `Risk from ${day(first)} to ${day(last)}` },
    ...[0, ceiling / 2, ceiling].flatMap((value) => [
      svg("path", { class: "grid", d: `M${left} ${y(value)}H${right}` }),
      svg("text", { x: left - 8, y: y(value) + 4, "text-anchor": "end" }, `${+(value / 1e4).toPrecision(2)}%`),
    ]),
    ...[first, (first + last) / 2, last].map((time) => svg("text", { x: x(time), y: 167, "text-anchor": "middle" }, day(time))),
    line("count", (point) => point.edge),
    line("list", (point) => point.risk[row]),
    ...data.trend.filter((point) => point.risk[row] !== null).map(dot),
    ...incidents.filter(([start]) => start >= first).map(([start]) => triangle(x(start), bottom + 2)),
  );
  const key = (shape, label) => html("span", {}, svg("svg", { class: "key", viewBox: "0 0 28 10", "aria-hidden": true }, shape), label);
  const stroke = (style) => svg("path", { class: `line ${style}`, d: "M1 5h26" });
  const keys = [key(stroke("list"), "This host"), key(stroke("count"), "Edge of the top"), key(triangle(22, 0), "Incident")];
  return [chart, html("figcaption", {}, ...keys)];
}

// A host's view has an address of its own, so that it can be linked to and Back closes it.
function followAddress() {
  const name = new URLSearchParams(location.hash.slice(1)).get("host");
  if (name !== null) openHost(name);
  else if (byId("host").open) byId("host").close();
}

// A page left open, or a file that is no longer rewritten, must not go on looking fresh.
function checkExpiry() {
  if (data.expires && Date.now() / 1000 >= data.expires) document.documentElement.classList.add("stale");
}

byId("search").addEventListener("input", chooseRows);
byId("show").addEventListener("change", chooseRows);
byId("previous").addEventListener("click", () => showPage(view.page - 1));
byId("next").addEventListener("click", () => showPage(view.page + 1));
byId("close").addEventListener("click", () => byId("host").close());
byId("host").addEventListener("click", ({ target }) => target === byId("host") && target.close());
byId("host").addEventListener("close", () => {
  if (!byId("host").open && location.hash.startsWith("#host=")) history.replaceState(null, "", location.href.split("#")[0]);
});
for (const header of document.querySelectorAll("[data-sort]")) header.addEventListener("click", () => sortBy(header));
for (const button of document.querySelectorAll("[data-show], [data-search]")) {
  button.addEventListener("click", () => showOnly(button.dataset));
}
// Opened here and not by following the link, so that the focus returns to the link afterwards.
addEventListener("click", (event) => {
  const link = event.target.closest("a.host");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  history.pushState(null, "", link.href);
  followAddress();
});
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === byId("search") || byId("host").open) return;
  event.preventDefault();
  byId("search").focus();
});
addEventListener("hashchange", followAddress);
setInterval(checkExpiry, 60_000);
checkExpiry();
chooseRows();
followAddress();
