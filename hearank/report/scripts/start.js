// What each key and click does. Listeners are on the page as a whole, since its parts come and go.

const CLICKS = {
  "[data-sort]": ({ dataset }) => sortBy(dataset.sort),
  "[data-show], [data-domain]": ({ dataset }) => showOnly(dataset),
  "[data-copy]": copy,
  "[data-download]": ({ dataset }) => DOWNLOADS[dataset.download](),
  "#previous": () => turnPage(-1),
  "#next": () => turnPage(1),
  "#close": () => byId("sheet").close(),
  "a.host, a.gpu": openSheet,
  "a.ask": askAfresh,
  "#ask-again": askAgain,
  // Following such a link would take the reader's choices out of the address.
  'a[href^="#"]': (link) => goTo(byId(link.hash.slice(1))),
};

// The sheet's own scroll bar counts as the sheet, though its events look like the backdrop's.
const isOnBackdrop = (event) => event.target === byId("sheet") && event.clientX < event.target.getBoundingClientRect().left;
let pressedBackdrop = false;

function onClick(event) {
  // The second click of a double one lands on whatever the first has opened.
  const isEcho = event.detail > 1 && byId("sheet").open;
  if (pressedBackdrop && isOnBackdrop(event) && !isEcho) return byId("sheet").close();
  const selector = Object.keys(CLICKS).find((one) => event.target.closest(one));
  if (!selector || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const element = event.target.closest(selector);
  if (!isEcho) ready.then(() => CLICKS[selector](element));
}

function onKey(event) {
  if (event.target.matches(".tile")) moveOnMap(event);
  if (event.key !== "/" || event.target.matches("input, textarea") || document.querySelector("dialog[open]")) return;
  event.preventDefault();
  byId("search").focus();
}

addEventListener("pointerdown", (event) => (pressedBackdrop = isOnBackdrop(event)));
addEventListener("click", onClick);
addEventListener("keydown", onKey);
addEventListener("submit", onAsked);
addEventListener("hashchange", followAddress);
byId("search").addEventListener("input", ({ target }) => changeView({ q: target.value, page: 1 }));
byId("show").addEventListener("change", ({ target }) => changeView({ show: target.value, page: 1 }));
byId("level").addEventListener("change", ({ target }) => changeView({ level: target.value }));
byId("tiles").addEventListener("focusin", ({ target }) => enterMapAt(target));
byId("sheet").addEventListener("close", onSheetClosed);

followAddress();
const ready = unpack(byId("data").text).then((unpacked) => {
  data = unpacked;
  checkExpiry();
  setInterval(checkExpiry, 60_000);
  draw();
  document.body.dataset.ready = "";
  if (!data.followSeconds) return;
  following.timer = setTimeout(follow, 1000 * data.followSeconds);
  document.addEventListener("visibilitychange", follow);
});
