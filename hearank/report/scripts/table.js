// The table of hosts.

const PAGE_ROWS = 15;
const FILTERS = {
  all: () => true,
  top: inTop,
  entered: (row) => data.entered.has(data.host[row]),
  action: (row) => data.actionsOf.has(data.host[row]),
  lacking: (row) => row in data.lacking,
  pinned: pinOf,
  probation: (row) => row in data.probationUntil,
  broken: (row) => statusOf(row) !== "up",
  ...Object.fromEntries(["down", "silent", "slow", "unobserved"].map((status) => [status, (row) => statusOf(row) === status])),
};
const SORT_KEYS = {
  rank: (row) => data.rank[row],
  host: (row) => data.host[row],
  risk: (row) => data.risk[row],
  move: placesUp,
  count: (row) => data.count[row],
  reason: (row) => data.reason.codes[row],
};
const LARGEST_FIRST = ["risk", "move", "count"];
let matching = []; // the rows on all of the table's pages
let missed = ""; // what the search names in vain

// Hosts with no value, such as the risk of one that is down, come last in both directions.
function sorted(rows) {
  const key = SORT_KEYS[view.sort];
  const compare = view.sort === "host" ? naturally : (a, b) => a - b;
  const direction = view.order === "descending" ? -1 : 1;
  const known = rows.filter((row) => key(row) !== null).sort((a, b) => direction * compare(key(a), key(b)));
  return known.concat(rows.filter((row) => key(row) === null));
}

function drawTable() {
  try {
    const found = search(view.q);
    [matching, missed] = [sorted(found.rows.filter(FILTERS[view.show])), found.missed];
  } catch (error) {
    if (!(error instanceof RangeError)) throw error;
    [matching, missed] = [[], error.message];
  }
  show(byId("unmatched"), missed);
  view.page = Math.max(1, Math.min(view.page, Math.ceil(matching.length / PAGE_ROWS)));
  const first = (view.page - 1) * PAGE_ROWS;
  const rows = matching.slice(first, first + PAGE_ROWS);
  show(byId("table").tBodies[0], rows.map(tableRow));
  const range = `${number(first + 1)} to ${number(first + rows.length)} of ${number(matching.length)}.`;
  const leftOut = data.leftOut ? ` The safest ${number(data.leftOut)} are not in this report.` : "";
  show(byId("status"), rows.length ? range : "No host matches.", leftOut);
  // Not `disabled`, which would take the focus from whoever pages to the end.
  byId("previous").setAttribute("aria-disabled", view.page === 1);
  byId("next").setAttribute("aria-disabled", first + PAGE_ROWS >= matching.length);
  if (byId("search").value !== view.q) byId("search").value = view.q;
  byId("show").value = view.show;
  document.querySelector("[aria-sort]").removeAttribute("aria-sort");
  document.querySelector(`[data-sort="${view.sort}"]`).setAttribute("aria-sort", view.order);
}

function tableRow(row, place, rows) {
  const belowEdge = view.sort === "rank" && place > 0 && inTop(rows[place - 1]) && !inTop(row);
  const tags = [
    pinOf(row) && tag(sayPin(pinOf(row)), "calm"),
    data.dismissedSince.includes(data.host[row]) && tag("failure dismissed", "calm"),
    FILTERS.lacking(row) && tag("new failure", "warn"),
    FILTERS.action(row) && tag("action"),
    FILTERS.probation(row) && tag("on probation", "calm"),
  ];
  // The reason of a host with no rank only repeats its status.
  const why = [...tags.filter(Boolean).flatMap((one) => [one, " "]), data.rank[row] !== null && valueOf(data.reason, row)];
  return html(
    "tr",
    { class: inTop(row) ? "top" : belowEdge ? "edge" : "", "data-key": data.host[row] },
    html("td", { class: "number" }, data.rank[row] === null ? "–" : number(data.rank[row])),
    html("td", {}, hostLink(data.host[row])),
    html("td", {}, riskBar(row)),
    html("td", { class: "number" }, movement(row)),
    html("td", { class: "number" }, number(data.count[row])),
    html("td", {}, FILTERS.broken(row) && statusLine(row), why),
  );
}

function statusLine(row) {
  const since = ` since ${timeOfDay(data.statusSince[row], data.asOf)}`;
  return html("p", { class: "state" }, tag(statusOf(row), statusOf(row)), since, causeOf(row) && ` (${causeOf(row)})`);
}

function riskBar(row) {
  if (data.risk[row] === null) return html("span", { class: "risk" }, html("span", {}, "–"));
  const bar = svg("rect", { y: 2, height: 8, width: Math.max(2, (100 * data.risk[row]) / data.risk[0]) });
  const frame = { class: "bar", viewBox: "0 0 100 12", preserveAspectRatio: "none", "aria-hidden": true };
  return html("span", { class: "risk" }, html("span", {}, percent(data.risk[row])), svg("svg", frame, bar));
}

function movement(row) {
  if (FILTERS.entered(row)) return tag("entered");
  const places = placesUp(row);
  return places ? `${places > 0 ? "↑" : "↓"} ${number(Math.abs(places))}` : "";
}

function sortBy(sort) {
  const descending = view.sort === sort ? view.order === "ascending" : LARGEST_FIRST.includes(sort);
  changeView({ sort, order: descending ? "descending" : "ascending", page: 1 });
}

function turnPage(by) {
  const before = view.page;
  changeView({ page: before + by });
  if (view.page !== before && byId("table").getBoundingClientRect().top < 0) byId("hosts").scrollIntoView();
}

function showOnly({ show = "all", domain }) {
  goTo(byId("hosts"), byId("show"));
  changeView({ show, q: domain ? searchFor(...JSON.parse(domain)) : "", page: 1 });
}
