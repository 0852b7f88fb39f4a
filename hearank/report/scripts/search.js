// The search. A host must match every term, but of several values for one field, or of several hosts, any will do.

// A comma or the like, a field, and a value: in quotes, or up to the next space or comma that no bracket holds.
const TERM = /([,;]\s*)?(?:("(?:\\.|[^"\\])*"|[^\s=",;]+)\s*=\s*)?("(?:\\.|[^"\\])*"?|(?:\[[^\]]*\]|[^\s,;])*)/g;
const MOST_WORDS = 20; // more are a pasted list of hosts
const quoted = (text) => (/^(\[[\d,-]+\]|[^\s="\\,;[])+$/.test(text) ? text : `"${text.replace(/["\\]/g, "\\$&")}"`);
const unquoted = (text) => (text.startsWith('"') ? text.replace(/^"|\\(.)|"$/g, "$1") : text);
const termFor = (field, value) => `${quoted(field)}=${quoted(value ?? "")}`;
const searchFor = (fields, values) => values.map((value, at) => (fields[at] === fields[at - 1] ? `,${quoted(value)}` : ` ${termFor(fields[at], value)}`)).join("").trim();

// Gives the rows that match, and words on the terms that no host does. Throws a RangeError for one that makes no sense.
function search(query) {
  const terms = withHostsNamed(termsOf(query)).map((term) => ({ ...term, ...findTerm(term) }));
  const groups = [...groupedBy(terms, (term) => [term.field?.toLowerCase() ?? term.group]).values()];
  const passing = groups.map((group) => new Set(group.flatMap((term) => term.rows)));
  return { rows: data.rows.filter((row) => passing.every((rows) => rows.has(row))), missed: sayMissed(terms) };
}

// A bare value after a comma goes on with the term before it, as in `rack=r13,r14`.
function termsOf(query) {
  const terms = [];
  for (const [, comma, field, value] of query.matchAll(TERM)) {
    if (!value) continue;
    const before = comma && !field && terms.at(-1);
    terms.push({ ...(before || { field: field && unquoted(field), group: terms.length }), text: unquoted(value) });
  }
  return terms;
}

// One bare name may be the start of a longer one. Several can only mean those hosts, and so does a stray among them.
function withHostsNamed(terms) {
  const isList = ({ text }) => /\[\d.*\]/.test(text);
  const bare = terms.filter((term) => !term.field);
  const names = new Set(bare.filter((term) => bare.length > MOST_WORDS || isList(term) || rowsNamed(term.text).length));
  if (names.size < 2 && !bare.some(isList)) return terms;
  const isHost = (term) => names.has(term) || (!term.field && !rowsWithWord(term.text).length);
  return terms.map((term) => (isHost(term) ? { ...term, field: "host" } : term));
}

// Gives its `rows`, what of it is `missing`, and a way to find what is `near` that.
function findTerm({ field, text }) {
  const name = field?.toLowerCase();
  const found = (rows, near) => ({ rows, near, missing: rows.length ? [] : [field ? termFor(field, text) : text] });
  if (!field) return found(rowsWithWord(text), hostsNear);
  if (name === "why") return found(rowsWhere([data.reason, data.statusCause], (why) => why.toLowerCase().includes(text.toLowerCase())));
  if (name === "host") {
    const names = rowsNamed(text).length ? [text] : expandHostlist(text);
    return { rows: names.flatMap(rowsNamed), near: hostsNear, missing: names.filter((one) => !rowsNamed(one).length) };
  }
  const columns = columnsCalled(field);
  const values = columns.flatMap((column) => column.values).filter(Boolean);
  // Values that differ only in their letter case are different groups.
  const isMeant = values.includes(text) ? (value) => value === text : (value) => value.toLowerCase() === text.toLowerCase();
  const near = () => [...values.filter((value) => text && holdsWord(text)(value)), ...nearest(text, values)].map((value) => termFor(field, value));
  return found(rowsWhere(columns, isMeant), near);
}

function columnsCalled(field) {
  const own = data.metadata.find(({ name }) => name === field) ?? data.metadata.find(({ name }) => name.toLowerCase() === field.toLowerCase());
  // An inventory often has a `status` of its own.
  const columns = [own, field.toLowerCase() === "status" && data.status].filter(Boolean);
  if (columns.length) return columns;
  const fields = new Set(["host", "status", "why", ...data.metadata.map(({ name }) => name)]);
  throw new RangeError(`There is no field “${field}”. The fields are: ${[...fields].join(", ")}.`);
}

// A part of a name, or else a card. Unless it is a number or a whole name, also a word of the metadata, status or reason.
function rowsWithWord(word) {
  const lower = word.toLowerCase();
  const inNames = data.rows.filter((row) => data.lowerNames[row].includes(lower));
  if (rowsNamed(word).length) return [...inNames, ...rowsNamed(word)];
  const card = inNames.length ? undefined : (findCard(word) ?? cardBeginning(lower));
  if (card >= 0) return recordsWith(data.installations, "card", card).flatMap(({ host }) => rowsNamed(host));
  if (!/\p{L}/u.test(word)) return inNames;
  // A reason may tell of other racks and hosts, so it comes last.
  const rows = [...inNames, ...rowsWhere([...data.metadata, data.status], holdsWord(word))];
  return rows.length ? rows : rowsWhere([data.reason, data.statusCause], holdsWord(word));
}

const cardBeginning = (start) => (/^gpu-[0-9a-f]{4}/.test(start) ? data.cards.gpu.findIndex((gpu) => gpu.toLowerCase().startsWith(start)) : -1);

// `a100` is a word of `NVIDIA A100-SXM4`, and `r1` is none of `r13`.
function holdsWord(word) {
  const pattern = new RegExp(`(?<![\\p{L}\\p{N}])${word.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&")}(?![\\p{L}\\p{N}])`, "iu");
  return (text) => pattern.test(text);
}

// The rows that pass in any of these columns.
function rowsWhere(columns, test) {
  const passes = columns.map((coded) => coded.values.map(test));
  return data.rows.filter((row) => columns.some((coded, at) => passes[at][coded.codes[row]]));
}

function sayMissed(terms) {
  const missing = terms.flatMap((term) => term.missing);
  if (!missing.length) return "";
  const named = missing.slice(0, 3).map((text) => `“${text}”`).join(", ");
  const [guess] = (missing.length === 1 && terms.find((term) => term.missing.length).near?.(missing[0])) || [];
  return `Nothing matches ${named}${missing.length > 3 ? ` and ${number(missing.length - 3)} more` : ""}.${guess ? ` Did you mean ${guess}?` : ""}`;
}
