// A served page asks for itself again, and takes over what has changed without moving the reader.

// So that a page that is costly to build keeps the server busy for a fifth of the time at most.
const RESTS_A_BUILD = 4;
const following = { tag: null, timer: null, busy: false, answered: Date.now() };

async function follow() {
  if (following.busy) return;
  clearTimeout(following.timer);
  following.busy = true;
  const began = performance.now();
  const trouble = !document.hidden && (await catchUp().catch(() => "does not answer"));
  const since = moment(following.answered / 1000);
  Object.assign(byId("unreachable"), { hidden: !trouble, textContent: trouble ? `The server ${trouble}, so this page is as it was at ${since} UTC.` : "" });
  drawBanners();
  following.busy = false;
  const rest = Math.min(RESTS_A_BUILD * (performance.now() - began), 300_000);
  following.timer = setTimeout(follow, Math.max(1000 * data.followSeconds, rest));
}

// Says what kept it from doing so, if anything did.
async function catchUp() {
  const reply = await fetch(location.href, { cache: "no-store", headers: following.tag ? { "If-None-Match": following.tag } : {} });
  if (reply.status !== 304) {
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    if (!page.getElementById("data")) return `has no list to give (status ${reply.status})`;
    if (page.getElementById("script").text !== byId("script").text) return location.reload(); // hearank was upgraded
    if (page.getElementById("data").text !== byId("data").text) data = await unpack(page.getElementById("data").text);
    keepingPlace(() => takeOver(page));
    following.tag = reply.headers.get("ETag");
  }
  following.answered = Date.now();
}

function takeOver(page) {
  for (const details of document.querySelectorAll("details[open]")) page.getElementById(details.id)?.setAttribute("open", "");
  for (const part of page.querySelectorAll("[data-part]")) {
    if (!part.isEqualNode(byId(part.id))) byId(part.id).replaceWith(part);
  }
  document.title = page.title;
  document.documentElement.className = page.documentElement.className;
  draw();
}

function keepingPlace(work) {
  const topOf = (id) => byId(id).getBoundingClientRect().top;
  const inView = [...document.querySelectorAll("main section[id]")].find((section) => section.getBoundingClientRect().bottom > 0);
  const [before, scrolled] = [inView && topOf(inView.id), byId("sheet").scrollTop];
  keepingFocus(work);
  if (inView && scrollY > 0) scrollBy(0, topOf(inView.id) - before);
  byId("sheet").scrollTop = scrolled;
}
