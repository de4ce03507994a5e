// An image with its answer, its score, and buttons to answer or enlarge it where it stands.

import { clipMark } from "./clip.js";
import { disturb, element, isUnseen, picture, pictureUrl, single } from "./dom.js";
import { isBusy } from "./page.js";

/** What a click means: the opposite of a yes or a no, and otherwise what its list says. No score enters into it. */
export const clickMeaning = (card, otherwise) => ({ yes: "no", no: "yes" })[card.answer] ?? otherwise;

export function tool(text, title, handler, className = "") {
  return element("button", { title, ariaLabel: title, className, onclick: single(handler) }, text);
}

/** `give(answer)` may be null. Pressing the button of the answer that stands withdraws it. */
export function tile(card, { click, give, enlarge, extra = [] }) {
  const ifSeen = (handler) => (event) => isUnseen(made) || handler(event);
  const made = element("div", { className: "tile", title: card.name, onclick: single(ifSeen(click)) }, picture(card));
  const toggle = (value) => ifSeen(() => give(made.dataset.answer === value ? "withdrawn" : value));
  const answers = give ? [tool("✓", "Yes", toggle("yes"), "yes"), tool("✕", "No", toggle("no"), "no")] : [];
  made.append(element("span", { className: "score" }), element("div", { className: "tools" }, ...answers, tool("⤢", "Enlarge", enlarge)));
  if (extra.length) made.append(element("div", { className: "tools extra" }, ...extra));
  Object.assign(made.dataset, { id: card.id, answer: card.answer ?? "" });
  paint(made, card);
  return made;
}

export function paint(made, card) {
  if (made.dataset.answer !== (card.answer ?? "") && !isBusy()) disturb(made);
  made.dataset.answer = card.answer ?? "";
  if (card.clip && made.dataset.ms !== String(card.ms)) { // Its best frame may change with each lesson.
    made.dataset.ms = card.ms;
    made.querySelector("img").src = pictureUrl(card, "small");
    made.querySelector(".clip-mark")?.remove();
    made.append(...clipMark(card));
  }
  made.classList.toggle("tagged", Boolean(card.tagged));
  made.classList.toggle("gone", Boolean(card.gone));
  made.querySelector(".score").textContent = card.gone ? "file has gone" : card.score?.toFixed(2) ?? "";
  made.ariaLabel = [card.name, card.answer, card.tagged && "tagged", card.gone && "gone"].filter(Boolean).join(", ");
}

/** Notes an answer in a card, until the server's own comes. */
export function mark(card, value) {
  card.answer = value === "withdrawn" ? null : value;
  if (value === "yes" || value === "no") card.tagged = value === "yes";
}
