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
  const fieldOf = (term) => term.field?.toLowerCase() ?? fieldWithValue(terms[term.group].text);
  const groups = [...groupedBy(terms, (term) => [fieldOf(term) ?? term.group]).values()];
  const passing = groups.map((group) => new Set(group.flatMap((term) => term.rows)));
  const rows = data.rows.filter((row) => passing.every((some) => some.has(row)));
  return { rows, missed: sayMissed(terms) || (rows.length || !terms.length ? "" : "Each term matches some host, but no host matches them all.") };
}

// No host is in two racks, so `r13 r14` means either.
const fieldWithValue = (text) => data.metadata.find(({ values }) => values.some((value) => value?.toLowerCase() === text.toLowerCase()))?.name.toLowerCase();

// A bare value after a comma goes on with the term before it, as in `rack=r13,r14`.
function termsOf(query) {
  const terms = [];
  let afterOr = false;
  // A list that was pasted from JSON or Python loses its brackets.
  const plain = query.replace(/^\s*\[\s*(["'].*)\]\s*$/, (_, list) => list.replaceAll("'", '"'));
  for (const [, comma, field, value] of plain.matchAll(TERM)) {
    if (!value) continue;
    const isJoin = !field && terms.length > 0 && /^(and|or)$/i.test(value);
    const before = (comma || afterOr) && !field && terms.at(-1);
    if (afterOr && field && field.toLowerCase() !== terms.at(-1).field?.toLowerCase()) throw new RangeError("“or” can only join values of one field.");
    afterOr = isJoin && /or/i.test(value);
    if (isJoin) continue;
    terms.push({ ...(before || { field: field && unquoted(field), group: terms.length }), text: unquoted(value) });
  }
  return terms;
}

// One bare name may be the start of a longer one. Several can only mean those hosts, and so does a stray among them.
function withHostsNamed(terms) {
  const isList = ({ text }) => /\[\d.*\]/.test(text);
  const bare = terms.filter((term) => !term.field);
  const names = new Set(bare.filter((term) => bare.length > MOST_WORDS || isList(term) || term.text.includes("*") || rowsNamed(term.text).length));
  if (names.size < 2 && !bare.some(isList)) return terms;
  const isHost = (term) => names.has(term) || (!term.field && !rowsWithWord(term.text).length);
  return terms.map((term) => (isHost(term) ? { ...term, field: "host" } : term));
}

// Gives its `rows`, what of it is `missing`, and a way to find what is `near` that.
function findTerm({ field, text }) {
  const name = field?.toLowerCase();
  const found = (rows, near) => ({ rows, near, missing: rows.length ? [] : [field ? termFor(field, text) : text] });
  if (/\w.*\*|\*.*\w/.test(text) && name !== "why") {
    const fits = wildcard(text);
    const rows = !field || name === "host" ? data.rows.filter((row) => fits(data.host[row])) : rowsWhere(columnsCalled(field), fits);
    if (rows.length) return found(rows);
  }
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

// `*` stands for any text, as in a shell. Each piece is taken where it first comes, so no pattern is slow.
function wildcard(pattern) {
  const [first, ...middle] = pattern.toLowerCase().split("*");
  const last = middle.pop();
  return (text) => {
    const lower = (text ?? "").toLowerCase();
    const end = middle.reduce((from, piece) => (lower.includes(piece, from) ? lower.indexOf(piece, from) + piece.length : Infinity), first.length);
    return lower.startsWith(first) && lower.endsWith(last) && end + last.length <= lower.length;
  };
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
