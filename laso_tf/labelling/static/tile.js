// An image with its answer, its score, and buttons to answer or enlarge it where it stands.

import { element, picture, single } from "./dom.js";

/** What a click means: the opposite of the answer, or else of the tag. */
export const correction = (card) => (card.answer === "yes" || (card.answer !== "no" && card.tagged) ? "no" : "yes");

/** What it means among images that were looked for: yes, and then no. */
export const approval = (card) => (card.answer === "yes" ? "no" : "yes");

export function tool(text, title, handler, className = "") {
  return element("button", { title, ariaLabel: title, className, onclick: single(handler) }, text);
}

/** `give(answer)` may be null. Pressing the button of the answer that stands withdraws it. */
export function tile(card, { click, give, enlarge, extra = [] }) {
  const made = element("div", { className: "tile", title: card.name, onclick: single(click) }, picture(card));
  const toggle = (value) => () => give(made.dataset.answer === value ? "withdrawn" : value);
  const answers = give ? [tool("✓", "Yes", toggle("yes"), "yes"), tool("✕", "No", toggle("no"), "no")] : [];
  made.append(element("span", { className: "score" }), element("div", { className: "tools" }, ...answers, tool("⤢", "Enlarge", enlarge)));
  if (extra.length) made.append(element("div", { className: "tools extra" }, ...extra));
  made.dataset.id = card.id;
  paint(made, card);
  return made;
}

export function paint(made, card) {
  made.dataset.answer = card.answer ?? "";
  made.classList.toggle("tagged", Boolean(card.tagged));
  made.querySelector(".score").textContent = card.score?.toFixed(2) ?? "";
  made.ariaLabel = [card.name, card.answer, card.tagged && "tagged"].filter(Boolean).join(", ");
}

/** Notes an answer in a card, until the server's own comes. */
export function mark(card, value) {
  card.answer = value === "withdrawn" ? null : value;
  if (value === "yes" || value === "no") card.tagged = value === "yes";
}
