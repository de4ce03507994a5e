// Every label with its count and its pictures. Only the rows in sight are in the document, and none moves while in use.

import { newKey, post } from "./api.js";
import { $, all, counted, disturb, isUnseen, number, percent, tell } from "./dom.js";
import * as labels from "./labels.js";
import { labelRow } from "./label-row.js";
import { act, isBusy, page, place } from "./page.js";
import { undoAction } from "./undo.js";
import * as viewer from "./viewer.js";

const LISTS = {
  open: { hint: "Those that most need attention come first. Tighten takes away the least sure quarter of a label's tags.", ifEmpty: "No label is left to look at." },
  found: { hint: "The labels that tag something, the commonest first.", ifEmpty: "No label tags anything yet." },
  all: { hint: "Every label, in the order of its hierarchy.", ifEmpty: "The tagger has no labels." },
  accepted: { hint: "Those that you have accepted, or whose check holds.", ifEmpty: "You have accepted none yet." },
  absent: { hint: "These tag nothing here. They stay for later photos, unless you drop them.", ifEmpty: "Every label tags something." },
};
const SPARE_ROWS = 2, POINTING_MS = 3000;
const box = $("#label-rows"), sheet = box.firstElementChild;
const rows = new Map(), drawn = new Map(), dropKeys = new Map(); // By label id.
let kind = Object.hasOwn(LISTS, place.get("labels")) ? place.get("labels") : null;
let listed = [], ids = []; // All of the list, and those that the filter lets through.
let cursor = -1, scrolled = 0, latest = 0, changes = 0, isLoading = false, wanted = kind, pointedAt = -Infinity;

const height = () => parseFloat(getComputedStyle(box).getPropertyValue("--row-height"));
/** A pointer that merely rests here must not hold the list in the order of its first, partial counts. */
const isUntouched = () => cursor < 0 && !box.scrollTop && !viewer.isOpen() && performance.now() - pointedAt > POINTING_MS;

function inSight() {
  const first = Math.max(0, Math.floor(box.scrollTop / height()) - SPARE_ROWS);
  return [first, ids.slice(first, first + Math.ceil(innerHeight / height()) + 2 * SPARE_ROWS)];
}

/** A label that the server no longer has keeps its place, as dropped. */
async function load(some, changed) {
  const before = changes, found = await post("summaries", { labels: some, changed }, () => {});
  if (!found || before !== changes) return Boolean(found);
  for (const id of some) rows.set(id, found.rows.find((row) => row.id === id) ?? { id, name: rows.get(id)?.name ?? "", dropped: true });
  return true;
}

function draw() {
  const [first, shown] = inSight(), pitch = height();
  sheet.style.height = `${ids.length * pitch}px`;
  for (const [id, made] of drawn) if (!shown.includes(id)) made.remove(), drawn.delete(id);
  for (const [offset, id] of shown.entries()) {
    if (!rows.has(id)) continue;
    const content = JSON.stringify(rows.get(id)), old = drawn.get(id);
    if (old?.content !== content) {
      drawn.set(id, Object.assign(labelRow(rows.get(id), handlers(id)), { content }));
      if (old && !isBusy()) disturb(drawn.get(id));
      old?.remove();
      sheet.append(drawn.get(id));
    }
    drawn.get(id).style.top = `${(first + offset) * pitch}px`;
    drawn.get(id).classList.toggle("cursor", first + offset === cursor);
  }
  box.setAttribute("aria-activedescendant", `label-${ids[cursor]}`);
  const lacking = shown.filter((id) => !rows.has(id));
  if (!lacking.length || isLoading) return;
  isLoading = true;
  load(lacking).then((isLoaded) => { isLoading = false; if (isLoaded) draw(); });
}

function showProgress({ counts, concerns, counted: share, exact }) {
  const attention = concerns ? `${number(concerns)} ${concerns === 1 ? "needs" : "need"} attention` : exact && "none needs attention";
  $("#overview-title span").textContent = [counted(counts.all, "label"), attention].filter(Boolean).join(": ");
  for (const button of all("#label-lists button")) button.lastChild.textContent = number(counts[button.dataset.list]);
  $("#counting").textContent = exact ? "" : share < 1 ? `Counting: ${percent(share)}` : "Counting…";
}

/** The first list is of those still to look at, if there are any. */
async function sort(list = wanted, isUnbidden = false) {
  wanted = list;
  isUnbidden &&= list === kind;
  const mine = ++latest, found = await post("overview", { list: list ?? "open" }, () => {});
  if (!found || mine !== latest) return;
  if (!list && !found.ids.length && found.exact) return sort("found", isUnbidden);
  showProgress(found);
  const isSame = JSON.stringify(found.ids) === JSON.stringify(listed);
  $("#label-resort").classList.toggle("unseen", isSame || !isUnbidden || isUntouched());
  if (isUnbidden && !isUntouched()) return;
  const shown = list ?? "open";
  if (list || found.ids.length) place.set({ labels: wanted = kind = shown });
  for (const button of all("#label-lists button")) button.ariaCurrent = button.dataset.list === shown;
  $("#label-hint").title = $("#label-hint").textContent = LISTS[shown].hint;
  box.lastElementChild.textContent = found.ids.length ? "" : found.exact ? LISTS[shown].ifEmpty : "Counting the labels' tags…";
  if (isUnbidden && !isSame && listed.length) disturb(box);
  listed = found.ids;
  filter();
}

function filter() {
  ids = listed.filter(labels.passesFilter());
  [cursor, box.scrollTop] = [-1, 0];
  draw();
}

/** What is out of sight is forgotten, so that it is read anew. */
async function update(changed) {
  const [, shown] = inSight();
  if (!(await load(shown, changed))) return;
  for (const [id, row] of rows) if (!shown.includes(id) && !row.dropped) rows.delete(id);
  draw();
}

function point(index) {
  if (!ids.length) return;
  cursor = Math.max(0, Math.min(ids.length - 1, index));
  const top = cursor * height();
  box.scrollTop = Math.min(top, Math.max(box.scrollTop, top + height() - box.clientHeight));
  draw();
}

/** After an undo or a redo of a change to this label. */
async function reveal(id) {
  if (!ids.includes(id)) {
    labels.clearFilter();
    await sort("all");
  }
  point(ids.indexOf(id));
  await update(id);
}

async function change(route, row, body) {
  if (isUnseen(box)) return null;
  changes += 1;
  const reply = await act(route, { label: row.id, shown: row.name, ...body }, tell);
  changes += 1;
  if (reply) rows.set(row.id, reply.rows?.[0] ?? { id: row.id, name: row.name, dropped: true });
  draw();
  return reply;
}

const accept = (row) => change("accept", row, { accepted: !row.accepted });

async function tighten(row) {
  if (!row.tighter) return tell("No threshold can take any of its tags away.");
  if (isBusy() || isUnseen(drawn.get(row.id) ?? {})) return;
  if (!(await change("tighten", row, { threshold: row.tighter, fit: row.fit }))) return;
  drawn.get(row.id).disturbedAt = undefined;
  const check = row.guarantee ? " Its check is now out of date." : "";
  tell(`Took ${row.exact ? "" : "about "}${counted(row.tightened, "tag")} from ${labels.leafOf(row.name)}.${check} U undoes that.`);
}

async function drop(row) {
  const key = newKey();
  if (!(await change("remove", row, { key }))) return;
  dropKeys.set(row.id, key);
  labels.replace(page.labels.filter(({ id }) => id !== row.id));
}

const restore = (row) => undoAction(dropKeys.get(row.id)) || tell("It was not dropped in this window. `laso edit --undo` takes back the last change.");
const review = (row) => page.open("review", row.id);

function enlarge(row, index = 0) {
  const cards = [...row.best ?? [], ...row.least_sure ?? []], at = Math.max(0, Math.min(cards.length - 1, index));
  viewer.show(cards[at], { step: (by) => enlarge(row, at + by) });
}

function handlers(id) {
  const pointing = (handler) => (...given) => {
    cursor = ids.indexOf(id);
    draw();
    return handler(rows.get(id), ...given);
  };
  return Object.fromEntries(Object.entries({ accept, tighten, drop, restore, review, enlarge }).map(([name, handler]) => [name, pointing(handler)]));
}

const current = () => (rows.get(ids[cursor])?.dropped ? undefined : rows.get(ids[cursor]));

/** Accepting or dropping a label goes on to the next. */
const onCurrent = (handler, goesOn = false) => () => {
  const row = current();
  if (!row) return cursor < 0 && tell("Choose a label with the arrows first.");
  handler(row);
  if (goesOn) point(cursor + 1);
};

function move(by) {
  const isFirstMove = cursor < 0 && Math.abs(by) < ids.length;
  box.focus();
  point(isFirstMove ? Math.ceil(box.scrollTop / height()) : cursor + by);
}

const moving = (by) => Object.assign(() => move(by()), { repeats: true });
const screen = () => Math.max(1, Math.floor(box.clientHeight / height()));
const turn = (by) => sort(Object.keys(LISTS).at((Object.keys(LISTS).indexOf(wanted ?? "open") + by) % Object.keys(LISTS).length));

box.onscroll = () => {
  if (box.clientHeight) scrolled = box.scrollTop;
  draw();
};
box.onpointermove = ({ movementX, movementY }) => { if (movementX || movementY) pointedAt = performance.now(); };
new ResizeObserver(() => box.clientHeight && draw()).observe(box);
$("#filter").addEventListener("input", filter);
$("#label-resort").onclick = () => sort();
for (const button of all("#label-lists button")) button.onclick = () => sort(button.dataset.list);

export default {
  standsAlone: true,
  isOfAllLabels: true,
  pointedAt: () => current()?.id,
  reveal,
  async show(_, isEntering) {
    const isReturn = isEntering && (cursor >= 0 || scrolled > 0);
    await sort(wanted, !isEntering || isReturn);
    await update(isReturn ? ids[cursor] : undefined);
  },
  open() {
    box.scrollTop = scrolled;
    draw();
  },
  keys: {
    arrowdown: moving(() => 1), arrowup: moving(() => -1), j: moving(() => 1), k: moving(() => -1),
    pagedown: moving(screen), pageup: moving(() => -screen()), home: moving(() => -ids.length), end: moving(() => ids.length),
    a: onCurrent(accept, true), t: onCurrent(tighten), d: onCurrent(drop, true), delete: onCurrent(drop, true),
    enter: onCurrent(review), e: onCurrent(enlarge), r: () => sort(), ",": () => turn(-1), ".": () => turn(1),
  },
};
