"use strict";

// The second click of a double click must not skip the next question. Skipping does not wait for a clip.
const SKIP_AFTER_MS = 900;
// When the rows move, a finger is over a row that has not been read. They take no answer for this long.
const HOLD_MS = 700;
// The same key again within this time is one press.
const BOUNCE_MS = 300;
// How long "1" waits to become "1.5" or "10", on a scale that has those too.
const TYPING_MS = 1000;
const POLL_MS = 10000;
const CANNOT_JUDGE = { place: null, text: "Cannot judge", key: "c", hint: "C" };
const NOTICES = {
  answered: "That question had been answered already, so the earlier answer stands.",
  gone: "Nothing was saved for that question: it had been withdrawn, changed, or reopened in another tab.",
};

let state = null;
let places = []; // The place on the scale chosen in each row: null for "cannot judge", undefined for none yet.
let earlier = []; // In each row, the place that Undo went back to. It stands until another is chosen.
let active = 0;
let holding = null; // A timer, while the rows take no answer.
let typed = { text: "", timer: null };
let lastKey = { key: "", at: 0 };
let sending = false;
let shownAt = 0;
let again = null; // What "Try again" does.

const player = new Player({
  onLoaded: arrange,
  onWatched() {
    showBusy();
    // Asking for one byte has the server prepare the next question's views, if it has not yet.
    for (const view of state.turns[1]?.sides.flat() ?? []) {
      fetch(address(view), { headers: { Range: "bytes=0-0" }, cache: "no-store" }).catch(() => {});
    }
  },
  onFault() {
    report("This one cannot be shown. Try again, or skip it.", () => send("state"));
    showBusy();
  },
});

const isBusy = () => sending || !state || holding !== null || (state.turns.length > 0 && !player.watched);
const choicesOf = (row) => [...state.turns[0].scales[row].choices, ...(state.cannot_judge ? [CANNOT_JUDGE] : [])];

const standing = () => places.map((place, row) => (place === undefined ? earlier[row] : place));
const isWhole = () => places.length > 0 && !standing().includes(undefined);
const isChanged = () => standing().some((place, row) => place !== state.turns[0].given[row]);

function showBusy() {
  document.body.setAttribute("aria-busy", String(isBusy()));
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
    const response = await fetch(action, { ...(body ? post : {}), signal: AbortSignal.timeout?.(90000) });
    if (!response.ok) throw new Error(await response.text());
    const reply = await response.json();
    report(NOTICES[reply.outcome] ?? "");
    show(reply);
  } catch (error) {
    const cause = error.name === "Error" ? error.message : "The server cannot be reached.";
    report(body ? `Not saved, or not confirmed. ${cause}` : cause, () => send(action, body));
  } finally {
    sending = false;
    showBusy();
  }
}

function show(reply) {
  state = reply;
  const [turn] = state.turns;
  const total = state.open + state.answered + state.skipped;
  byId("annotator").textContent = state.annotator;
  Object.assign(byId("bar"), { max: Math.max(total, 1), value: state.answered + state.skipped });
  byId("count").textContent = `${state.answered} of ${total} answered` + (state.skipped ? `, ${state.skipped} skipped` : "");
  byId("instructions").textContent = turn ? state.instructions : "";
  byId("question").hidden = !turn;
  byId("done").hidden = Boolean(turn);
  byId("revisit").hidden = !state.skipped;
  places = turn ? turn.rows.map(() => undefined) : [];
  byId("rows").replaceChildren(...(turn ? turn.rows.map(gradeRow) : []));
  earlier = (turn?.given ?? []).map((place) => (place === null && !state.cannot_judge ? undefined : place));
  forgetTyped();
  showMarks();
  player.show(turn?.sides ?? [], turn?.scales.map(({ sides }) => sides).filter((sides) => sides.length) ?? []);
  if (!turn) return showEnding(total);
  shownAt = performance.now();
  arrange();
  activate(0);
}

function showEnding(total) {
  let [ending, afterwards] = ["That is all for now. Thank you.", "Your answers are saved."];
  if (!total) [ending, afterwards] = ["There are no questions for you yet.", "Tell the person who runs the study."];
  if (state.open) afterwards += ` The clips for ${state.open} more cannot be shown: tell the person who runs the study.`;
  byId("ending").textContent = ending;
  byId("afterwards").textContent = `${afterwards} If questions are added, they will appear here.`;
}

function promptFor(scales) {
  const prompts = new Set(scales.map(({ choices, worded, sides }) => {
    if (sides.length) return "";
    if (state.kind === "comparisons") return worded ? "Compared with the right one, the left one is:" : "Which one has more?";
    return state.kind === "ratings" && !worded ? `${choices[0].text} is least, and ${choices.at(-1).text} is most.` : "";
  }));
  if (prompts.size === 1) return [...prompts][0];
  return state.kind === "ratings" ? "Each row runs from least to most." : "Compare the left one with the right one.";
}

function gradeRow(wording, row) {
  const buttons = choicesOf(row).map((choice) => {
    const hint = element("kbd", { textContent: choice.hint });
    return element("button", { onclick: () => choose(row, choice.place) }, hint, choice.text);
  });
  // It is no grade, so it stands apart from them.
  const apart = state.cannot_judge ? [Object.assign(buttons.pop(), { className: "abstain" })] : [];
  const grades = element("div", { className: "grades" }, ...buttons);
  grades.classList.toggle("words", buttons.some((button) => button.lastChild.length > 4));
  const node = element("div", { className: "row" }, element("span", { textContent: wording }), grades, ...apart);
  node.setAttribute("role", "group");
  node.setAttribute("aria-label", wording || "Answer");
  return node;
}

function arrange() {
  const turn = state?.turns[0];
  if (!turn) return;
  // The rows decide how much room the views have, and the views decide what the rows call the two sides.
  arrangeRows();
  player.arrange();
  byId("prompt").textContent = player.sided(promptFor(turn.scales));
  turn.scales.forEach(({ choices, worded }, row) => {
    if (!worded) choices.forEach(({ text }, at) => (buttonsOf(row)[at].lastChild.data = player.sided(text)));
  });
  arrangeRows();
}

// A grade that is out of sight is chosen less often, so all of a row's grades must show at once.
function arrangeRows() {
  const rows = byId("rows");
  const overflows = (node) => node.scrollWidth > node.clientWidth;
  rows.style.minHeight = "";
  for (const row of rows.children) {
    const grades = row.querySelector(".grades");
    const buttons = [...grades.children];
    grades.classList.remove("listed");
    if (![grades, ...buttons].some(overflows)) continue;
    grades.classList.add("listed");
    const most = Math.max(2, Math.floor(grades.clientWidth / (grades.classList.contains("words") ? 110 : 48)));
    for (let columns = 1; columns <= most; columns++) {
      grades.style.setProperty("--down", Math.ceil(buttons.length / columns));
      if (row.offsetHeight <= rows.clientHeight) break;
    }
  }
  // If need be, the clip gives up some of its room.
  rows.style.minHeight = `min(${Math.max(...[...rows.children].map((row) => row.offsetHeight + 1))}px, 50vh)`;
}

const buttonsOf = (row) => [...byId("rows").children[row].querySelectorAll("button")];

// Returns whether the rows had to move.
function activate(row) {
  const rows = byId("rows");
  const before = rows.scrollTop;
  active = Math.min(Math.max(row, 0), places.length - 1);
  [...rows.children].forEach((node, at) => node.classList.toggle("active", at === active));
  rows.children[active].scrollIntoView({ block: "nearest" });
  if (!again) document.activeElement.blur();
  return Math.abs(rows.scrollTop - before) > 1;
}

function advanceTo(row) {
  if (activate(row)) hold();
}

function hold() {
  clearTimeout(holding);
  holding = setTimeout(() => {
    holding = null;
    showBusy();
  }, HOLD_MS);
  showBusy();
}

function showMarks() {
  const [turn] = state.turns;
  standing().forEach((place, row) => buttonsOf(row).forEach((button, at) => {
    const marked = choicesOf(row)[at].place === place;
    button.setAttribute("aria-pressed", String(marked));
    button.classList.toggle("earlier", marked && places[row] === undefined);
  }));
  byId("undo").disabled = !state.last && places.every((place) => place === undefined);
  byId("skip").disabled = !turn;
  byId("skip").firstChild.data = !isWhole() ? "Skip " : isChanged() ? "Save " : "Keep ";
  byId("review").hidden = !turn?.given.length;
}

function choose(row, place) {
  forgetTyped();
  if (isBusy()) return;
  places[row] = place;
  showMarks();
  if (places.includes(undefined)) advanceTo(places.indexOf(undefined));
  else save();
}

function save() {
  const [{ turn, finished }] = state.turns;
  send("answer", { turn, places: standing(), replaces: finished });
}

function forgetTyped() {
  clearTimeout(typed.timer);
  typed = { text: "", timer: null };
}

// A key that could begin a longer number waits for the rest, or for Enter.
function type(key, at) {
  const bounced = !typed.text && key === lastKey.key && at - lastKey.at < BOUNCE_MS;
  lastKey = { key, at };
  // Once a key is dropped, those that follow it at speed would each land in the wrong row.
  if (bounced || isBusy()) return hold();
  advanceTo(active); // The row may have been scrolled out of sight by hand.
  const [row, text] = [active, (typed.text + key).replace(/^\+/, "")];
  const fitting = choicesOf(row).filter((choice) => text && choice.key.startsWith(text));
  const exact = fitting.find((choice) => choice.key === text);
  forgetTyped();
  if (isBusy()) return;
  if (exact && fitting.length === 1) return choose(row, exact.place);
  typed = { text, timer: setTimeout(() => (exact ? choose(row, exact.place) : forgetTyped()), TYPING_MS) };
  if (exact) buttonsOf(row)[choicesOf(row).indexOf(exact)].focus();
}

function moveFocus(step) {
  const buttons = buttonsOf(active);
  const at = buttons.indexOf(document.activeElement);
  const middle = (state.turns[0].scales[active].choices.length - 1) / 2;
  const start = step < 0 ? Math.floor(middle) : Math.ceil(middle);
  buttons[at < 0 ? start : Math.min(Math.max(at + step, 0), buttons.length - 1)].focus();
}

// Goes back to the last row of a half-answered question, or else to the last question. It deletes nothing.
function undo() {
  const row = places.map((place) => place !== undefined).lastIndexOf(true);
  if (sending) return;
  if (typed.text) forgetTyped();
  else if (row >= 0) {
    report("");
    [earlier[row], places[row]] = [places[row], undefined];
    showMarks();
    advanceTo(row);
  } else if (state?.last) send(`state?back_to=${state.last}`);
}

// The same button skips a question, or leaves one whose rows all have an answer.
function moveOn() {
  if (!state?.turns[0] || performance.now() - shownAt < SKIP_AFTER_MS) return;
  if (isWhole() && isChanged()) save();
  else if (state.turns[0].given.length) send("state");
  else send("skip", { turn: state.turns[0].turn });
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || !state) return;
  // On a French keyboard the digits' keys give other characters. Many keyboards have a decimal comma.
  const given = event.key.toLowerCase().replace(",", ".");
  const fits = state.turns[0] && choicesOf(active).some((choice) => choice.key.startsWith(typed.text + given));
  const key = !fits && /^Digit\d$/.test(event.code) ? event.code.slice(-1) : given;
  const types = fits || /^[-+.\d]$/.test(key);
  const onQuestion = {
    arrowup: () => activate(active - 1),
    arrowdown: () => activate(active + 1),
    arrowleft: () => moveFocus(-1),
    arrowright: () => moveFocus(1),
    s: moveOn,
    p: () => player.toggle(),
    r: () => player.replay(),
    m: () => player.toggleSlow(),
  };
  let action = { u: undo, backspace: undo }[key];
  if (state.turns[0]) action ??= types ? () => type(key, event.timeStamp) : onQuestion[key];
  if (event.repeat && key === "enter") event.preventDefault();
  if (!action) return;
  event.preventDefault();
  if (key.startsWith("arrow")) forgetTyped();
  if (!event.repeat || key.startsWith("arrow")) action();
});

byId("undo").onclick = (event) => event.detail < 2 && undo();
byId("skip").onclick = moveOn;
byId("retry").onclick = () => again();
byId("revisit").onclick = () => send("revisit", {});
window.addEventListener("resize", arrange);
setInterval(() => state && !state.turns[0] && !again && send("state"), POLL_MS);
send("state");
