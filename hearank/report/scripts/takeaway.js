// Taking a view away: its address, its hosts' names, or a file for a spreadsheet.

// Each gives the `text`, `what` that is, and any `more` to say of it.
const COPIES = {
  link: () => ({ text: addressOf(view), what: "this view's address" }),
  sheet: () => byId("sheet").open && { text: addressOf(sheetOf(view)), what: "its address" },
  exclude: () => lineToCopy("exclude", "the hosts to exclude"),
  "half-1": () => lineToCopy("half-1", "the first group"),
  "half-2": () => lineToCopy("half-2", "the second group"),
  hostlist: () => namesToCopy(matching.map(slurmName), foldHostlist),
  names: () => namesToCopy(matching.map((row) => data.host[row]), (names) => names.join("\n")),
};
let offered; // which of those is in the box

function namesToCopy(names, write) {
  const plain = names.filter(isPlainName);
  const odd = names.length - plain.length;
  const leftOut = odd ? ` Left out: ${countOf(odd, "name")} that a shell could misread. The CSV has all.` : "";
  return { text: write(plain), what: countOf(plain.length, "host"), more: leftOut + caveats() };
}

const lineToCopy = (id, what) => byId("sheet").open && byId(id) && { text: byId(id).textContent, what };
const caveats = () => (missed && ` ${missed}`) + (data.leftOut ? " Hosts that are not in this report are missing: use hearank top." : "");

async function copy(button) {
  const { text, what, more } = COPIES[button.dataset.copy]();
  (button.closest("#sheet") ? byId("close") : button).parentElement.append(byId("copied"));
  const isCopied = text && (await navigator.clipboard?.writeText(text).then(() => true, () => false));
  offered = text && !isCopied ? button.dataset.copy : undefined;
  show(byId("taken"), text ? `Copied ${what}.` : "There is nothing to copy.", more);
  drawOffer();
  if (!offered) return;
  byId("to-copy").focus();
  byId("to-copy").select();
}

// Browsers keep the clipboard from pages that are served without TLS. The box that stands in for it follows the view.
function drawOffer() {
  if (offered && !COPIES[offered]()) offered = undefined;
  byId("to-copy").hidden = !offered;
  if (!offered) return;
  const { text, what, more } = COPIES[offered]();
  show(byId("taken"), `Press Ctrl+C or ⌘C in the box to copy ${what}.`, more);
  if (byId("to-copy").value !== text) byId("to-copy").value = text;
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

const DOWNLOADS = {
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
    offered = undefined;
    drawOffer();
    byId("takeaway").append(byId("copied"));
    show(byId("taken"), `Downloaded ${countOf(matching.length, "host")}.`, caveats());
  },
  actions() {
    const keys = ["id", "action", "task", "host", "slot", "gpu", "serial", "why", "evidence_at"];
    download("actions", data.actions, keys.map((key) => [key, (action) => action[key]]));
  },
};
