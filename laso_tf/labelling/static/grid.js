// A batch of questions, all no until they are picked.

import { $, all, mark, tile } from "./dom.js";

export const BATCH = 12;
const NEXT = { no: "yes", yes: "skip", skip: "no" };

const tiles = () => all("#batch .tile");
const answerOf = (made) => made.dataset.answer ?? "no";

export const answers = () => Object.fromEntries(tiles().map((made) => [made.dataset.id, answerOf(made)]));

export function set(made, answer) {
  mark(made, answer === "no" ? null : answer);
  made.ariaPressed = { yes: "true", no: "false", skip: "mixed" }[answer];
  const count = (wanted) => tiles().filter((other) => answerOf(other) === wanted).length;
  $("#send-text").textContent = `Send ${count("yes")} yes, ${count("no")} no`;
}

export function invert() {
  for (const made of tiles()) set(made, { yes: "no", no: "yes", skip: "skip" }[answerOf(made)]);
}

/** Picks survive for as long as their image stays in the batch of the same label. */
export async function show(label, questions) {
  const earlier = $("#batch").dataset.label === label ? answers() : {};
  const focused = tiles().indexOf(document.activeElement);
  const made = questions.map((image) =>
    tile(image, ({ currentTarget }) => set(currentTarget, NEXT[answerOf(currentTarget)]), "medium"));
  await Promise.allSettled(made.map((one) => one.firstChild.decode()));
  $("#batch").dataset.label = label;
  $("#batch").replaceChildren(...made);
  // An image that cannot be shown must not count as a no.
  for (const one of made) set(one, earlier[one.dataset.id] ?? (one.firstChild.naturalWidth ? "no" : "skip"));
  if (focused >= 0) made[0]?.focus();
}

export function move(across, down) {
  const columns = getComputedStyle($("#batch")).gridTemplateColumns.split(" ").length;
  const place = tiles().indexOf(document.activeElement);
  tiles()[place < 0 ? 0 : place + across + down * columns]?.focus();
}
