// The sheet that lies over the page, with one host, one card, or the answer to a question.

const STATUSES = {
  down: ["Down", "It has no rank until it is back."],
  silent: ["Silent", "It keeps its rank, but is out of the safe tier."],
  slow: ["Slow", "It keeps its rank, but is out of the safe tier."],
  unobserved: ["Unobserved", "Its failures may be missing."],
};
const isIncident = ({ kind }) => ["Incident", "Crash", "Ticket"].includes(kind);
const heading = (text, aside) => html("h3", { "data-key": text }, `${text} `, html("span", { class: "muted" }, aside));
const hint = (command, text) => html("p", { class: "more" }, html("code", {}, command), ` ${text}`);
const inCommand = (name, placeholder) => (isPlainName(name) ? name : placeholder);
const notice = (...children) => html("p", { class: "notice" }, ...children);

function drawSheet() {
  const sheet = byId("sheet");
  if (!hasSheet()) return sheet.open && sheet.close();
  if (!sheet.open) sheet.showModal();
  const [name, ...parts] = view.gpu ? cardSheet(view.gpu) : view.host ? hostSheet(view.host) : askedSheet();
  show(byId("sheet-name"), name);
  show(byId("sheet-body"), html("div", { "data-key": name }, parts));
  drawBanners();
}

// The sheet hides the page, and someone who follows a link to it may never see what the page warns of.
function drawBanners() {
  const banners = [...document.querySelectorAll("[data-banner]")].map((banner) => banner.cloneNode(true));
  for (const banner of banners) ["id", "role", "data-banner"].forEach((name) => banner.removeAttribute(name));
  for (const link of banners.flatMap((banner) => [...banner.querySelectorAll("a")])) link.replaceWith(link.textContent); // it leads behind the sheet
  show(byId("sheet-tags"), banners.filter((banner) => banner.matches(".tag")));
  show(byId("sheet-notices"), banners.filter((banner) => banner.matches(".notice")));
}

function hostSheet(typed) {
  const [row, ...others] = rowsNamed(typed);
  if (row === undefined || others.length) return [typed, noSuchHost(typed)];
  const [name, pin] = [data.host[row], pinOf(row)];
  // Each card of a shared incident has an entry for it, beside the host's own.
  const events = recordsWith(data.events, "host", name).filter(({ kind }) => kind !== "Shared incident");
  const installations = recordsWith(data.installations, "host", name);
  const cardMoves = installations.flatMap((installation) => moves(installation, ["Card in", "Card out"], { gpu: data.cards.gpu[installation.card] }));
  const present = installations.filter(({ until }) => until === null).sort((a, b) => naturally(a.slot ?? "", b.slot ?? ""));
  return [
    name,
    FILTERS.broken(row) && statusNotice(row),
    FILTERS.lacking(row) && notice(`The list lacks ${countOf(data.lacking[row], "failure")} of this host, recorded since it was made. Its rank and reason are from before.`),
    data.dismissedSince.includes(name) && notice("One of its failures was dismissed after this list was made. The next list will rank it without that failure."),
    data.notices.filter(({ rows }) => rows.includes(row)).map(({ text }) => notice(text)),
    pin && notice(html("b", {}, pin.tier ? `Pinned as ${pin.tier}` : "Exempt from all marks"), ` by ${pin.author} until ${moment(pin.expires)} UTC: ${pin.reason}`),
    data.rank[row] !== null && [html("p", {}, standing(row)), muted(valueOf(data.reason, row))],
    FILTERS.probation(row) && muted(`Back from a failure, and kept out of the safe tier until ${moment(data.probationUntil[row])} UTC.`),
    lastFailure(events.find(isIncident)),
    facts(data.metadata.map((field) => [field.name, valueOf(field, row)])),
    pinButtons(name, pin),
    actionList(data.actionsOf.get(name) ?? []),
    slowFigures("host", name),
    heading("Risk over time"),
    data.trend.length > 1 ? riskChart(row, events) : muted("There is no earlier list yet."),
    present.length > 0 && [heading("Cards"), cardTable(present)],
    !present.length && data.cardsLeftOut > 0 && muted("This report has room for the cards of the riskiest hosts only."),
    heading("Timeline", sayCut(events, data.eventsOfHosts.get(name))),
    timeline(withSwapsJoined([...events, ...cardMoves]), ({ gpu, cards }) => cards ?? (gpu && cardLink(gpu))),
    hint(`hearank explain ${inCommand(name, "HOST")}`, "gives every cause and incident, fit for a ticket."),
  ];
}

function noSuchHost(typed) {
  const meant = rowsNamed(typed).map((row) => data.host[row]);
  const near = (meant.length ? meant : hostsNear(typed)).slice(0, 5);
  return [
    html("p", {}, meant.length ? "Several hosts go by this name." : "This list has no host of this name."),
    near.length > 0 && [heading("Did you mean"), html("ul", { class: "near" }, near.map((name) => html("li", {}, hostLink(name))))],
    hint(`hearank explain ${inCommand(typed, "HOST")}`, data.leftOut ? `also knows the safest ${number(data.leftOut)}, for which this page has no room.` : "says if it is out of service."),
  ];
}

const lastFailure = (event) => event && html("p", { class: "last-failure" }, html("b", {}, "Last failure"), ` ${moment(event.start)} UTC: ${event.text} `, event.gpu && cardLink(event.gpu));
const sayCut = (shown, all) => all && `${number(shown.length)} of ${number(all)} entries: older ones are cut`;

function statusNotice(row) {
  const [name, meaning] = STATUSES[statusOf(row)];
  const since = html("b", {}, `${name} since ${moment(data.statusSince[row])} UTC`);
  const cause = causeOf(row) && ` (${causeOf(row)})`;
  return html("p", { class: `notice ${statusOf(row)}` }, since, `, ${lasted(data.asOf - data.statusSince[row]) || "just now"}`, cause, `. ${meaning}`);
}

function standing(row) {
  return [
    html("b", {}, `Rank ${number(data.rank[row])} of ${number(data.ranked)}.`),
    ` Its chance of failing within ${countOf(data.horizon, "day")} is `,
    html("b", {}, percent(data.risk[row])),
    `, ${+(data.risk[row] / data.fleetRisk).toPrecision(2)} times the fleet's mean.`,
  ];
}

function cardSheet(typed) {
  const card = findCard(typed);
  if (card === undefined) return [typed, html("p", {}, "This report does not hold this card."), hint("hearank explain GPU", "knows them all.")];
  const [gpu, serial, incidents, risk] = ["gpu", "serial", "incidents", "risk"].map((column) => data.cards[column][card]);
  const installations = recordsWith(data.installations, "card", card);
  const { host, slot, until } = installations.find((installation) => installation.until === null) ?? installations.at(-1);
  const events = recordsWith(data.events, "gpu", gpu);
  const chance = risk && [` Its chance of failing within ${countOf(data.horizon, "day")} is `, html("b", {}, percent(risk)), "."];
  return [
    gpu,
    html("p", {}, until === null ? "This card is in " : "This card is in no host. It was last in ", hostLink(host), slot && `, slot ${slot}`, ".", chance || null),
    facts([["Serial", serial], ["Incidents of its own", number(incidents)], ["Hosts so far", number(new Set(installations.map((installation) => installation.host)).size)]]),
    actionList(data.actions.filter((action) => action.gpu === gpu)),
    slowFigures("gpu", gpu),
    heading("Timeline", sayCut(events, data.eventsOfCards.get(gpu))),
    timeline([...events, ...installations.flatMap((installation) => moves(installation, ["Put into", "Taken out of"], { host: installation.host }))], ({ host }) => hostLink(host)),
    hint(`hearank evidence ${inCommand(gpu, "GPU")} --out evidence.txt`, "writes its whole record, for the vendor."),
  ];
}

function moves({ since, until, slot }, [came, left], subject) {
  const move = (kind, start) => (start === null ? [] : [{ kind, start, seconds: 0, text: slot && `slot ${slot}`, ...subject }]);
  return [...move(came, since), ...move(left, until)];
}

// A swap stands for the card that left and the one that came.
function withSwapsJoined(events) {
  const isPartOf = (swap, move) => swap.kind === "Swap" && move.kind.startsWith("Card") && move.start === swap.start && move.text === swap.text;
  const cardsOf = (swap) =>
    ["out", "in"].flatMap((way) => events.filter((move) => isPartOf(swap, move) && move.kind === `Card ${way}`).flatMap(({ gpu }) => [` ${way}: `, cardLink(gpu)]));
  return events.filter((event) => !events.some((swap) => isPartOf(swap, event))).map((event) => (event.kind === "Swap" ? { ...event, cards: cardsOf(event) } : event));
}

function actionList(actions) {
  const item = ({ task, host, slot, gpu, why, id }) =>
    html(
      "li",
      { "data-key": id },
      tag(task),
      html("p", {}, slot && html("span", {}, host ? `slot ${slot}` : slot), gpu && cardLink(gpu)),
      html("code", { class: "muted" }, id),
      html("small", {}, why),
      answerButtons({ id, task, host, slot, gpu }),
    );
  return actions.length > 0 && [heading("Actions"), html("ul", { class: "actions" }, actions.map(item))];
}

const slowFigures = (key, name) => [...byId("slow").querySelectorAll("figure")].filter(({ dataset }) => dataset[key] === name).map((figure) => figure.cloneNode(true));

function cardTable(installations) {
  const cell = (name, text) => html(name, { class: "number" }, text);
  const rows = installations.map(({ card, slot }) => {
    const [gpu, incidents, risk] = ["gpu", "incidents", "risk"].map((column) => data.cards[column][card]);
    const cells = [html("td", {}, slot ?? "–"), html("td", {}, cardLink(gpu)), cell("td", number(incidents)), cell("td", risk ? percent(risk) : "–")];
    return html("tr", { "data-key": gpu }, cells);
  });
  const headings = html("tr", {}, html("th", {}, "Slot"), html("th", {}, "Card"), cell("th", "Incidents"), cell("th", "Risk"));
  return html("table", { class: "cards" }, html("thead", {}, headings), html("tbody", {}, rows));
}

function lengthOf({ start, seconds }) {
  if (seconds !== null) return lasted(seconds);
  return start < data.asOf ? `${lasted(data.asOf - start)}, and still going on` : "still going on";
}

function timeline(events, linkOf) {
  if (!events.length) return muted("Nothing is on record.");
  const item = (event) =>
    html(
      "li",
      { class: isIncident(event) ? "failure" : "", "data-key": `${event.kind} ${event.start}` },
      html("time", {}, moment(event.start)),
      html("p", {}, html("b", {}, event.kind), " ", lengthOf(event), " ", linkOf(event), html("small", {}, event.text, event.by && ` · by ${event.by}`), eventButtons(event)),
    );
  return [html("ol", { class: "timeline" }, events.sort((a, b) => b.start - a.start).map(item)), html("p", { class: "more" }, "Times are UTC.")];
}
