"use strict";

// The second click of a double click must not answer the next question.
const SETTLE_MS = 250;
const POLL_MS = 10000;

const byId = (id) => document.getElementById(id);
let state = null;
let places = []; // The place on the scale chosen in each row.
let active = 0;
let sending = false;
let watchable = false;
let again = null; // What "Try again" does.

// The study's words are only ever set as text, never as markup.
function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function showBusy() {
  document.body.setAttribute("aria-busy", String(sending || !watchable));
}

function report(cause, retry = null) {
  again = retry;
  byId("problem").hidden = !cause;
  byId("cause").textContent = cause;
  byId("retry").hidden = !retry;
  if (retry) byId("retry").focus();
}

// The page moves on only when the server has replied, which it does after the answer is on disk.
async function send(action, body) {
  if (sending) return;
  sending = true;
  showBusy();
  try {
    const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
    const response = await fetch(action, { ...(body ? post : {}), signal: AbortSignal.timeout(90000) });
    if (!response.ok) throw new Error(await response.text());
    const reply = await response.json();
    report(reply.stale ? "That question had been answered already, so the earlier answer stands." : "");
    show(reply);
  } catch (error) {
    const cause = error.name === "Error" ? error.message : "The server cannot be reached.";
    report(body ? `Not saved. ${cause}` : cause, () => send(action, body));
  } finally {
    sending = false;
    showBusy();
  }
}

function show(reply) {
  state = reply;
  const [turn, next] = state.turns;
  const total = state.open + state.answered + state.skipped;
  byId("annotator").textContent = state.annotator;
  Object.assign(byId("bar"), { max: Math.max(total, 1), value: state.answered + state.skipped });
  byId("count").textContent = `${state.answered} of ${total} answered` + (state.skipped ? `, ${state.skipped} skipped` : "");
  byId("instructions").textContent = turn ? state.instructions : "";
  byId("undo").disabled = !state.last;
  byId("skip").disabled = !turn;
  byId("question").hidden = !turn;
  byId("done").hidden = Boolean(turn);
  byId("revisit").hidden = !state.skipped;
  watchable = !turn;
  places = turn ? turn.rows.map(() => null) : [];
  byId("stage").replaceChildren();
  byId("rows").replaceChildren(...(turn ? turn.rows.map(gradeRow) : []));
  if (!turn) return;
  const comparing = state.worded ? "Compared with the right one, the left one is:" : "Which one has more?";
  const rating = state.worded ? "" : `${state.choices[0].text} is least, and ${state.choices.at(-1).text} is most.`;
  byId("prompt").textContent = { comparisons: comparing, ratings: rating, classes: "" }[state.kind];
  byId("question").style.setProperty("--rows", turn.rows.length);
  activate(0);
  play(turn, next);
}

async function play(turn, next) {
  const loading = [];
  const figures = turn.sides.map((views, side) => {
    const box = element("div", { className: "views" });
    box.style.setProperty("--across", views.length <= 3 ? views.length : Math.ceil(Math.sqrt(views.length)));
    for (const view of views) {
      const video = view.kind === "video";
      const node = video
        ? element("video", { muted: true, loop: true, autoplay: true, playsInline: true })
        : element("img", { alt: "" });
      loading.push(new Promise((resolve, reject) => {
        node.addEventListener(video ? "loadeddata" : "load", resolve);
        node.addEventListener("error", reject);
      }));
      node.src = view.url;
      box.append(node);
    }
    const caption = turn.sides.length > 1 ? ["Left", "Right"][side] : "";
    return element("figure", {}, element("figcaption", { textContent: caption }), box);
  });
  byId("stage").replaceChildren(...figures);
  try {
    await Promise.all([...loading, new Promise((resolve) => setTimeout(resolve, SETTLE_MS))]);
  } catch {
    if (state.turns[0] === turn) report("This one cannot be shown. Try again, or skip it.", () => send("state"));
    return;
  }
  if (state.turns[0] !== turn) return;
  watchable = true;
  showBusy();
  // Asking for one byte has the server prepare the next question's views.
  for (const view of next?.sides.flat() ?? []) {
    fetch(view.url, { headers: { Range: "bytes=0-0" }, cache: "no-store" }).catch(() => {});
  }
}

function gradeRow(wording, row) {
  const buttons = state.choices.map((choice) => {
    const hint = element("kbd", { textContent: choice.key === choice.text ? "" : choice.key });
    const button = element("button", { onclick: () => choose(row, choice.place) }, hint, choice.text);
    button.setAttribute("aria-pressed", "false");
    return button;
  });
  const many = state.kind === "classes" || buttons.length > 11;
  const grades = element("div", { className: many ? "grades many" : "grades" }, ...buttons);
  const node = element("div", { className: "row" }, element("span", { textContent: wording }), grades);
  node.setAttribute("role", "group");
  node.setAttribute("aria-label", wording || "Answer");
  return node;
}

const buttonsOf = (row) => [...byId("rows").children[row].querySelectorAll("button")];

function activate(row) {
  active = Math.min(Math.max(row, 0), places.length - 1);
  [...byId("rows").children].forEach((node, at) => node.classList.toggle("active", at === active));
  byId("rows").children[active].scrollIntoView({ block: "nearest" });
  if (!again) document.activeElement.blur();
}

function mark(row, place) {
  places[row] = place;
  byId("undo").disabled = !state.last && places.every((given) => given === null);
  buttonsOf(row).forEach((button, at) => button.setAttribute("aria-pressed", String(state.choices[at].place === place)));
}

function choose(row, place) {
  if (sending || !watchable) return;
  mark(row, place);
  if (places.includes(null)) activate(places.indexOf(null));
  else send("answer", { turn: state.turns[0].turn, places });
}

function moveFocus(step) {
  const buttons = buttonsOf(active);
  const at = buttons.indexOf(document.activeElement);
  const middle = (buttons.length - 1) / 2;
  const start = step < 0 ? Math.floor(middle) : Math.ceil(middle);
  buttons[at < 0 ? start : Math.min(Math.max(at + step, 0), buttons.length - 1)].focus();
}

// Takes back the last row of a half-answered question, or else the last question.
function undo() {
  const row = places.findLastIndex((place) => place !== null);
  if (sending) return;
  if (row >= 0) {
    report("");
    mark(row, null);
    activate(row);
  } else if (state?.last) send("undo", { turn: state.last });
}

function skip() {
  if (state?.turns[0]) send("skip", { turn: state.turns[0].turn });
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || !state) return;
  // On a French keyboard the digits' keys give other characters.
  const key = /^Digit\d$/.test(event.code) ? event.code.slice(-1) : event.key.toLowerCase();
  const choice = state.choices.find((candidate) => candidate.key === key);
  const onQuestion = {
    arrowup: () => activate(active - 1),
    arrowdown: () => activate(active + 1),
    arrowleft: () => moveFocus(-1),
    arrowright: () => moveFocus(1),
    s: skip,
  };
  let action = { u: undo, backspace: undo }[key];
  if (state.turns[0]) action ??= choice ? () => choose(active, choice.place) : onQuestion[key];
  if (!action) return;
  event.preventDefault();
  if (!event.repeat || key.startsWith("arrow")) action();
});

byId("undo").onclick = (event) => event.detail < 2 && undo();
byId("skip").onclick = (event) => event.detail < 2 && skip();
byId("retry").onclick = () => again();
byId("revisit").onclick = () => send("revisit", {});
setInterval(() => state && !state.turns[0] && !again && send("state"), POLL_MS);
send("state");
