// Taking a view away: its address, its hosts' names, or a file for a spreadsheet.

// What is copied gets pasted into shells and spreadsheets, so a name that either would act on is left out.
const isPlainName = (name) => /^[\p{L}\p{N}_][\p{L}\p{N}._:@/+-]*$/u.test(name);

// As `hearank top --format hostlist` writes it.
function foldHostlist(names) {
  const [plain, numbered] = [[], new Map()];
  for (const name of new Set(names)) {
    const [, prefix, digits] = name.match(/^(.*?)([0-9]{1,18})$/) ?? [];
    if (!digits) plain.push(name);
    else if (numbered.has(prefix)) numbered.get(prefix).push(digits);
    else numbered.set(prefix, [digits]);
  }
  const folded = [...numbered].map(([prefix, all]) => prefix + (all.length === 1 ? all[0] : `[${foldNumbers(all)}]`));
  return [...plain, ...folded].sort().join(",");
}

function foldNumbers(numbers) {
  const runs = [];
  for (const digits of numbers.sort((a, b) => a.length - b.length || (a < b ? -1 : 1))) {
    const run = runs.at(-1);
    if (run && digits === String(BigInt(run.last) + 1n).padStart(run.first.length, "0")) run.last = digits;
    else runs.push({ first: digits, last: digits });
  }
  return runs.map(({ first, last }) => (first === last ? first : `${first}-${last}`)).join(",");
}

function copyNames(names, write) {
  const plain = names.filter(isPlainName);
  const odd = names.length - plain.length;
  const leftOut = odd ? ` Left out: ${countOf(odd, "name")} that a shell could misread. The CSV has all.` : "";
  if (plain.length) copy(write(plain), countOf(plain.length, "host"), leftOut + beyondTheReport());
  else byId("taken").textContent = `There is nothing to copy.${leftOut}`;
}

const beyondTheReport = () => (data.leftOut ? " Hosts that are not in this report are missing: use hearank top." : "");

// Browsers keep the clipboard from pages that are served without TLS.
async function copy(text, what, more = "") {
  const copied = await navigator.clipboard?.writeText(text).then(() => true, () => false);
  byId("taken").textContent = (copied ? `Copied ${what}.` : `Press Ctrl+C or ⌘C to copy ${what}.`) + more;
  if (copied) return;
  Object.assign(byId("to-copy"), { value: text, hidden: false });
  byId("to-copy").focus();
  byId("to-copy").select();
}

function csvCell(value) {
  const text = typeof value === "string" && /^\s*[=+@-]/.test(value) ? `'${value}` : String(value ?? "");
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

// `columns` are pairs of a heading and a function of the row. The mark at the start tells Excel that it is UTF-8.
function download(name, rows, columns) {
  const all = [...columns, ["as_of", () => isoTime(data.asOf)], ["simulated", () => data.simulated]];
  const lines = [all.map(([heading]) => heading), ...rows.map((row) => all.map(([, of]) => of(row)))];
  const file = new Blob(["\ufeff", ...lines.map((cells) => `${cells.map(csvCell).join(",")}\n`)], { type: "text/csv" });
  const href = URL.createObjectURL(file);
  html("a", { href, download: `hearank-${name}-${isoTime(data.asOf).slice(0, 10)}.csv` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

const TAKE = {
  link: () => copy(location.href, "this view's address"),
  hostlist: () => copyNames(matching.map(slurmName), foldHostlist),
  names: () => copyNames(matching.map((row) => data.host[row]), (names) => names.join("\n")),
  hosts() {
    download("hosts", matching, [
      ["host", (row) => data.host[row]],
      ["rank", (row) => data.rank[row]],
      ["probability", (row) => data.risk[row] && data.risk[row] / 1e6],
      ["status", (row) => (FILTERS.down(row) ? "down" : "ranked")],
      ["reason", (row) => valueOf(data.reason, row)],
      ["incidents", (row) => data.count[row]],
      ["unobserved_since", (row) => (FILTERS.unobserved(row) ? isoTime(data.statusSince[row]) : null)],
      ["pin", (row) => pinOf(row) && sayPin(pinOf(row))],
      ["host_status", statusOf],
      ["status_since", (row) => data.statusSince[row] && isoTime(data.statusSince[row])],
      ["status_cause", causeOf],
      ...data.metadata.map((field) => [`meta.${field.name}`, (row) => valueOf(field, row)]),
    ]);
    byId("taken").textContent = `Downloaded ${countOf(matching.length, "host")}.${beyondTheReport()}`;
  },
  actions() {
    const keys = ["id", "action", "host", "slot", "gpu", "serial", "why", "evidence_at"];
    download("actions", data.actions, keys.map((key) => [key, (action) => action[key]]));
  },
};
