// Chooses the view, hands it the keys, and watches the server for news.

import { get, pause } from "./api.js";
import check from "./check.js";
import { $, all, disturb, single, tell, warn } from "./dom.js";
import * as editor from "./editor.js";
import grid from "./grid.js";
import * as grouping from "./grouping.js";
import * as labels from "./labels.js";
import * as move from "./move.js";
import * as notices from "./notices.js";
import one from "./one.js";
import overview from "./overview.js";
import { asksClass, isBusy, page, place, refresh, send, steps, untilDisturbed, whileBusy } from "./page.js";
import review from "./review.js";
import search from "./search.js";
import * as sidebar from "./sidebar.js";
import start from "./start.js";
import * as threshold from "./threshold.js";
import { redo, undo } from "./undo.js";
import * as viewer from "./viewer.js";
import write from "./write.js";

// A view may have `count`, `keys`, `open()`, `show(state, isEntering)` and `standsAlone`, if it needs no label.
// One that `isOfAllLabels` has none on show, and says which is `pointedAt()`.
const VIEWS = { one, grid, search, review, check, write, start, overview, removed: { standsAlone: true } };
const POLL_MS = 400;
let entered = false;
let shown = null; // The status that the page has caught up with.

page.open = (view, label = page.label) => {
  if (VIEWS[view].isOfAllLabels) label = null;
  else if (!VIEWS[view].standsAlone) label ??= VIEWS[page.view].pointedAt?.() ?? page.labels[0]?.id ?? null;
  page.view = label || VIEWS[view].standsAlone ? view : "start";
  if (label !== page.label) page.state = null;
  Object.assign(page, { label, count: VIEWS[page.view].count ?? 0 });
  entered = false;
  viewer.close();
  move.close();
  threshold.letGo();
  place.set({ view: page.view, label });
  labels.show();
  return label ? send("view") : whileBusy(() => page.show(null));
};

page.reveal = async (label) => {
  if (page.view !== "overview") await page.open("overview");
  await overview.reveal(label);
};

page.show = async (state) => {
  const name = page.view, current = VIEWS[name], before = page.state;
  if (state && before && before.name !== state.name && !state.undone && state.done === undefined) {
    disturb(page);
    tell(`Another window or command has renamed ${before.name} to ${state.name}.`);
  }
  page.state = state;
  const isWaiting = !current.standsAlone && !state.scored && state.fitting;
  const isOver = current.count && !state.questions.length;
  if (!isWaiting && !isOver) await current.show?.(state, !entered);
  if (name !== page.view || state !== page.state) return;
  document.body.dataset.view = isWaiting || (isOver && (asksClass() ? state.group : state).counts.open) ? "waiting" : isOver ? "finished" : name;
  document.body.classList.toggle("has-label", Boolean(state) && name !== "start");
  $("#group").disabled = !state || name === "start";
  document.body.classList.toggle("asks-class", asksClass());
  document.title = state ? `${state.name} · laso` : "laso label";
  for (const button of all("#views button")) button.ariaCurrent = button.dataset.view === name;
  for (const button of all(".undo")) button.disabled = !(state ?? shown)?.undo && !steps.done.length;
  if (state) labels.showHeading(state);
  if (name === "review") threshold.show(state);
  if (current.count) sidebar.show(state);
  notices.showLabel(state);
  if (!entered && !isWaiting) {
    entered = true;
    current.open?.();
  }
  if (state?.undone) await viewer.update();
};

const undoOrRedo = (event) => (event.shiftKey ? redo() : undo());
const UNDO_KEYS = { u: undoOrRedo, z: undoOrRedo, backspace: undo };
const KEYS = {
  ...Object.fromEntries(Object.keys(VIEWS).slice(0, 6).map((name, index) => [index + 1, () => page.open(name)])),
  ...labels.keys,
  ...UNDO_KEYS,
  f2: editor.open,
  g: grouping.open,
  "?": () => $("#keys").showModal(),
};

/** An empty field has no typing to undo, so there Ctrl+Z can bring back the label whose removal led to it. */
function isForField(event, key) {
  const { target } = event;
  if (target.id === "new-label" && !target.value && key === "z" && (event.ctrlKey || event.metaKey)) return false;
  return target.matches("input:not([type=range], [type=radio])") || (target.matches("input") && /^(arrow|page|home|end|escape)/.test(key));
}

/** Where the numbers choose a class, Shift with a number still opens its view. */
const viewKey = ({ shiftKey, code }) => shiftKey && KEYS[/^Digit(\d)$/.exec(code)?.[1]];

function onKey(event) {
  const key = event.key.toLowerCase(), { target } = event;
  const dialog = $("dialog[open]"), isCommand = event.ctrlKey || event.metaKey;
  if (event.altKey || event.isComposing || (dialog && dialog.id !== "viewer")) return;
  if (isForField(event, key)) {
    if (key === "escape" && !dialog) event.preventDefault(), target.blur();
    return;
  }
  const keys = dialog ? { ...UNDO_KEYS, ...viewer.keys } : { ...KEYS, ...VIEWS[document.body.dataset.view]?.keys };
  const handler = isCommand ? { z: undoOrRedo, y: redo }[key] : keys[key] ?? (!dialog && viewKey(event));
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

/** The page never moves to another label by itself, since the next key was meant for this one. */
function showRemoval(name) {
  $("#removed em").textContent = name;
  $("#editor").close();
  $("#grouping").close();
  return page.open(page.view === "start" ? "start" : "removed", null);
}

async function follow(status) {
  const isUndisturbed = untilDisturbed(), name = page.labels.find(({ id }) => id === page.label)?.name;
  const listed = await labels.ask();
  if (listed.error || !isUndisturbed()) return;
  labels.replace(listed.labels, listed.revision);
  const ids = page.labels.map((label) => label.id);
  if (!shown) {
    listen();
    const label = [place.get("label"), status.first, ids[0]].find((id) => ids.includes(id)) ?? null;
    const view = place.get("view") ?? (ids.length >= labels.MANY && !status.asked_for ? "overview" : "one");
    await page.open(Object.hasOwn(VIEWS, view) && view !== "removed" ? view : "one", label);
  } else if (page.label && !ids.includes(page.label)) {
    await showRemoval(name ?? "This label");
  } else {
    if (status.pool !== shown.pool) entered = false; // The command has started again, and has other rows.
    if (!(await refresh())) return;
  }
  shown = { ...status, undo: listed.undo };
}

function troubleIn({ error, failure, folder_error: folderError }) {
  if (error) return error;
  if (failure) return `Your answers so far are kept, but the tagger is behind: ${failure}`;
  return folderError ? `The photos cannot be found. ${folderError}` : "";
}

for (let trouble = "";; await pause(page.state?.fitting ? POLL_MS / 3 : POLL_MS)) {
  if (document.hidden && shown) continue;
  const status = await get("status"), now = troubleIn(status);
  if (now || trouble) warn(trouble = now);
  if (status.error) continue;
  notices.showStatus(page.status = status);
  const watched = ["version", "pool", ...(page.view === "overview" ? ["overview", "saved"] : [])];
  const hasNews = watched.some((field) => status[field] !== shown?.[field]) || page.state?.fitting;
  if (status.ready && hasNews && !isBusy()) await follow(status);
}
