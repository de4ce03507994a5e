// A batch of questions, all no until they are picked.

import { clipMark } from "./clip.js";
import { $, all, element, isBroken, picture, single, tell } from "./dom.js";
import { answer, forget, isBusy, page, remember } from "./page.js";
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

/** Until the batch is sent, each pick is a step that undo takes back. */
function pick(chosen, turn) {
  const keys = chosen.map((card) => label + card.id), before = chosen.map(pickOf), after = before.map(turn);
  const setting = (values) => () => {
    keys.forEach((key, index) => picks.set(key, values[index]));
    paint();
  };
  remember({ view: "grid", label, summary: "a pick", undo: setting(before), redo: setting(after) });
  for (const button of all("#grid .undo")) button.disabled = false;
  isTouched = true;
  setting(after)();
}

const invert = () => pick(cards, (value) => ({ yes: "no", no: "yes", skip: "skip" })[value]);
const enlarge = (card) => viewer.show(card, { give: (_, value) => pick([card], () => value), isQuestion: true });

/** A batch that has only just appeared has not been looked at. */
async function send() {
  if (isBusy()) return;
  if (!isTouched && performance.now() - since < UNSEEN_MS) return tell("These are new images. Look at them first.");
  const sentFor = label;
  // An image that could not be shown must not count as a no.
  const reply = await answer(cards.map((card, index) => [card, isBroken(tiles()[index]) ? "skip" : pickOf(card)]), "question");
  if (reply) forget((step) => step.view === "grid" && step.label === sentFor);
}

const focused = () => tiles().indexOf(document.activeElement);

function move(across, down) {
  const columns = getComputedStyle($("#batch")).gridTemplateColumns.split(" ").length;
  tiles()[focused() < 0 ? 0 : focused() + across + down * columns]?.focus();
}

/** Once the person has begun on a batch, it stays, whatever another window has answered or the folder has lost. */
async function show({ id, questions, undone }) {
  for (const [image, value] of Object.entries(undone?.answers ?? {})) if (value in NEXT) picks.set(id + image, value);
  const ids = (some) => some.map((card) => card.id).join(), isUnbidden = !isBusy() && id === label;
  if (id !== label || ids(questions) !== ids(cards)) {
    const made = questions.map((card) => element("button", {
      className: "tile", title: card.name, onclick: () => pick([card], (value) => NEXT[value]), oncontextmenu: () => (enlarge(card), false),
    }, picture(card, "medium"), ...clipMark(card)));
    await Promise.allSettled(made.map((one) => one.firstChild.decode()));
    if (page.state?.questions !== questions || (isUnbidden && isTouched)) return;
    if (isUnbidden) tell("Some of these images have changed. Look at them again.");
    const hadFocus = focused() >= 0;
    [cards, label, since, isTouched] = [questions, id, performance.now(), false];
    cards.forEach((card, index) => isBroken(made[index]) && picks.set(id + card.id, "skip"));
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
    enter: send, i: invert, e: () => enlarge(cards[Math.max(focused(), 0)]),
    arrowright: () => move(1, 0), arrowleft: () => move(-1, 0), arrowdown: () => move(0, 1), arrowup: () => move(0, -1),
  },
};
