// Drawing again changes only what differs. Whatever stays keeps the reader's selection, focus and place.

// Siblings that may come, go or change places say which they are with `data-key`.
const keyOf = (node) => `${node.nodeName} ${node.id ?? ""} ${node.dataset?.key ?? ""}`;
const READERS_OWN = ["open", "tabindex"];

function show(parent, ...children) {
  patchChildren(parent, html("div", {}, children));
}

function patch(node, fresh) {
  if (node.isEqualNode(fresh)) return;
  if (!(node instanceof Element)) return void (node.data = fresh.data);
  for (const name of new Set([...node.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (READERS_OWN.includes(name) || node.getAttribute(name) === fresh.getAttribute(name)) continue;
    if (fresh.hasAttribute(name)) node.setAttribute(name, fresh.getAttribute(name));
    else node.removeAttribute(name);
  }
  patchChildren(node, fresh);
}

function patchChildren(parent, fresh) {
  const spare = groupedBy(parent.childNodes, (node) => [keyOf(node)]);
  const take = (node, fits) => {
    const alike = spare.get(keyOf(node)) ?? [];
    const at = alike.findIndex(fits);
    return at < 0 ? undefined : alike.splice(at, 1)[0];
  };
  const wanted = [...fresh.childNodes];
  const unchanged = wanted.map((node) => take(node, (old) => old.isEqualNode(node)));
  const kept = wanted.map((node, at) => unchanged[at] ?? take(node, () => true));
  for (const node of [...spare.values()].flat()) node.remove();
  let last;
  const next = () => (last ? last.nextSibling : parent.firstChild);
  for (const [at, node] of wanted.entries()) {
    const placed = kept[at] ?? node;
    if (kept[at] && !unchanged[at]) patch(placed, node);
    // Moving an element would cost it its selection, so the blanks between elements give way.
    while (kept[at] instanceof Element && next() instanceof Text) next().remove();
    if (next() !== placed) parent.insertBefore(placed, next());
    last = placed;
  }
}

// What the reader is looking at stays where it is on the screen, though things come and go above it.
function keepingPlace(work) {
  const [scroller, content] = byId("sheet").open ? [byId("sheet"), byId("sheet-body")] : [document.documentElement, document.body];
  const topOf = (element) => element.getBoundingClientRect().top;
  const inView = (element) => element.getBoundingClientRect().bottom > 0 && !element.closest("td");
  const landmarks = [...content.querySelectorAll("h2, h3, p, li, table")].filter(inView).map((element) => [element, topOf(element)]);
  const isAtTop = scroller.scrollTop === 0;
  keepingFocus(work);
  const [landmark, before] = landmarks.find(([element]) => element.isConnected) ?? [];
  if (landmark && !isAtTop) scroller.scrollTop += topOf(landmark) - before;
}

// An element that has to move loses the focus, so that is remembered by where it is and what it says.
const sayingOf = (element) => element.getAttribute("href") ?? element.dataset.domain ?? element.textContent;
const alikeIn = ({ within, name, saying }) => [...(byId(within)?.querySelectorAll(name) ?? [])].filter((other) => sayingOf(other) === saying);
const findAgain = (place) => place && (alikeIn(place)[place.number] ?? alikeIn(place)[0]);

function whereIs(element) {
  const place = { within: element.parentElement.closest("[id]")?.id, name: element.localName, saying: sayingOf(element) };
  return { ...place, number: alikeIn(place).indexOf(element) };
}

function keepingFocus(work) {
  const place = document.activeElement !== document.body && whereIs(document.activeElement);
  work();
  if (!place || document.activeElement !== document.body) return;
  (findAgain(place) ?? (place.within === "table" ? byId("search") : null))?.focus({ preventScroll: true });
}
