// A batch of questions, all no until they are picked.

import { $, all, element, picture, single, tell } from "./dom.js";
import { answer, isBusy, page } from "./page.js";
import * as viewer from "./viewer.js";

const NEXT = { no: "yes", yes: "skip", skip: "no" };
const UNSEEN_MS = 1000;
const picks = new Map(); // By label and image, so that they outlast a change of label.
let cards = [], label = null, since = 0, isTouched = false;

const tiles = () => all("#batch .tile");
const pickOf = (card) => picks.get(label + card.id) ?? "no";

function paint() {
  tiles().forEach((made, index) => {
    const pick = pickOf(cards[index]);
    made.dataset.answer = pick === "no" ? "" : pick;
    made.ariaPressed = { yes: "true", no: "false", skip: "mixed" }[pick];
  });
  const count = (wanted) => cards.filter((card) => pickOf(card) === wanted).length;
  $("#send-text").textContent = `Send ${count("yes")} yes, ${count("no")} no`;
}

function pick(chosen, turn) {
  for (const card of chosen) picks.set(label + card.id, turn[pickOf(card)]);
  isTouched = true;
  paint();
}

const invert = () => pick(cards, { yes: "no", no: "yes", skip: "skip" });

/** A batch that has only just appeared has not been looked at. */
function send() {
  if (isBusy()) return;
  if (!isTouched && performance.now() - since < UNSEEN_MS) return tell("These are new images. Look at them first.");
  answer(cards.map((card) => [card, pickOf(card)]), "question");
}

const focused = () => tiles().indexOf(document.activeElement);

function move(across, down) {
  const columns = getComputedStyle($("#batch")).gridTemplateColumns.split(" ").length;
  tiles()[focused() < 0 ? 0 : focused() + across + down * columns]?.focus();
}

async function show({ id, questions, said = {} }) {
  for (const [image, value] of Object.entries(said)) if (value in NEXT) picks.set(id + image, value);
  const ids = (some) => some.map((card) => card.id).join();
  if (id !== label || ids(questions) !== ids(cards)) {
    const made = questions.map((card) => element("button", {
      className: "tile", title: card.name, onclick: () => pick([card], NEXT), oncontextmenu: () => (viewer.show(card), false),
    }, picture(card, "medium")));
    await Promise.allSettled(made.map((one) => one.firstChild.decode()));
    if (page.state?.questions !== questions) return;
    const hadFocus = focused() >= 0;
    [cards, label, since, isTouched] = [questions, id, performance.now(), false];
    // An image that cannot be shown must not count as a no.
    cards.forEach((card, index) => made[index].firstChild.naturalWidth || picks.set(id + card.id, "skip"));
    $("#batch").replaceChildren(...made);
    if (hadFocus) made[0].focus();
  }
  paint();
}

$("#send").onclick = single(send);
$("#invert").onclick = single(invert);

export default {
  count: 12,
  show,
  keys: {
    enter: send, i: invert, e: () => viewer.show(cards[Math.max(focused(), 0)]),
    arrowright: () => move(1, 0), arrowleft: () => move(-1, 0), arrowdown: () => move(0, 1), arrowup: () => move(0, -1),
  },
};
