// The keywords that `laso suggest` would give, on the start screen. A click makes one a label.

import { get, pause } from "./api.js";
import { $, all, counted, disturb, element, isUnseen, number, picture, single, tell } from "./dom.js";
import { levelsOf } from "./label-tree.js";
import * as labels from "./labels.js";
import { act, page, whileBusy } from "./page.js";

const POLL_MS = 700;
const box = $("#suggested");
let found = { suggestions: [] }, isFollowing = false;

const labelOf = (name) => page.labels.find((label) => label.name.toLowerCase() === name.toLowerCase());
const remaining = () => all("#suggested button[aria-pressed=false]").map((button) => button.value);

async function add(names) {
  const reply = await act("suggested", { names });
  if (reply) labels.replace(reply.labels);
  mark();
  return reply;
}

function choose(name) {
  if (isUnseen(box)) return;
  if (labelOf(name)) return page.open("review", labelOf(name).id);
  whileBusy(() => add([name]));
}

async function addAll() {
  const names = $("#suggestions").hidden ? [] : remaining();
  if (!names.length || isUnseen(box) || !(await add(names))) return;
  await page.open("overview");
  tell(`Added ${counted(names.length, "label")}. U undoes that.`);
}

/** The counts are of the sample, and so are estimates for a larger folder. */
function card({ name, count, cards }) {
  const scale = (page.status.whole ? page.status.images : page.status.files) / found.sample;
  const images = scale > 1 ? `about ${number(+Math.round(scale * count).toPrecision(2))}` : number(count);
  const pictures = cards.map((each) => Object.assign(picture(each, "small", "lazy"), { alt: "" }));
  return element("button", { className: "suggestion", value: name, tabIndex: -1, onclick: single(() => choose(name)) },
    element("span", { className: "collage" }, ...pictures), element("b", {}, labels.leafOf(name)),
    element("span", { className: "quiet" }, levelsOf(name).at(-2) ?? ""), element("span", { className: "quiet" }, images));
}

function draw() {
  box.replaceChildren(...found.suggestions.map(card));
  box.querySelector("button")?.setAttribute("tabindex", 0);
  disturb(box);
}

/** Shows which are labels already, and gives way to the matches of a name that is being typed. */
export function mark() {
  const names = new Set(page.labels.map(({ name }) => name.toLowerCase()));
  for (const button of all("#suggested button")) {
    button.ariaPressed = names.has(button.value.toLowerCase());
    button.title = `${labels.pathOf(button.value)}: ${button.ariaPressed === "true" ? "review it" : "make it a label"}`;
  }
  const isTyping = Boolean($("#new-label").value.trim()), count = remaining().length;
  $("#suggestions").hidden = isTyping || !found.suggestions.length;
  $("#start-wall").hidden = !$("#suggestions").hidden;
  $("#suggest-all").hidden = !count;
  $("#suggest-all span").textContent = `Add ${count === found.suggestions.length ? "all" : "the other"} ${number(count)}`;
  $("#suggest-early").hidden = found.final;
  $("#suggest-state").textContent = found.failure ? `There are no suggestions. ${found.failure}`
    : isFollowing && !found.final && !found.suggestions.length && !isTyping ? "Looking for what these photos hold…" : "";
}

export async function follow() {
  if (isFollowing) return;
  for (isFollowing = true; isFollowing; await pause(isFollowing ? POLL_MS : 0)) {
    const next = await get("suggestions"), before = JSON.stringify(found.suggestions);
    if (next.suggestions) found = next;
    isFollowing = page.view === "start" && !next.final;
    if (JSON.stringify(found.suggestions) !== before) draw();
    mark();
  }
}

/** To the nearest card in that direction. Up from the first line is the field. */
function move(across, down) {
  const cards = all("#suggested button"), from = cards.indexOf(document.activeElement);
  const shift = (each) => Math.abs(each.offsetLeft - cards[from].offsetLeft) + 100 * Math.abs(each.offsetTop - cards[from].offsetTop);
  const beyond = () => cards.filter((each) => down * (each.offsetTop - cards[from].offsetTop) > 0).sort((a, b) => shift(a) - shift(b));
  const next = from < 0 ? cards[0] : across ? cards[from + across] : beyond()[0];
  (next ?? (down < 0 ? $("#new-label") : null))?.focus();
}

const moving = (across, down) => Object.assign(() => move(across, down), { repeats: true });
export const keys = { arrowright: moving(1, 0), arrowleft: moving(-1, 0), arrowdown: moving(0, 1), arrowup: moving(0, -1), a: () => whileBusy(addAll) };

$("#suggest-all").onclick = single(keys.a);
