// The counts, whether answers still help, the best matches and the last answers.

import { $, number } from "./dom.js";
import { answer, page } from "./page.js";
import { approval, correction, mark, paint, tile } from "./tile.js";
import * as viewer from "./viewer.js";

const SHOWN = 6;
let held = null; // After a click here, nothing moves until the next question, so a second click hits the same image.

const moment = ({ id, questions }) => id + questions[0]?.id;

function make(card, click) {
  const give = (value) => {
    const before = { ...made.card };
    held = moment(page.state);
    answer([[before, value]], "review").then((reply) => reply || paint(made, made.card = before));
    mark(made.card, value);
    paint(made, made.card);
    return made.card;
  };
  const made = tile(card, { click: () => give(click(made.card)), give, enlarge: () => viewer.show(made.card, { give }) });
  return made;
}

function fill(box, cards, click, isHeld) {
  const old = new Map([...box.children].map((made) => [made.dataset.id, made]));
  const tiles = isHeld ? [] : cards.slice(0, SHOWN).map((card) => Object.assign(old.get(card.id) ?? make(card, click), { card }));
  for (const made of tiles) paint(made, made.card);
  const isSame = tiles.length === old.size && tiles.every((made, index) => made === box.children[index]);
  if (!isHeld && !isSame) box.replaceChildren(...tiles);
}

export function show(state) {
  for (const kind of ["yes", "no", "skip", "open"]) $(`#count-${kind}`).textContent = number(state.counts[kind]);
  [$("#advice").dataset.kind, $("#verdict").textContent, $("#verdict-why").textContent] = state.advice;
  $("#quality").textContent = state.f1 ? `Likely F1: ${state.f1.map((end) => end.toFixed(2)).join(" to ")}` : "";
  if (state.said || state.passed || held !== moment(state)) held = null;
  const matches = state.matches.filter((card) => !state.questions.some(({ id }) => id === card.id));
  fill($("#matches"), matches, approval, held);
  fill($("#recent"), state.recent, correction, held);
}
