// One image enlarged, with the place where the label was found.

import { post } from "./api.js";
import { $, all, element, hang } from "./dom.js";
import { page } from "./page.js";

let current = {}, latest = 0;

export const isOpen = () => $("#viewer").open;

function showFacts(card) {
  const facts = [card.name, card.score?.toFixed(2), card.tagged && "tagged", card.answer && `you said ${card.answer}`];
  $("#viewer-facts").textContent = facts.filter(Boolean).join(" · ");
}

/** `give(answer)` answers it and gives its card. `step(by)` shows a neighbour. */
export async function show(card, { give, step, withLabel = true } = {}) {
  const mine = ++latest, frame = $("#viewer-frame");
  const asked = withLabel && post("place", { label: page.label, id: card.id });
  current = {};
  await hang(frame, card);
  if (mine !== latest) return;
  current = { give, step };
  frame.querySelector("canvas")?.remove();
  for (const button of all("#viewer [data-answer]")) button.hidden = !give;
  showFacts(card);
  if (!isOpen()) $("#viewer").showModal();
  const cells = (await asked)?.cells ?? [];
  if (mine !== latest) return;
  $("#viewer-place").hidden = !cells.some(Boolean);
  if (cells.some(Boolean)) frame.append(spotlight(cells, frame.firstChild));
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

const give = (value) => () => current.give && showFacts(current.give(value));
const close = () => $("#viewer").close();

function togglePlace() {
  $("#viewer-place").ariaPressed = !$("#viewer").classList.toggle("plain");
}

/** Until the neighbour is on show, an answer would be of an image not yet seen. */
const step = (by) => () => {
  if (!current.step) return;
  current.give = null;
  current.step(by);
};

export const keys = {
  y: give("yes"), n: give("no"), s: give("skip"), w: togglePlace, e: close,
  arrowright: step(1), arrowleft: step(-1),
};

for (const button of all("#viewer [data-answer]")) button.onclick = give(button.dataset.answer);
$("#viewer-place").onclick = togglePlace;
$("#viewer-close").onclick = $("#viewer-frame").onclick = close;
