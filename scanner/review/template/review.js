"use strict";
const PAGE = 48; // only these cards exist in the document, so its speed does not depend on their number
const data = JSON.parse(document.getElementById("data").textContent);
const storageKey = `ganscan-review-${data.key}`;
const byId = (id) => document.getElementById(id);

let state = { verdicts: {}, history: [], blind: data.blind };
let current = 0;

function load() {
  try {
    state = JSON.parse(localStorage.getItem(storageKey)) ?? state;
  } catch {
    byId("warning").hidden = false;
  }
  state.blind ||= data.blind;
}

function save() {
  try {
    localStorage.setItem(storageKey, JSON.stringify(state));
  } catch {
    byId("warning").hidden = false;
  }
}

// Blind, the order would give the scores away.
const cardAt = (place) => data.cards[state.blind ? data.blindOrder[place] : place];
const placeWhere = (test) => Math.max(0, data.cards.findIndex((_, place) => test(cardAt(place))));

function add(parent, tag, text) {
  parent.appendChild(document.createElement(tag)).textContent = text;
}

function build(place) {
  const card = cardAt(place);
  const element = byId("card").content.firstElementChild.cloneNode(true);
  const part = (selector) => element.querySelector(selector);
  Object.assign(element.dataset, { place, id: card.id });
  if (card.picture) part(".picture").href = part(".picture img").src = card.picture;
  else part(".picture").remove();
  if (card.eyes) part(".eyes").src = card.eyes;
  else part(".eyes").remove();
  if (card.problem) part(".problem").textContent = card.problem;
  else part(".problem").remove();
  if (state.blind) {
    part(".evidence").remove();
  } else {
    const kind = card.score >= data.threshold ? "Flagged" : "Not flagged, random sample";
    const shared = card.rows > 1 ? `, ${card.rows.toLocaleString("en")} accounts` : "";
    part("h2").textContent = `${kind}: score ${card.score.toFixed(1)}${shared}`;
    card.words.forEach((sentence) => add(part("ul"), "li", sentence));
  }
  for (const [name, value] of [["uri", card.name], ...data.columns.map((name, index) => [name, card.account[index]])]) {
    add(part("dl"), "dt", name);
    add(part("dl"), "dd", value);
  }
  return element;
}

function show(rebuild = false) {
  const first = current - (current % PAGE);
  const count = Math.min(PAGE, data.cards.length - first);
  const list = byId("cards");
  if (rebuild || list.firstElementChild?.dataset.place !== String(first)) {
    list.replaceChildren(...Array.from({ length: count }, (_, index) => build(first + index)));
  }
  for (const element of list.children) {
    element.classList.toggle("current", Number(element.dataset.place) === current);
    for (const button of element.querySelectorAll("[data-verdict]")) {
      button.setAttribute("aria-pressed", state.verdicts[element.dataset.id] === button.dataset.verdict);
    }
  }
  const verdicts = Object.values(state.verdicts);
  const tally = ["generated", "real", "unsure"].map((kind) => `${verdicts.filter((v) => v === kind).length} ${kind}`);
  byId("tally").textContent = `${verdicts.length} of ${data.cards.length} judged: ${tally.join(", ")}`;
  byId("place").textContent = count ? `${first + 1} to ${first + count} of ${data.cards.length}` : "No picture has a score.";
  byId("previous").disabled = first === 0;
  byId("next").disabled = first + count >= data.cards.length;
  byId("undo").disabled = !state.history.length;
  byId("blind").checked = state.blind;
  byId("blind").disabled = data.blind;
}

function go(place, rebuild = false) {
  current = Math.max(0, Math.min(data.cards.length - 1, place));
  show(rebuild);
  document.querySelector(".current")?.scrollIntoView({ block: "nearest" });
}

function judge(verdict, step = 1) {
  const card = cardAt(current);
  if (!card) return;
  state.history.push([card.id, state.verdicts[card.id] ?? null]);
  state.verdicts[card.id] = verdict;
  save();
  if (step) go(current + step);
  else show();
}

function undo() {
  if (!state.history.length) return;
  const [id, before] = state.history.pop();
  if (before) state.verdicts[id] = before;
  else delete state.verdicts[id];
  save();
  go(placeWhere((card) => card.id === id));
}

function toggleBlind() {
  state.blind = data.blind || !state.blind;
  save();
  go(placeWhere((card) => !state.verdicts[card.id]), true);
}

function cell(value) {
  // A spreadsheet would run text that starts like a formula.
  const text = typeof value === "string" && /^\s*[=+\-@]|^[\t\r]/.test(value) ? `'${value}` : String(value);
  return `"${text.replaceAll('"', '""')}"`;
}

function exportVerdicts() {
  const decided = (card) => ["generated", "real"].includes(state.verdicts[card.id]);
  const judgedRows = data.bandRows.map(() => 0);
  data.cards.filter(decided).forEach((card) => (judgedRows[card.band] += card.rows));
  const lines = data.cards.map((card) => {
    const weight = decided(card) ? (card.rows * data.bandRows[card.band]) / judgedRows[card.band] : "";
    const label = state.verdicts[card.id] ?? "";
    return [card.uri, label, card.id, card.score, card.rows, card.band, weight, data.design, ...card.span, ...card.account];
  });
  const text = [data.header, ...lines].map((line) => line.map(cell).join(",") + "\r\n").join("");
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob(["\ufeff", text], { type: "text/csv" }));
  link.download = "verdicts.csv";
  link.click();
}

const KEYS = {
  g: () => judge("generated"),
  r: () => judge("real"),
  u: () => judge("unsure"),
  z: undo,
  b: toggleBlind,
  arrowleft: () => go(current - 1),
  arrowright: () => go(current + 1),
};

document.addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  const held = event.repeat && !key.startsWith("arrow"); // a stuck key must not judge a page of people
  if (!KEYS[key] || held || event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z")) return;
  event.preventDefault();
  KEYS[key]();
});
byId("cards").addEventListener("click", (event) => {
  const element = event.target.closest(".card");
  if (!element) return;
  current = Number(element.dataset.place);
  if (event.target.dataset.verdict) judge(event.target.dataset.verdict, 0);
  else show();
});
byId("undo").onclick = undo;
byId("blind").onchange = toggleBlind;
byId("export").onclick = exportVerdicts;
byId("previous").onclick = () => go(current - (current % PAGE) - PAGE);
byId("next").onclick = () => go(current - (current % PAGE) + PAGE);
addEventListener("storage", () => {
  load(); // another tab has judged, and its verdicts must not be overwritten
  show(true);
});

load();
current = placeWhere((card) => !state.verdicts[card.id]);
if (current) go(current);
else show();
