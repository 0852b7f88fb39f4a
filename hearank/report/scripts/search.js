// The search. A host must match every term, but of several values for one field, any will do.

const TERM = /(?:("(?:\\.|[^"\\])*"|[^\s="]+)\s*=\s*)?("(?:\\.|[^"\\])*"?|\S*)/g;
const quoted = (text) => (/^[^\s="\\]+$/.test(text) ? text : `"${text.replace(/["\\]/g, "\\$&")}"`);
const unquoted = (text) => (text.startsWith('"') ? text.replace(/^"|\\(.)|"$/g, "$1") : text);
const searchFor = (fields, values) => values.flatMap((value, at) => (value === null ? [] : `${quoted(fields[at])}=${quoted(value)}`)).join(" ");
const wordsOf = (text) => text.toLowerCase().split(/[\s,;:()]+/);

// Throws a RangeError that says what is wrong with the search.
function matcher(query) {
  const tests = new Map();
  for (const [, field, value] of query.matchAll(TERM)) {
    const text = unquoted(value).toLowerCase();
    if (!text) continue;
    const name = field ? unquoted(field).toLowerCase() : namesHosts(text) ? "host" : undefined;
    const key = name ?? Symbol();
    tests.set(key, [...(tests.get(key) ?? []), name ? fieldTest(name, text) : wordTest(text)]);
  }
  const groups = [...tests.values()];
  return (row) => groups.every((group) => group.some((test) => test(row)));
}

const HOSTLIST_ITEM = /([^,[\]]+)(?:\[([\d,-]+)\]([^,[\]]*))?/g;

// A host list, or a whole name that begins no other. Several of those can only mean several hosts.
function namesHosts(text) {
  const holders = data.rows.filter((row) => data.lowerNames[row].includes(text));
  return holders.length ? holders.length === 1 && isNamed(holders[0], text) : /[[,]/.test(text);
}

function hostsTest(text) {
  const tests = [...text.matchAll(HOSTLIST_ITEM)].map(([, prefix, ranges, suffix]) => {
    if (!ranges) return (row) => isNamed(row, prefix);
    const ends = ranges.split(",").map((range) => range.split("-"));
    const holds = (digits) => ends.some(([low, high = low]) => +low <= +digits && +digits <= +high && digits === String(+digits).padStart(low.length, "0"));
    return (row) => {
      const [digits] = slurmName(row).slice(prefix.length).match(/^\d+/) ?? [];
      return digits && holds(digits) && isNamed(row, prefix + digits + suffix);
    };
  });
  return (row) => isNamed(row, text) || tests.some((test) => test(row));
}

function fieldTest(name, text) {
  if (name === "host") return hostsTest(text);
  const field = data.metadata.find((field) => field.name.toLowerCase() === name);
  // An inventory often has a `status` of its own.
  const columns = [field, name === "status" && data.status].filter(Boolean);
  if (columns.length) return codedTest(columns, (value) => value.toLowerCase() === text);
  if (name === "why") return codedTest([data.reason, data.statusCause], (why) => why.toLowerCase().includes(text));
  const fields = [...new Set(["host", "status", "why", ...data.metadata.map((field) => field.name)])];
  throw new RangeError(`There is no field “${name}”. The fields are: ${fields.join(", ")}.`);
}

// A word is sought in names. Only if none has it may it be a card, or a whole word of a host's metadata, status or reason.
function wordTest(word) {
  if (data.lowerNames.some((name) => name.includes(word))) return (row) => data.lowerNames[row].includes(word);
  const card = findCard(word) ?? (/^gpu-.{4}/.test(word) ? data.cards.gpu.findIndex((gpu) => gpu.toLowerCase().startsWith(word)) : -1);
  if (card >= 0) {
    const hosts = recordsWith(data.installations, "card", card).map((installation) => installation.host);
    return (row) => hosts.includes(data.host[row]);
  }
  if (!/\p{L}/u.test(word)) return () => false;
  const hasWord = (text) => text.toLowerCase() === word || wordsOf(text).includes(word);
  const test = codedTest([...data.metadata, data.reason, data.status, data.statusCause], hasWord);
  return (row) => isNamed(row, word) || test(row);
}

// Whether a row passes in any of these columns.
function codedTest(columns, test) {
  const passes = columns.map((coded) => coded.values.map(test));
  return (row) => columns.some((coded, at) => passes[at][coded.codes[row]]);
}
