// What each key and click does. Listeners are on the page as a whole, since its parts come and go.

const CLICKS = {
  "[data-sort]": ({ dataset }) => sortBy(dataset.sort),
  "[data-show], [data-domain]": ({ dataset }) => showOnly(dataset),
  "[data-take]": ({ dataset }) => TAKE[dataset.take](),
  "#previous": () => changeView({ page: view.page - 1 }),
  "#next": () => changeView({ page: view.page + 1 }),
  "#close": () => byId("sheet").close(),
  "a.host, a.gpu": openSheet,
  // Following such a link would take the reader's choices out of the address.
  'a[href^="#"]'(link) {
    const section = byId(link.hash.slice(1));
    section.tabIndex = -1;
    section.focus({ preventScroll: true });
    section.scrollIntoView();
  },
};

function onClick(event) {
  if (event.target === byId("sheet")) return event.target.close();
  const selector = Object.keys(CLICKS).find((one) => event.target.closest(one));
  if (!selector || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const element = event.target.closest(selector);
  ready.then(() => CLICKS[selector](element));
}

function onKey(event) {
  if (event.target.matches(".tile")) moveOnMap(event);
  if (event.key !== "/" || event.target.matches("input, textarea") || byId("sheet").open) return;
  event.preventDefault();
  byId("search").focus();
}

// A page left open, or a file that is no longer rewritten, must not go on looking fresh.
function checkExpiry() {
  if (data.expires && Date.now() / 1000 >= data.expires) document.documentElement.classList.add("stale");
}

addEventListener("click", onClick);
addEventListener("keydown", onKey);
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
