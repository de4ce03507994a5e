// A scrolling wall of any number of images. Only those in sight are in the document, and none moves until `fill`.

import { post } from "./api.js";
import { counted, disturb, element, isUnseen, tell } from "./dom.js";
import * as mover from "./move.js";
import { answer, choose, isBusy, isCurrent, page, steps } from "./page.js";
import { clickMeaning, mark, paint, tile, tool } from "./tile.js";
import * as viewer from "./viewer.js";

const WIDTH = 190, CAPTIONED_WIDTH = 250, GAP = 8, SHAPE = 0.75, CAPTION = 42, MOST = 500, SPARE_LINES = 2;

export class Wall {
  rows = [];
  cards = new Map(); // By row.
  tiles = new Map(); // By index.
  cursor = -1;
  anchor = -1;
  changes = 0; // Counts answers and fills, so that a reply from before one is dropped.
  fills = 0;
  kept = new Map(); // By row, the step that confirmed its class.
  list = {};

  /** `where` tells the server how its images were come by; without it, they cannot be answered. */
  constructor(box, { where, extra = () => [] }) {
    Object.assign(this, { box, where, extra, sheet: element("div"), empty: element("p", { className: "empty quiet" }) });
    this.bar = element("div", { className: "range card", hidden: true }, element("b"),
      tool("Yes", "Yes to all (Y)", () => this.give("yes"), "yes"), tool("No", "No to all (N)", () => this.give("no"), "no"),
      tool("Move", "Give them another class (C)", () => this.reclassify(), "move"),
      tool("Withdraw", "Withdraw their answers (Delete)", () => this.give("withdrawn")),
      tool("Cancel", "Choose none (Esc)", () => this.point(this.cursor)));
    Object.assign(box, { className: "wall", tabIndex: 0, role: "listbox", ariaMultiSelectable: true, onscroll: () => this.draw() });
    box.append(this.sheet, this.empty);
    box.after(this.bar);
    new ResizeObserver(() => this.draw()).observe(box);
    const moving = (by) => Object.assign((event) => this.move(by(), event.shiftKey), { repeats: true });
    const screen = () => this.columns * Math.max(1, Math.floor(box.clientHeight / this.height));
    this.keys = {
      arrowright: moving(() => 1), arrowleft: moving(() => -1),
      arrowdown: moving(() => this.columns), arrowup: moving(() => -this.columns),
      pagedown: moving(screen), pageup: moving(() => -screen()),
      home: moving(() => -this.rows.length), end: moving(() => this.rows.length),
      y: () => this.give("yes"), n: () => this.give("no"), s: () => this.give("skip"), delete: () => this.give("withdrawn"),
      " ": () => this.card && !isUnseen(this.tiles.get(this.cursor) ?? {}) && this.toggle(),
      c: () => this.reclassify(), e: () => this.enlarge(), enter: () => this.enlarge(), escape: () => this.point(this.cursor),
    };
  }

  get card() { return this.cards.get(this.rows[this.cursor]); }
  get canAnswer() { return Boolean(this.where && this.source?.label); }
  get canMove() { return this.where === "review" && Boolean(this.cards.values().next().value?.likeliest); }
  get isUntouched() { return this.cursor < 0 && !this.box.scrollTop && !this.box.querySelector(".tile:hover"); }

  /**
   * Shows the `rows` of a reply, and gives whether it did. `list` fixes what a click means (`click`) and how an
   * image with no answer shows (`tagged`), whatever a later refit says. `isUnbidden` spares a wall that is in use.
   * A list of confusions also has a `caption`, and the `classes` of its `group` that yes and no stand for.
   */
  async fill({ rows, pool, frames }, list = {}, isUnbidden = false) {
    const mine = ++this.fills, source = { pool, frames, label: (this.where && page.label) || "", tagged: list.tagged, firstTags: new Map() };
    const cards = await this.fetch(rows.slice(0, 80), source);
    if (mine !== this.fills || (isUnbidden && !this.isUntouched)) return false;
    const isSurprise = isUnbidden || pool !== this.source?.pool;
    const before = new Map([...this.tiles].map(([index, made]) => [index, made.dataset.id]));
    Object.assign(this, { rows, source, list, cards: new Map(cards.map((card) => [card.row, card])), cursor: -1, anchor: -1 });
    this.changes += 1;
    this.tiles.clear();
    this.kept.clear();
    this.sheet.replaceChildren();
    this.empty.textContent = rows.length ? "" : list.ifEmpty ?? "";
    this.box.scrollTop = 0;
    this.draw();
    for (const [index, made] of this.tiles) if (isSurprise && before.has(index) && before.get(index) !== made.dataset.id) disturb(made);
    return true;
  }

  /** Rows mean nothing to a server that has started again, which refuses them by their `pool`. */
  async fetch(rows, { pool, frames, label, tagged, firstTags } = this.source ?? {}) {
    const cards = rows.length && (await post("cards", { rows, pool, label }, () => {}))?.cards || [];
    for (const card of cards.filter(({ answer: given }) => given !== "yes" && given !== "no")) {
      if (!firstTags.has(card.id)) firstTags.set(card.id, tagged ?? card.tagged);
      card.tagged = firstTags.get(card.id);
      card.ms = frames?.[card.row] ?? card.ms; // A search shows the frame of a clip that it found.
    }
    return cards;
  }

  /** Brings the answers and scores in sight up to date. */
  async update() {
    const { changes, rows } = this, cards = await this.fetch([...this.tiles.keys()].map((index) => rows[index]));
    if (changes !== this.changes || !cards.length) return;
    this.cards = new Map(cards.map((card) => [card.row, card]));
    this.draw();
  }

  draw() {
    const { box, rows, tiles } = this;
    if (!box.clientWidth) return;
    const columns = this.columns = Math.max(2, Math.floor((box.clientWidth + GAP) / ((this.list.caption ? CAPTIONED_WIDTH : WIDTH) + GAP)));
    const width = (box.clientWidth + GAP) / columns, height = this.height = Math.round(width * SHAPE) + (this.list.caption ? CAPTION : 0);
    this.sheet.style.height = `${Math.ceil(rows.length / columns) * height}px`;
    const first = Math.max(0, Math.floor(box.scrollTop / height) - SPARE_LINES) * columns;
    const end = Math.min(rows.length, first + MOST, (Math.ceil((box.scrollTop + box.clientHeight) / height) + SPARE_LINES) * columns);
    for (const [index, made] of tiles) if (index < first || index >= end) made.remove(), tiles.delete(index);
    const [from, to] = this.range(), lacking = [];
    for (let index = first; index < end; index++) {
      const card = this.cards.get(rows[index]);
      if (!card) { lacking.push(rows[index]); continue; }
      const made = tiles.get(index)?.title === card.name ? tiles.get(index) : this.make(index, card);
      const [left, top] = [(index % columns) * width, Math.floor(index / columns) * height];
      Object.assign(made.style, { left: `${left}px`, top: `${top}px`, width: `${width - GAP}px`, height: `${height - GAP}px` });
      made.ariaSelected = this.anchor >= 0 && from <= index && index <= to;
      made.classList.toggle("cursor", index === this.cursor);
      paint(made, this.list.caption ? { ...card, answer: null, tagged: false, score: null } : card);
      made.querySelector(".caption")?.replaceChildren(...this.list.caption(card, steps.done.includes(this.kept.get(card.row))));
    }
    this.bar.hidden = this.anchor < 0 || !this.canAnswer;
    this.bar.querySelector(".move").hidden = !this.canMove;
    for (const button of this.bar.querySelectorAll(":not(b, .move, :last-child)")) button.hidden = Boolean(this.list.classes);
    this.bar.firstChild.textContent = counted(to - from + 1, "image");
    if (lacking.length && !this.loading) this.loading = this.load(lacking).then((found) => { this.loading = null; if (found) this.draw(); });
  }

  async load(rows) {
    const cards = this.cards, found = await this.fetch(rows);
    for (const card of found) if (!cards.has(card.row)) cards.set(card.row, card);
    return found.length;
  }

  make(index, card) {
    const pointing = (then) => (...given) => { this.point(index); then(...given); };
    const enlarge = pointing(() => this.enlarge());
    const click = (event) => {
      if (event.shiftKey) return this.point(index, this.anchor < 0 ? index : this.anchor);
      if (this.anchor >= 0) return this.point(index, this.anchor);
      return this.canAnswer ? pointing(() => this.toggle())() : enlarge();
    };
    const give = this.canAnswer && pointing((value) => this.give(value));
    const reclassify = pointing(() => this.reclassify());
    const parts = this.list.classes
      ? { click, enlarge: reclassify, extra: [tool("Keep", "Keep its class (Y)", () => give("yes"), "yes"), tool("Change", "Give it the class that it looks like (N)", () => give("no"), "no")] }
      : { click, give, enlarge, extra: this.canMove ? [tool("Move to…", "Give it another class (C)", reclassify)] : this.extra(card) };
    const made = Object.assign(tile(card, parts), { role: "option", id: `${this.box.id}-${index}` });
    if (this.list.caption) made.append(element("p", { className: "caption" }));
    for (const button of made.querySelectorAll("button")) button.tabIndex = -1;
    this.tiles.get(index)?.remove();
    this.tiles.set(index, made);
    this.sheet.append(made);
    return made;
  }

  range() {
    return this.anchor < 0 ? [this.cursor, this.cursor] : [this.cursor, this.anchor].sort((a, b) => a - b);
  }

  point(cursor, anchor = -1) {
    Object.assign(this, { cursor, anchor });
    this.box.setAttribute("aria-activedescendant", `${this.box.id}-${cursor}`);
    this.draw();
  }

  move(by, extend) {
    const { box, cursor, height, columns } = this, inSight = Math.ceil(box.scrollTop / height) * columns;
    if (!this.rows.length) return;
    const isFirstMove = cursor < 0 && Math.abs(by) < this.rows.length;
    const index = Math.max(0, Math.min(this.rows.length - 1, isFirstMove ? inSight : cursor + by));
    const top = Math.floor(index / columns) * height;
    box.scrollTop = Math.min(top, Math.max(box.scrollTop, top + height - box.clientHeight));
    if (!viewer.isOpen()) box.focus();
    this.point(index, !extend ? -1 : this.anchor >= 0 ? this.anchor : cursor < 0 ? index : cursor);
  }

  toggle() {
    if (this.list.classes) return this.reclassify();
    return this.give(clickMeaning(this.card, this.list.click ?? "yes"));
  }

  /** The cards under the cursor or in the range, or none. */
  async chosen() {
    if (!this.canAnswer || this.cursor < 0) return [];
    const [from, to] = this.range(), rows = this.rows.slice(from, to + 1);
    if (rows.length > MOST) return tell(`Choose at most ${MOST} images at once.`), [];
    const lacking = rows.filter((row) => !this.cards.has(row)), known = rows.map((row) => this.cards.get(row)).filter(Boolean);
    return lacking.length ? [...known, ...await this.fetch(lacking)] : known;
  }

  async give(value) {
    if (this.list.classes) return this.settle(value);
    const cards = await this.chosen();
    if (cards.length) await this.giveTo(cards, value);
  }

  /** Yes keeps the class of the confusion under the cursor, and no gives it the one that it looks like. */
  async settle(value) {
    const { card, list } = this, choice = card && list.classes(card)[value];
    if (!choice || this.anchor >= 0 || isUnseen(this.tiles.get(this.cursor) ?? {})) return;
    if (card.choice === choice && (value === "no" || steps.done.includes(this.kept.get(card.row)))) return;
    const before = steps.done.at(-1), sent = choose([card], choice, list.group, this.where);
    if (steps.done.at(-1) !== before) {
      card.choice = choice;
      if (value === "yes") this.kept.set(card.row, steps.done.at(-1));
    }
    this.changes += 1;
    this.draw();
    await sent;
    if (!isBusy()) await this.update();
  }

  async reclassify() {
    const cards = this.canMove ? await this.chosen() : [], { fills } = this;
    const first = cards.length === 1 && this.list.classes ? Object.values(this.list.classes(cards[0])) : [];
    const then = () => {
      if (fills !== this.fills) return;
      if (first.length) this.kept.set(cards[0].row, steps.done.at(-1));
      this.changes += 1;
      this.point(this.cursor);
      return this.update();
    };
    await mover.open(cards, this.where, { first, then });
  }

  async giveTo(cards, value) {
    if (!cards.every(isCurrent)) return;
    const changed = cards.filter((card) => (card.answer ?? "withdrawn") !== value || this.list.confirms);
    const sent = changed.length && answer(changed.map((card) => [card, value]), this.where);
    for (const card of changed) {
      mark(card, value);
      if (this.cards.get(card.row)?.id === card.id) mark(this.cards.get(card.row), value);
    }
    this.changes += 1;
    this.point(this.cursor);
    await sent;
    if (!isBusy()) await this.update();
  }

  async enlarge() {
    if (this.cursor < 0) this.move(0);
    if (this.cursor < 0) return;
    if (!this.card) await this.load([this.rows[this.cursor]]);
    if (this.list.classes) return this.reclassify();
    viewer.show(this.card, {
      give: this.canAnswer && ((card, value) => this.giveTo([card], value)),
      step: (by) => { this.move(by); this.enlarge(); },
    });
  }
}
