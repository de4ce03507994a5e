// Chooses the view, hands it the keys, and watches the server for news.

import { get, pause } from "./api.js";
import check from "./check.js";
import { $, all, counted, number, single, warn } from "./dom.js";
import grid from "./grid.js";
import * as labels from "./labels.js";
import one from "./one.js";
import { page, place, redo, refresh, send, undo } from "./page.js";
import review from "./review.js";
import search from "./search.js";
import * as sidebar from "./sidebar.js";
import start from "./start.js";
import * as viewer from "./viewer.js";
import write from "./write.js";

// A view may have `count`, `keys`, `open()`, `show(state)` and `standsAlone`, if it needs no label.
const VIEWS = { one, grid, search, review, check, write, start };
const POLL_MS = 400;
let view = "start", shown = null, entered = false;

page.open = async (wanted = view, label = page.label) => {
  view = label || VIEWS[wanted].standsAlone ? wanted : "start";
  if (label !== page.label) page.state = null;
  Object.assign(page, { label, count: VIEWS[view].count ?? 0 });
  entered = false;
  place.set({ view, label });
  labels.show();
  await (label ? send("view") : page.show(null));
};

page.show = async (state) => {
  const name = view, current = VIEWS[name];
  page.state = state;
  const isWaiting = !current.standsAlone && !state.scored && state.fitting;
  const isOver = current.count && !state.questions.length;
  if (!isWaiting && !isOver) await current.show?.(state, !entered);
  if (name !== view || state !== page.state) return;
  document.body.dataset.view = isWaiting || (isOver && state.counts.open) ? "waiting" : isOver ? "finished" : name;
  document.body.classList.toggle("has-label", Boolean(state) && name !== "start");
  document.title = state ? `${state.name} · laso` : "laso label";
  for (const button of all("#views button")) button.ariaCurrent = button.dataset.view === name;
  for (const button of all(".undo")) button.disabled = !state?.undo;
  if (state) labels.showHeading(state);
  if (current.count) sidebar.show(state);
  if (!entered && !isWaiting) {
    entered = true;
    current.open?.();
  }
};

const undoOrRedo = (event) => (event.shiftKey ? redo() : undo());
const KEYS = {
  ...Object.fromEntries(Object.keys(VIEWS).slice(0, 6).map((name, index) => [index + 1, () => page.open(name)])),
  ...labels.keys,
  u: undoOrRedo, z: undoOrRedo, backspace: undo, "?": () => $("#keys").showModal(),
};

function onKey(event) {
  const key = event.key.toLowerCase(), { target } = event;
  const dialog = $("dialog[open]"), isCommand = event.ctrlKey || event.metaKey;
  if (event.altKey || event.isComposing || (dialog && dialog.id !== "viewer")) return;
  if (target.matches("input:not([type=range], [type=radio])") || (target.matches("input") && /^(arrow|page|home|end|escape)/.test(key))) {
    if (key === "escape" && !dialog) event.preventDefault(), target.blur();
    return;
  }
  const keys = dialog ? viewer.keys : { ...KEYS, ...VIEWS[document.body.dataset.view]?.keys };
  const handler = isCommand ? !dialog && { z: undoOrRedo, y: redo }[key] : keys[key];
  if (!handler || (["enter", " "].includes(key) && target.matches("a, input, button:not(#batch .tile)"))) return;
  event.preventDefault();
  if (!event.repeat || handler.repeats) handler(event);
}

function listen() {
  document.onkeydown = onKey;
  // A link or a button that was clicked must not keep the focus, or Enter would press it again.
  document.addEventListener("click", (event) => event.detail && event.target.closest("a, button")?.blur());
  for (const button of all("#views button")) button.onclick = () => page.open(button.dataset.view);
  for (const button of all(".undo")) button.onclick = single(undo);
  $("#help").onclick = KEYS["?"];
}

function showStatus({ read, files, whole, saved }) {
  $("#read").textContent = whole ? counted(files, "file") : `Read ${number(read)} of ${number(files)}`;
  Object.assign($("#read-bar"), { hidden: whole, value: read / files });
  $("#saved").textContent = !page.status.ready ? "" : saved ? "Tagger is up to date" : "Answers are saved";
}

async function follow(status) {
  await labels.load();
  const ids = page.labels.map((label) => label.id);
  if (shown === null) {
    listen();
    const label = [place.get("label"), status.first, ids[0]].find((id) => ids.includes(id)) ?? null;
    await page.open(Object.hasOwn(VIEWS, place.get("view")) ? place.get("view") : "one", label);
  } else if (!ids.includes(page.label) && (page.label || ids.length) && !labels.isChanging()) {
    await page.open(view, ids[0] ?? null);
  } else if (page.label && !(await refresh())) {
    return;
  }
  shown = status.version;
}

for (let trouble = "";; await pause(page.state?.fitting ? POLL_MS / 3 : POLL_MS)) {
  if (document.hidden && shown !== null) continue;
  const status = await get("status");
  const now = status.error ?? (status.failure ? `Your answers so far are kept, but the tagger is behind: ${status.failure}` : "");
  if (now || trouble) warn(trouble = now);
  if (status.error) {
    shown &&= -1;
    continue;
  }
  showStatus(page.status = status);
  if (status.ready && (status.version !== shown || page.state?.fitting)) await follow(status);
}
