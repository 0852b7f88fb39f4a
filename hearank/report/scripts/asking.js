// The sheets of a job and of a comparison. A served page asks for their answers, and a file holds a few ready.

// By its address, each question's `html`, or the `problem` with it. Neither is there while the server works.
const replies = new Map();
const queryOf = (choices) => new URLSearchParams(Object.entries(choices).filter(([, value]) => value));
const forShell = (text) => (isPlainName(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

function questionOf({ job, hosts, at, compare, from }) {
  return compare ? `answers/compare?${queryOf({ compare, from })}` : `answers/job?${queryOf({ job, hosts, at })}`;
}

function askedSheet() {
  const answer = data.followSeconds ? servedAnswer(questionOf(view)) : readyAnswer();
  if (view.compare) return [`Failures by ${view.compare}`, fieldLinks(), data.followSeconds && rangeForm(), answer];
  return [view.job ? `Job ${view.job}` : "A job, by its hosts", answer];
}

// The server has escaped users' text, as it has for the page itself.
const parsed = (text) => [...new DOMParser().parseFromString(text, "text/html").body.children];

function servedAnswer(question) {
  if (!replies.has(question)) fetchAnswer(question);
  const { html: text, problem, mustSignIn, mayPass } = replies.get(question);
  const again = mayPass && [" ", html("button", { class: "link", id: "ask-again" }, "Try again")];
  const state = problem ? notice(mustSignIn ? sessionEnded() : withCode(problem), again) : !text && muted("Working it out. In a large fleet that takes some seconds.");
  return [html("div", { id: "asking", role: "status" }, state), text && parsed(text)];
}

const withCode = (message) => message.split("`").map((part, at) => (at % 2 ? html("code", {}, part) : part));

async function fetchAnswer(question) {
  const reply = {};
  replies.set(question, reply);
  Object.assign(reply, await replyTo(question).catch(() => ({ problem: "The server gave no answer.", mayPass: true })));
  draw();
}

async function replyTo(question) {
  const reply = await fetch(question, { redirect: "error", signal: AbortSignal.timeout(LONGEST_MS) });
  if (reply.ok) return { html: await reply.text() };
  const { detail } = await reply.json().catch(() => ({}));
  const problem = detail ?? `The server answered with status ${reply.status}.`;
  return { problem, mustSignIn: asksToSignIn(reply), mayPass: reply.status !== 422 };
}

function readyAnswer() {
  const [subject, time] = view.compare ? ["compare", "from"] : ["job", "at"];
  const ready = data.answers.find((one) => one[subject] === view[subject] && (!view[time] || one[time] === view[time]));
  if (ready) return parsed(ready.html);
  const options = view.compare ? { by: view.compare, from: view.from } : { hosts: view.hosts, at: view.at };
  const words = [...queryOf(options)].map(([name, value]) => `--${name} ${forShell(value)}`);
  const command = ["hearank", subject, !view.compare && view.job && forShell(view.job), ...words].filter(Boolean).join(" ");
  return [html("p", {}, "This file does not hold that answer. The page of ", html("code", {}, "hearank serve"), " gives it, and so does:"), html("pre", {}, command)];
}

function fieldLinks() {
  const link = (field) => {
    const href = `#${queryOf({ compare: field, from: data.followSeconds && view.from })}`;
    return html("a", { class: "ask", href, "aria-current": field === view.compare }, field);
  };
  return html("nav", { class: "fields", "aria-label": "Fields" }, data.comparable.map(link));
}

function rangeForm() {
  const from = html("input", { type: "date", name: "from", value: view.from.slice(0, 10) });
  const field = html("input", { type: "hidden", name: "compare", value: view.compare });
  return html("form", { class: "ask", "data-key": view.from }, field, html("label", {}, "From", from), html("button", {}, "Compare"));
}

// Back shows an answer as it was. Whoever asks gets a new one, since jobs end and hosts fail.
function askAfresh(link, hash = link.hash) {
  replies.delete(questionOf(readAddress(hash)));
  openSheet(link, hash);
  draw();
}

function askAgain() {
  replies.delete(questionOf(view));
  draw();
  byId("close").focus();
}

function onAsked(event) {
  if (!event.target.matches("form.ask")) return;
  event.preventDefault();
  const { by, name, ...choices } = Object.fromEntries([...new FormData(event.target)].map(([key, value]) => [key, value.trim()]));
  ready.then(() => askAfresh(event.submitter, `#${queryOf({ ...(by && { [by]: name }), ...choices })}`));
}
