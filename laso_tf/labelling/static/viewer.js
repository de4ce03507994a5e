// One image enlarged, with the place where the label was found. An answer here is always of the image on show.

import { post } from "./api.js";
import { stop, togglePlaying } from "./clip.js";
import { $, all, element, hang, isBroken } from "./dom.js";
import { page } from "./page.js";

let current = {}, latest = 0;

export const isOpen = () => $("#viewer").open;

export function close() {
  latest += 1;
  $("#viewer").close();
}

function showFacts() {
  const { card, isBlind } = current;
  const model = isBlind ? [] : [card.score?.toFixed(2), card.tagged && "tagged"];
  $("#viewer-facts").textContent = [card.name, ...model, card.answer && `you said ${card.answer}`].filter(Boolean).join(" · ");
}

/**
 * `give(card, answer)` answers it, and notes that in the card. `step(by)` shows a neighbour. `isQuestion` closes
 * the viewer after the answer. `isBlind` hides what the model thinks, which must not sway a check.
 */
export async function show(card, { give, step, isQuestion = false, isBlind = false } = {}) {
  if (!card) return;
  const mine = ++latest, frame = $("#viewer-frame");
  const asked = card.label && !isBlind && post("place", { label: card.label, id: card.id, ms: card.ms });
  current = {};
  stop(frame);
  await hang(frame, card);
  if (mine !== latest) return;
  current = { card: { ...card }, give, step, isQuestion, isBlind };
  frame.querySelector("canvas")?.remove();
  for (const part of all("#viewer :is([data-answer], .undo, h1)")) part.hidden = !give;
  $("#viewer-play").hidden = !card.clip;
  showFacts();
  if (!isOpen()) $("#viewer").showModal();
  const cells = (await asked)?.cells ?? [];
  if (mine !== latest) return;
  $("#viewer-place").classList.toggle("unseen", !cells.some(Boolean));
  if (cells.some(Boolean)) frame.append(spotlight(cells, frame.firstChild));
}

/** After an undo. A question has then given way to the one that was undone. */
export async function update() {
  const shown = current;
  if (!isOpen() || !shown.card?.label) return;
  if (shown.isQuestion) return close();
  const found = await post("cards", { ids: [shown.card.id], label: shown.card.label }, () => {});
  if (!found || shown !== current) return;
  [current.card] = found.cards;
  showFacts();
}

/** A canvas of the image's shape, which dims all but the cells that the label was found in. */
function spotlight(cells, { naturalWidth: width, naturalHeight: height }) {
  const side = Math.sqrt(cells.length), small = element("canvas", { width: side, height: side });
  const pixels = Uint8ClampedArray.from(cells.flatMap((heat) => [0, 0, 0, 170 * (1 - Math.min(1, 1.3 * heat))]));
  small.getContext("2d").putImageData(new ImageData(pixels, side), 0, 0);
  const canvas = element("canvas", { width, height }), pen = canvas.getContext("2d"), best = cells.indexOf(Math.max(...cells));
  pen.drawImage(small, 0, 0, width, height);
  Object.assign(pen, { strokeStyle: "#ffd84d", lineWidth: Math.max(width, height) / 300 });
  pen.strokeRect((best % side) * width / side, Math.floor(best / side) * height / side, width / side, height / side);
  return canvas;
}

const give = (value) => () => {
  if (!current.give || current.card.label !== page.label || (value !== "skip" && isBroken($("#viewer-frame")))) return;
  current.give(current.card, value);
  if (current.isQuestion) close();
  else showFacts();
};

function togglePlace() {
  $("#viewer-place").ariaPressed = !$("#viewer").classList.toggle("plain");
}

/** Until the neighbour is on show, an answer would be of an image not yet seen. */
const step = (by) => () => {
  if (!current.step) return;
  current.give = null;
  current.step(by);
};

const play = () => togglePlaying($("#viewer-frame"), current.card);

export const keys = {
  y: give("yes"), n: give("no"), s: give("skip"), w: togglePlace, p: play, e: close,
  arrowright: step(1), arrowleft: step(-1),
};

for (const button of all("#viewer [data-answer]")) button.onclick = give(button.dataset.answer);
$("#viewer-place").onclick = togglePlace;
$("#viewer-play").onclick = play;
$("#viewer").addEventListener("close", () => stop($("#viewer-frame")));
$("#viewer-close").onclick = $("#viewer-frame").onclick = close;
