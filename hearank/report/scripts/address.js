// What the reader has chosen. All of it is in the address, so that any view can be shared.
// Whatever takes them elsewhere makes an entry in the history. Closing the sheet takes back those that it made.

const NO_SHEET = { host: "", gpu: "", job: "", hosts: "", at: "", compare: "", from: "" };
const USUAL_VIEW = { q: "", show: "all", sort: "rank", order: "ascending", page: 1, level: "", ...NO_SHEET };
const CHOICES = { show: Object.keys(FILTERS), sort: Object.keys(SORT_KEYS), order: ["ascending", "descending"] };
const view = { ...USUAL_VIEW };
const sheetOf = (choices) => Object.fromEntries(Object.keys(NO_SHEET).map((name) => [name, choices[name]]));
const hasSheet = () => view.host || view.gpu || view.job || view.hosts || view.compare;

function readAddress(hash) {
  const given = new URLSearchParams(hash.slice(1));
  const isValid = ([name, value]) => Object.hasOwn(USUAL_VIEW, name) && (CHOICES[name]?.includes(value) ?? true);
  return { ...USUAL_VIEW, ...Object.fromEntries([...given].filter(isValid)), page: parseInt(given.get("page")) || 1 };
}

function addressOf(choices) {
  const chosen = String(new URLSearchParams(Object.entries(choices).filter(([name, value]) => value !== USUAL_VIEW[name])));
  return location.href.split("#")[0] + (chosen && `#${chosen}`);
}

function draw() {
  if (!data) return;
  keepingFocus(() => [drawTable, drawMap, drawSheet, drawOffer].forEach((part) => part()));
}

function changeView(changes) {
  Object.assign(view, changes);
  byId("taken").textContent = "";
  draw();
  history.replaceState(history.state, "", addressOf(view));
}

function followAddress() {
  Object.assign(view, readAddress(location.hash));
  byId("taken").textContent = "";
  draw();
  byId("sheet").scrollTop = history.state?.scrolled ?? 0;
}

function goTo(section, focus = section) {
  history.pushState(null, "");
  if (focus === section) section.tabIndex = -1;
  section.scrollIntoView();
  focus.focus({ preventScroll: true });
}

let opener; // the link that opened the sheet

// `sheets` counts the entries since the page itself. It stays 0 for a reader who came by a link to a sheet.
function openSheet(link, hash = link.hash) {
  const [sheet, wanted] = [byId("sheet"), sheetOf(readAddress(hash))];
  if (sheet.open && addressOf(wanted) === addressOf(sheetOf(view))) return;
  const before = history.state?.sheets ?? 0;
  if (sheet.open) history.replaceState({ sheets: before, scrolled: sheet.scrollTop }, "");
  else opener = whereIs(link);
  history.pushState({ sheets: sheet.open ? before && before + 1 : 1 }, "");
  changeView(wanted);
  sheet.scrollTop = 0;
  byId("close").focus();
}

function onSheetClosed() {
  if (byId("sheet").open) return;
  if (hasSheet()) {
    changeView(NO_SHEET);
    if (history.state?.sheets) history.go(-history.state.sheets);
  }
  findAgain(opener)?.focus({ preventScroll: true });
}
