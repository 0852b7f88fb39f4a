// The map of the fleet. It is one stop for the Tab key, however many tiles it has.

// Each shade's upper end, as a multiple of the failures that are expected of the mean domain.
const SHADES = [0.8, 1.25, 2, 4, Infinity];
let drawnMap;

function drawMap() {
  const map = data.maps.find(({ level }) => level === view.level) ?? data.maps[0];
  if (map === drawnMap) return;
  drawnMap = map;
  byId("level").hidden = data.maps.length < 2;
  byId("tiles").hidden = !map;
  if (!map) return;
  show(byId("level"), data.maps.map(({ level }) => html("option", { value: level }, `By ${level}`)));
  byId("level").value = map.level;
  const parents = groupedBy(map.tiles.domain.keys(), (at) => [map.tiles.parent[at]]);
  const groups = [...parents.keys()].sort((a, b) => naturally(a ?? "", b ?? "")).map((parent) => {
    const tiles = parents.get(parent).map((at) => recordAt(map.tiles, at)).sort((a, b) => naturally(a.domain, b.domain));
    const heading = parents.size > 1 && html("h3", {}, parent === null ? `No ${map.wider[0]}` : `Under ${parent}`);
    return html("div", { "data-key": parent }, heading, html("div", { class: "tiles" }, tiles.map((tile) => tileButton(map, tile))));
  });
  const shown = map.tiles.domain.length;
  const leftOut = shown < map.domains && muted(`These are ${number(shown)} of ${number(map.domains)}: the broken and the riskiest.`);
  const unplaced = map.unplaced > 0 && muted(`Not on the map: ${countOf(map.unplaced, "host")} with no ${map.level}.`);
  show(byId("tiles"), groups, mapKey(), leftOut, unplaced);
  enterMapAt(byId("tiles").querySelector('[tabindex="0"]') ?? byId("tiles").querySelector(".tile"));
}

function tileButton(map, tile) {
  const shade = tile.state ?? `shade-${SHADES.findIndex((end) => tile.failures / map.usual < end)}`;
  const broken = ["down", "silent", "slow", "unobserved"].filter((status) => tile[status]).map((status) => `${number(tile[status])} ${status}`);
  const counts = tile.state ? [] : [`#${number(tile.rank)}`, tile.top && `${number(tile.top)} in top`].filter(Boolean);
  return html(
    "button",
    { class: `tile ${shade}`, tabindex: -1, "data-key": tile.domain, "data-domain": JSON.stringify([[map.level, ...map.wider], tile.search ?? [tile.domain]]) },
    html("span", {}, tile.domain),
    " ",
    html("b", {}, tile.state ?? percent(tile.risk)),
    " ",
    html("small", {}, counts.join(" · ")),
    broken.flatMap((count) => [" ", html("small", {}, html("b", {}, count))]),
  );
}

function mapKey() {
  const label = (end, at) => (at === 0 ? `under ${end}×` : end === Infinity ? `${SHADES[at - 1]}× or more` : `to ${end}×`);
  const keys = SHADES.map((end, at) => html("span", {}, html("span", { class: `swatch shade-${at}` }), label(end, at)));
  const dark = html("span", {}, html("span", { class: "swatch down" }), "half or more are not up");
  return html("p", { class: "keys" }, html("span", {}, "Expected failures, against the mean:"), keys, dark);
}

function moveOnMap(event) {
  const tiles = [...byId("tiles").querySelectorAll(".tile")];
  const at = tiles.indexOf(event.target);
  const inColumn = (tile) => tile.offsetLeft === event.target.offsetLeft;
  const next = {
    ArrowLeft: () => tiles[at - 1],
    ArrowRight: () => tiles[at + 1],
    ArrowUp: () => tiles.slice(0, at).findLast(inColumn),
    ArrowDown: () => tiles.slice(at + 1).find(inColumn),
    Home: () => tiles[0],
    End: () => tiles.at(-1),
  }[event.key];
  if (!next || event.altKey || event.metaKey) return;
  event.preventDefault();
  next()?.focus();
}

function enterMapAt(tile) {
  for (const other of byId("tiles").querySelectorAll('[tabindex="0"]')) other.tabIndex = -1;
  tile.tabIndex = 0;
}
