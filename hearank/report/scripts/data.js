// The report's data. A host is its row number in the columns of `data`.

let data;

async function unpack(text) {
  const bytes = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  const unpacked = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
  return {
    ...unpacked,
    rows: unpacked.host.map((_, row) => row),
    risk: unpacked.trend.at(-1).risk,
    asOf: unpacked.trend.at(-1).time,
    lowerNames: unpacked.host.map((name) => name.toLowerCase()),
    entered: new Set(unpacked.entered),
    pinOf: new Map(unpacked.pins.map((pin) => [pin.host, pin])),
    withAction: new Set(unpacked.actions.map((action) => action.host)),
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

// The rows of a table of columns that have this value in one of them, as objects.
function recordsWith(columns, name, wanted) {
  const record = (row) => Object.fromEntries(Object.entries(columns).map(([key, values]) => [key, values[row]]));
  return columns[name].flatMap((value, row) => (value === wanted ? [record(row)] : []));
}

// In any letter case, with its domain or without, or as Slurm calls it.
function isNamed(row, lower) {
  const name = data.lowerNames[row];
  return name === lower || name.startsWith(`${lower}.`) || lower.startsWith(`${name}.`) || slurmName(row).toLowerCase() === lower;
}

function findHost(typed) {
  if (data.host.includes(typed)) return data.host.indexOf(typed);
  const lower = typed.trim().toLowerCase();
  const rows = data.rows.filter((row) => isNamed(row, lower));
  return rows.length === 1 ? rows[0] : undefined;
}

// By its UUID or its serial, in any letter case.
function findCard(typed) {
  const isMeant = (name) => name?.toLowerCase() === typed.trim().toLowerCase();
  const card = data.cards.gpu.findIndex((gpu, at) => isMeant(gpu) || isMeant(data.cards.serial[at]));
  return card < 0 ? undefined : card;
}
