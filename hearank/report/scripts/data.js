// The report's data. A host is its row number in the columns of `data`.

let data;

async function unpack(text) {
  const bytes = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  const unpacked = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
  const [rows, lowerNames] = [[...unpacked.host.keys()], unpacked.host.map((name) => name.toLowerCase())];
  const namesOf = (row) => new Set([...shortForms(lowerNames[row]), unpacked.slurmName[row]?.toLowerCase() ?? lowerNames[row]]);
  const hostsOf = (action) => unpacked.hostsOfGroups[action.id] ?? [action.host];
  return {
    ...unpacked,
    rows,
    lowerNames,
    named: groupedBy(rows, namesOf),
    risk: unpacked.trend.at(-1).risk,
    asOf: unpacked.trend.at(-1).time,
    entered: new Set(unpacked.entered),
    pinOf: new Map(unpacked.pins.map((pin) => [pin.host, pin])),
    eventsOfHosts: new Map(Object.entries(unpacked.eventsOfHosts)),
    eventsOfCards: new Map(Object.entries(unpacked.eventsOfCards)),
    actionsOf: groupedBy(unpacked.actions, hostsOf),
  };
}

const valueOf = (coded, row) => coded.values[coded.codes[row]];
const statusOf = (row) => valueOf(data.status, row);
const causeOf = (row) => valueOf(data.statusCause, row);
const inTop = (row) => data.rank[row] !== null && data.rank[row] <= data.top;
const placesUp = (row) => (data.rank[row] && data.previousRank?.[row] ? data.previousRank[row] - data.rank[row] : null);
const slurmName = (row) => data.slurmName[row] ?? data.host[row];
const pinOf = (row) => data.pinOf.get(data.host[row]);
const sayPin = (pin) => (pin.tier ? `pinned ${pin.tier}` : "exempt");

// A row of a table of columns, as an object; and all that have this value in one column.
const recordAt = (columns, row) => Object.fromEntries(Object.entries(columns).map(([key, values]) => [key, values[row]]));
const recordsWith = (columns, name, wanted) => columns[name].flatMap((value, row) => (value === wanted ? [recordAt(columns, row)] : []));

// By its UUID or its serial, in any letter case.
function findCard(typed) {
  const namesOf = (card) => [data.cards.gpu[card], data.cards.serial[card]].filter(Boolean).map((name) => name.toLowerCase());
  data.cardsNamed ??= groupedBy(data.cards.gpu.keys(), namesOf);
  return data.cardsNamed.get(typed.trim().toLowerCase())?.[0];
}
