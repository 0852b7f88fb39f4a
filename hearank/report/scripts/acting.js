// Making changes, on a page whose server allows them. The server adds #account, which says what this reader may do.

const actButton = (label, act, about, details) =>
  html("button", { "data-act": act, "data-about": about, "data-details": JSON.stringify(details), "aria-label": `${label}: ${about}` }, label);
// The style shows these to those who may act.
const acts = (...buttons) => (byId("account")?.matches("[data-can-act]") ? html("span", { class: "acts" }, buttons) : null);

function answerButtons({ id, task, host, slot, gpu }) {
  const about = `${task} ${[host, gpu ?? (host && slot ? `slot ${slot}` : slot)].filter(Boolean).join(", ")}`;
  return acts(actButton("Done", "done", about, { id }), actButton("Decline", "decline", about, { id }));
}

const pinButtons = (host, pin) => acts(pin ? actButton(pin.tier ? "Unpin" : "End exemption", "unpin", host, { host }) : actButton("Pin", "pin", host, { host }));

function eventButtons(event) {
  const about = `${event.kind.toLowerCase()}, ${event.host}, ${moment(event.start)} UTC`;
  if (event.undo) return acts(actButton("Undo", "undo", about, { correction: event.undo }));
  return isIncident(event) ? acts(actButton("Dismiss", "dismiss", about, { host: event.host, at: isoTime(event.start) })) : null;
}

const labelled = (label, control) => html("label", {}, `${label} `, control);
const choice = (name, options) => html("select", { name }, Object.entries(options).map(([value, text]) => html("option", { value }, text)));
const ANSWER_EFFECT = "It leaves the list, and its alert ends, until there is new evidence.";

const CHANGES = {
  done: ({ id }) => ({ title: "Mark as done", effect: ANSWER_EFFECT, route: `actions/${id}/done` }),
  decline: ({ id }) => ({ title: "Decline", effect: ANSWER_EFFECT, route: `actions/${id}/decline` }),
  dismiss: (body) => ({ title: "Dismiss", effect: "It no longer counts as a failure of this host or its cards.", route: "incidents/dismiss", body }),
  undo: ({ correction }) => ({ title: "Undo", effect: "The change is taken back, and the timeline notes that.", route: `corrections/${correction}/undo` }),
  unpin: (body) => ({ title: "Unpin", effect: "Schedulers go by the list again.", route: "unpin", body }),
  pin: (body) => ({
    title: "Pin",
    effect: "Schedulers take it to be in this tier, whatever its risk.",
    route: "pin",
    body,
    fields: [
      labelled("Tier", choice("tier", { risky: "Risky", normal: "Normal", safe: "Safe" })),
      labelled("For", choice("for", { "1d": "1 day", "7d": "7 days", "30d": "30 days", "90d": "90 days" })),
    ],
  }),
};

// Gives the server's `answer`, or else the `problem` in words.
async function send(address, options) {
  try {
    const reply = await fetch(address, { method: "POST", redirect: "error", signal: AbortSignal.timeout(LONGEST_MS), ...options });
    const answer = await reply.json().catch(() => ({}));
    return reply.ok ? { answer } : { problem: answer.detail ?? `The server answered with status ${reply.status}.`, mustSignIn: asksToSignIn(reply) };
  } catch {
    return { problem: "The server gave no answer. It is safe to try again." };
  }
}

const asksToSignIn = (reply) => reply.headers.has("X-Hearank-Sign-In");

// `submit` is given what was filled in, and says what went wrong, if anything did.
function dialogForm(title, parts, submit) {
  const [button, problem] = [html("button", { class: "main" }, title), html("p", { class: "notice down", role: "alert", hidden: "" })];
  const form = html("form", { class: "fields" }, html("h2", { id: "act-title" }, title), ...parts, problem, html("p", { class: "buttons" }, button, closeButton("Cancel")));
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (button.ariaDisabled) return;
    Object.assign(button, { ariaDisabled: "true", textContent: "Working…" });
    const said = await submit(Object.fromEntries(new FormData(form)));
    Object.assign(button, { ariaDisabled: null, textContent: title });
    Object.assign(problem, { hidden: !said, textContent: said ?? "" });
    if (said && !actDialog.open) present(form); // it was closed while it waited, and must not fail unseen
  });
  return form;
}

const actDialog = html("dialog", { id: "act", "aria-labelledby": "act-title" });
const closeButton = (label) => html("button", { type: "button", "data-act": "close" }, label);

function present(content) {
  actDialog.replaceChildren(content);
  if (!actDialog.isConnected) document.body.append(actDialog);
  if (!actDialog.open) actDialog.showModal();
  (content.querySelector("[autofocus]") ?? content.querySelector("input, select, button")).focus();
}

function askForChange({ act, about, details }) {
  const { title, effect, route, body, fields = [] } = CHANGES[act](JSON.parse(details));
  const reason = labelled("Reason", html("input", { name: "reason", required: "", maxlength: 1000, autocomplete: "off" }));
  // A proxy may send the token for writing, and no name.
  const author = !byId("account").dataset.name && labelled("Your name", html("input", { name: "author", required: "", maxlength: 100 }));
  const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");
  let key = newKey();
  const form = dialogForm(title, [html("p", {}, html("b", {}, about)), muted(effect), ...fields, author, reason], async (typed) => {
    const headers = { "Content-Type": "application/json", "Idempotency-Key": key };
    const { answer, problem, mustSignIn } = await send(`v1/${route}`, { headers, body: JSON.stringify({ ...body, ...typed }) });
    if (mustSignIn) return askToSignIn("Your session has ended, so nothing was changed. What you typed is kept.", () => present(form));
    if (answer) tellOf(answer, act === "pin" && body);
    return problem;
  });
  form.addEventListener("input", () => (key = newKey()));
  present(form);
}

function tellOf({ changed, message, author, reason, correction }, pinned) {
  const undo = correction ? actButton("Undo", "undo", message, { correction }) : pinned && actButton("Undo", "unpin", pinned.host, pinned);
  const title = html("h2", { id: "act-title" }, changed ? "Recorded" : "Already recorded");
  const said = html("div", { role: "status" }, html("p", {}, message), muted(`By ${author || "an operator"}: ${reason}`));
  present(html("div", { class: "fields" }, title, said, html("p", { class: "buttons" }, closeButton("Close"), undo)));
  followSoon();
}

// A look that is under way may be from before the change.
const followSoon = () => (following.busy ? setTimeout(followSoon, 100) : follow());

function askToSignIn(why, then = () => actDialog.close()) {
  const { name, canAct } = byId("account").dataset;
  const fields = [
    canAct !== undefined && labelled("Your name", html("input", { name: "name", value: name, maxlength: 100, autocomplete: "username" })),
    labelled("Token", html("input", { name: "token", type: "password", required: "", autocomplete: "current-password", ...(name && { autofocus: "" }) })),
  ];
  present(
    dialogForm("Sign in", [muted(why), ...fields], async (typed) => {
      const { problem } = await send("./", { body: new URLSearchParams(typed) });
      if (problem) return problem;
      then();
      followSoon();
    }),
  );
}

const sessionEnded = () => ["Your session has ended. ", html("button", { class: "link", "data-act": "sign-in" }, "Sign in"), " to go on."];

async function signOut() {
  const { problem } = await send("sign-out");
  if (!problem) return location.reload();
  present(dialogForm("Sign out", [notice(`You are still signed in. ${problem}`)], signOut));
}

const OTHER_ACTS = {
  "sign-in": () => askToSignIn(byId("account").matches("[data-can-act]") ? "Changes need the token for writing, and are kept with your name." : ""),
  "sign-out": signOut,
  close: () => actDialog.close(),
};
let actedIn; // the section of the button that opened the dialog

addEventListener("click", (event) => {
  const button = event.target.closest("[data-act]");
  // The second click of a double one lands on whatever the first has opened.
  if (!button || event.detail > 1) return;
  if (!actDialog.open) actedIn = button.closest("section, dialog");
  (OTHER_ACTS[button.dataset.act] ?? askForChange)(button.dataset);
});

// The button may have gone with its action.
actDialog.addEventListener("close", () => {
  if (actDialog.open || !actedIn || actedIn.contains(document.activeElement)) return;
  actedIn.tabIndex = -1;
  actedIn.focus({ preventScroll: true });
});
