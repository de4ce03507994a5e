// One label's row in the overview.

import { clipMark } from "./clip.js";
import { counted, element, exactPercent, picture, single } from "./dom.js";
import { leafOf, parentsOf, understood } from "./labels.js";

const button = (properties, handler, ...children) => element("button", { tabIndex: -1, onclick: single(() => handler()), ...properties }, ...children);

function reach({ files, exact, dropped }) {
  if (dropped) return "Dropped";
  if (files === null) return "Counting…";
  if (!files) return exact ? "Not found" : "Not found so far";
  return `${exact ? "" : "about "}${counted(files, "image")}`;
}

function badge({ accepted, guarantee, concern }) {
  if (guarantee) return element("span", { className: "badge holds" }, `✓ ${exactPercent(guarantee)} precision`);
  return concern && !accepted ? element("span", { className: "badge concern" }, concern) : "";
}

function pictures(cards = [], className, enlarge, offset) {
  return element("div", { className: `pictures ${className}` }, ...cards.map((card, index) => button(
    { className: `tile${card.tagged ? " tagged" : ""}`, title: card.name }, () => enlarge(offset + index),
    picture(card), ...clipMark(card), element("span", { className: "score" }, card.score.toFixed(2)),
  )));
}

function actions(row, { accept, tighten, drop, restore }) {
  if (row.dropped) return [button({}, restore, "Bring it back")];
  const takesAway = row.tighter ? `Take away its ${counted(row.tightened, "least sure tag")} (T)` : "No threshold can take any of its tags away";
  return [
    button({ className: "accept", ariaPressed: row.accepted, title: "It needs no more attention (A)" }, accept, row.accepted ? "✓ Accepted" : "Accept"),
    button({ className: "tighten", disabled: !row.tighter, title: takesAway }, tighten, "Tighten"),
    button({ className: "drop", title: "Remove the label (D)" }, drop, "Drop"),
  ];
}

/** `handlers` are `accept`, `tighten`, `drop`, `restore`, `review` and `enlarge(index)`. */
export function labelRow(row, handlers) {
  const name = button({ className: "link name", disabled: Boolean(row.dropped), title: `Review ${row.name} (Enter)` }, handlers.review, leafOf(row.name));
  const about = element("div", { className: "about" },
    element("span", { className: "quiet parents" }, parentsOf(row.name)), name,
    element("span", { className: "quiet", ...understood(row.understood) }),
    element("p", { className: "quiet" }, element("span", { className: "reach" }, reach(row)), badge(row)));
  return element("div", { className: `label-row${row.dropped ? " dropped" : ""}`, id: `label-${row.id}`, role: "option", ariaLabel: `${row.name}, ${reach(row)}` },
    about,
    pictures(row.best, row.files ? "best" : "best nearest", handlers.enlarge, 0),
    pictures(row.least_sure, "least-sure", handlers.enlarge, row.best?.length),
    element("div", { className: "verdicts" }, ...actions(row, handlers)));
}
