// A served page asks for itself again, and takes over what has changed without moving the reader.

// So that a page that is costly to build keeps the server busy for a fifth of the time at most.
const RESTS_A_BUILD = 4;
const [PATIENCE_MS, LONGEST_MS] = [15_000, 300_000];
const SIGNED_OUT = Symbol();
const following = { tag: null, timer: null, busy: false, answered: Date.now(), took: 0 };

async function follow() {
  if (following.busy || document.hidden) return;
  clearTimeout(following.timer);
  following.busy = true;
  const began = performance.now();
  // A frozen server takes the request and never answers. A large fleet's may only be slow, so the request stands.
  const overdue = setTimeout(sayTrouble, PATIENCE_MS + 2 * following.took, "is slow to answer, or frozen");
  const trouble = await catchUp().catch(() => "does not answer");
  clearTimeout(overdue);
  sayTrouble(trouble);
  following.busy = false;
  following.took = trouble ? 0 : performance.now() - began;
  following.timer = setTimeout(follow, Math.max(1000 * data.followSeconds, Math.min(RESTS_A_BUILD * following.took, LONGEST_MS)));
}

function sayTrouble(trouble) {
  keepingPlace(() => {
    byId("unreachable").hidden = !trouble;
    const what = trouble === SIGNED_OUT ? sessionEnded() : [`The server ${trouble}.`];
    show(byId("unreachable"), ...(trouble ? [...what, ` This page is as it was at ${moment(following.answered / 1000)} UTC.`] : []));
    drawBanners();
  });
}

// Says what kept it from doing so, if anything did.
async function catchUp() {
  const headers = following.tag ? { "If-None-Match": following.tag } : {};
  const reply = await fetch(location.href, { headers, cache: "no-store", redirect: "manual", signal: AbortSignal.timeout(LONGEST_MS) });
  if (asksToSignIn(reply)) return SIGNED_OUT;
  if (reply.status !== 304) {
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    if (!page.getElementById("data")) return whyNoPage(reply, page);
    if (page.getElementById("script").text !== byId("script").text) return location.reload(); // hearank was upgraded
    if (page.getElementById("data").text !== byId("data").text) data = await unpack(page.getElementById("data").text);
    keepingPlace(() => takeOver(page));
    following.tag = reply.headers.get("ETag");
  }
  following.answered = Date.now();
}

function whyNoPage({ status, type }, page) {
  if (page.getElementById("waiting")) return "has no list to give. Reload to see why";
  if (type === "opaqueredirect") return "sends this browser elsewhere, most likely to sign in. Reload to follow it";
  if ([401, 403, 429].includes(status)) return `refuses this browser (status ${status}). If a proxy sends the token, check that it is the right one`;
  if ([502, 503, 504].includes(status)) return `does not answer its proxy (status ${status})`;
  return `answers with something else (status ${status})`;
}

function takeOver(page) {
  for (const part of page.querySelectorAll("[data-part]")) patch(byId(part.id), part);
  document.title = page.title;
  document.documentElement.className = page.documentElement.className;
  checkExpiry();
  draw();
}

// A page left open, or a file that is no longer rewritten, must not go on looking fresh.
function checkExpiry() {
  if (data.expires && Date.now() / 1000 >= data.expires) document.documentElement.classList.add("stale");
}
