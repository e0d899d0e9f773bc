// Text reaches the page only through textContent, so a row can never become markup.

const $ = (id) => document.getElementById(id);
const loosely = (text) => text.toLowerCase().replace(/[\s_-]+/g, " ").trim();
const hasMouse = matchMedia("(pointer: fine)").matches;

let state;
let finished = false;
let busy = false;
let matches = []; // the buttons of the options that fit the search, best first
let current = -1; // which of them Enter picks

function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

// Returns the server's reply, or shows why there is none.
async function request(path, body) {
  let message = "The server has stopped, so this was not saved. Earlier verdicts are. Run hunch review --web again.";
  try {
    const response = await fetch(path, body && { method: "POST", body: JSON.stringify(body) });
    const reply = await response.json();
    if (response.ok) {
      $("error").hidden = true;
      return reply;
    }
    message = reply.error;
  } catch {}
  Object.assign($("error"), { textContent: message, hidden: false }).scrollIntoView({ block: "nearest" });
}

// A key pressed while a verdict is on its way is dropped, because it would land on a row not yet seen.
async function act(action, option) {
  if (busy) return;
  busy = true;
  const reply = await request("state", { position: state.position, action, option });
  busy = false;
  if (reply) {
    finished = false;
    show(reply);
  }
}

function show(next) {
  state = next;
  const { item, position, total } = state;
  const atEnd = finished || !item;
  $("title").textContent = atEnd ? "Review" : item.title;
  $("count").textContent = `${(position + !atEnd).toLocaleString()} of ${total.toLocaleString()}${atEnd ? " done" : ""}`;
  Object.assign($("progress"), { max: total, value: position });
  $("said").textContent = state.said ?? `Reviewing as ${state.reviewer}`;
  $("undo").disabled = position === 0;
  $("finish").disabled = !item;
  $("finish-label").textContent = finished ? "Go on" : "Finish";
  $("item").hidden = atEnd;
  $("end").hidden = !atEnd;
  scrollTo(0, 0);
  if (atEnd) showSummary();
  else showItem(item);
}

function showItem(item) {
  $("reason").textContent = item.reason;
  $("row").textContent = `row ${item.row}`;
  $("fields").replaceChildren(
    ...item.fields.flatMap(([name, text]) => {
      const value = Object.assign(element("dd", text), { dir: "auto" });
      return name ? [element("dt", name), value] : [value];
    }),
  );
  $("text").scrollTop = 0;
  $("question").textContent = item.question;
  $("both").hidden = !item.both;
  $("audit-note").hidden = item.kind !== "audit";
  const many = item.options.some((option) => !option.key);
  $("finder").hidden = !many;
  $("options").classList.toggle("many", many);
  $("search").value = "";
  search();
  // On a touch screen the search would raise a keyboard over the text.
  $(many && hasMouse ? "search" : "question").focus({ preventScroll: true });
}

function optionButton(option, index) {
  const button = element("button");
  const words = element("span", "", "words");
  words.append(element("b", option.label), ...option.chosen_by.map((who) => element("mark", who)));
  if (option.description) words.append(element("small", option.description));
  if ($("finder").hidden) {
    button.dataset.key = option.key;
    button.append(element("kbd", option.key));
  } else {
    button.tabIndex = -1; // The arrows reach it, so Tab need not pass through them all.
  }
  button.append(words);
  if (option.p !== null) button.append(element("small", `${Math.round(option.p * 100)}%`, "odds"));
  onPress(button, () => act("pick", index));
  return button;
}

function search() {
  const query = loosely($("search").value);
  const holds = (text) => query.split(" ").every((word) => loosely(text).includes(word));
  const rank = ({ label, description }) =>
    [loosely(label) === query, loosely(label).startsWith(query), holds(label), holds(`${label} ${description}`)].indexOf(true);
  matches = state.item.options
    .map((option, index) => ({ option, index, rank: rank(option) }))
    .filter((each) => each.rank >= 0)
    .sort((a, b) => a.rank - b.rank)
    .map(({ option, index }) => optionButton(option, index));
  $("options").replaceChildren(...matches);
  $("options").scrollTop = 0;
  $("no-match").hidden = matches.length > 0;
  highlight(query ? 0 : -1);
}

function highlight(index) {
  current = Math.min(index, matches.length - 1);
  matches.forEach((button, n) => button.classList.toggle("current", n === current));
  matches[current]?.scrollIntoView({ block: "nearest" });
}

async function showSummary() {
  const asked = state;
  $("end-title").textContent = state.item ? "So far" : "All done";
  $("end-title").focus({ preventScroll: true });
  $("summary").replaceChildren(element("p", "Measuring…", "quiet"));
  const summaries = await request("summary");
  if (!summaries || state !== asked) return;
  const empty = summaries.length ? [] : [element("p", "There are no verdicts to measure yet.", "quiet")];
  $("summary").replaceChildren(...summaries.map(summaryCard), ...empty);
}

function summaryCard({ name, value, low, high, accuracy, interval, notes }) {
  const card = element("div");
  card.append(element("h3", name));
  if (value !== null) {
    const figure = element("p");
    figure.append(element("b", accuracy), element("span", ` accuracy, ${interval}`, "quiet"));
    const [scale, band, dot] = ["scale", "interval", "value"].map((name) => element("div", "", name));
    Object.assign(band.style, { left: `${low * 100}%`, width: `${(high - low) * 100}%` });
    dot.style.left = `${value * 100}%`;
    scale.append(band, dot);
    card.append(figure, scale);
  }
  card.append(...notes.map((note) => element("p", note, "quiet")));
  return card;
}

// The second half of a double click would land on the next row. A later click on the same spot is meant.
let lastClick = -Infinity;
function onPress(button, action) {
  button.addEventListener("click", (event) => {
    const isEcho = event.detail > 1 && event.timeStamp - lastClick < 300;
    lastClick = event.timeStamp;
    if (!isEcho) action();
  });
}

function onSearchKey(event) {
  if (event.key === "ArrowDown") highlight(current + 1);
  else if (event.key === "ArrowUp") highlight(Math.max(0, current - 1));
  else if (event.key === "Enter") event.repeat || matches[current]?.click();
  else if (event.key === "Escape") $("question").focus();
  else return;
  event.preventDefault();
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (event.target === $("search")) return onSearchKey(event);
  const key = event.key.toLowerCase();
  const button = [...document.querySelectorAll("[data-key]")].find((each) => each.dataset.key === key && each.offsetParent);
  if (key === "/" && $("search").offsetParent) $("search").focus();
  else if (!button) return;
  else if (!event.repeat) button.click();
  event.preventDefault();
});

$("search").addEventListener("input", search);
for (const action of ["both", "ambiguous", "needs_context", "skip", "undo"]) onPress($(action), () => act(action));
onPress($("finish"), () => {
  finished = !finished;
  show({ ...state });
});

const first = await request("state");
if (first) show(first);
