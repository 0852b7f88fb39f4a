// What the reader has chosen. All of it is in the address, so that any view can be shared.
// Choosing a group of hosts makes an entry in the history. So does opening the sheet, and closing it takes that back.

const USUAL_VIEW = { q: "", show: "all", sort: "rank", order: "ascending", page: 1, level: "", host: "", gpu: "" };
const CHOICES = { show: Object.keys(FILTERS), sort: Object.keys(SORT_KEYS), order: ["ascending", "descending"] };
const view = { ...USUAL_VIEW };

function readAddress(hash) {
  const given = new URLSearchParams(hash.slice(1));
  const isValid = ([name, value]) => Object.hasOwn(USUAL_VIEW, name) && (CHOICES[name]?.includes(value) ?? true);
  return { ...USUAL_VIEW, ...Object.fromEntries([...given].filter(isValid)), page: parseInt(given.get("page")) || 1 };
}

function addressOfView() {
  const chosen = String(new URLSearchParams(Object.entries(view).filter(([name, value]) => value !== USUAL_VIEW[name])));
  return location.href.split("#")[0] + (chosen && `#${chosen}`);
}

function draw() {
  if (!data) return;
  keepingFocus(() => [drawTable, drawMap, drawSheet].forEach((part) => part()));
}

function changeView(changes) {
  Object.assign(view, changes);
  byId("taken").textContent = "";
  byId("to-copy").hidden = true;
  draw();
  history.replaceState(history.state, "", addressOfView());
}

function followAddress() {
  Object.assign(view, readAddress(location.hash));
  draw();
}

let opener; // the link that opened the sheet

function openSheet(link) {
  const { host, gpu } = readAddress(link.hash);
  if (!byId("sheet").open) {
    opener = whereIs(link);
    history.pushState({ openedHere: true }, "");
  }
  changeView({ host, gpu });
  byId("sheet").scrollTop = 0;
  byId("close").focus();
}

function onSheetClosed() {
  if (byId("sheet").open) return;
  if (view.host || view.gpu) {
    const openedHere = history.state?.openedHere;
    changeView({ host: "", gpu: "" });
    if (openedHere) history.back();
  }
  findAgain(opener)?.focus();
}

// Drawing replaces elements, so the one in focus is remembered by where it is and what it says.
const sayingOf = (element) => element.getAttribute("href") ?? element.dataset.domain ?? element.textContent;
const alikeIn = ({ within, name, saying }) => [...(byId(within)?.querySelectorAll(name) ?? [])].filter((other) => sayingOf(other) === saying);
const findAgain = (place) => place && (alikeIn(place)[place.number] ?? alikeIn(place)[0]);

function whereIs(element) {
  const place = { within: element.parentElement.closest("[id]")?.id, name: element.localName, saying: sayingOf(element) };
  return { ...place, number: alikeIn(place).indexOf(element) };
}

function keepingFocus(work) {
  const focused = document.activeElement;
  const place = focused !== document.body && whereIs(focused);
  work();
  if (!place || focused.isConnected || document.activeElement !== document.body) return;
  (findAgain(place) ?? (place.within === "table" ? byId("search") : null))?.focus({ preventScroll: true });
}
