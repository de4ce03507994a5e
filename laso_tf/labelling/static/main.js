// Shows the server's state, and sends one action at a time. Nothing counts until the server has it on disk.

import { OFFLINE, newAction, pause, post } from "./api.js";
import { $, all, element, picture, single, warn } from "./dom.js";
import * as grid from "./grid.js";
import * as search from "./search.js";
import * as sidebar from "./sidebar.js";

const place = new URLSearchParams(location.hash.slice(1));
let view = ["grid", "search"].includes(place.get("view")) ? place.get("view") : "one";
let labels = [], state = null, busy = false;

/** Gives whether the server took it. Input is dropped meanwhile: it would answer an image not yet seen. */
async function act(route, body) {
  if (busy) return false;
  document.body.ariaBusy = busy = true;
  try {
    const next = await post(route, { label: state?.label, count: view === "grid" ? grid.BATCH : 1, ...body });
    if (next) await show(next);
    return Boolean(next);
  } finally {
    document.body.ariaBusy = busy = false;
  }
}

const send = (answers, asked = true) => act("answers", { action: newAction(), answers, asked });
const answer = (value) => send({ [state.questions[0].id]: value });
const undo = () => state?.undo && act("undo", { action: state.undo });

async function show(next) {
  if (view === "one" && next.questions.length) {
    const image = picture(next.questions[0], "large");
    await image.decode().catch(() => warn("This file has gone or changed. Skip it."));
    $("#frame").replaceChildren(image);
    $("#file").textContent = next.questions[0].name;
  }
  if (view === "grid") await grid.show(next.label, next.questions);
  state = next;
  if (!labels.includes(state.label)) labels.push(state.label);
  for (const name of all(".label-name")) name.textContent = state.label;
  for (const button of all(".undo")) button.disabled = !state.undo;
  sidebar.show(state, (image, value) => send({ [image.id]: value }));
  showFrame();
}

function showFrame() {
  const asking = !state ? "unnamed" : state.questions.length ? view : "finished";
  document.body.dataset.view = view === "search" ? view : asking;
  document.body.classList.toggle("has-label", Boolean(state));
  document.title = state ? `${state.label} · laso` : "laso label";
  history.replaceState(null, "", `#${new URLSearchParams({ view, label: state?.label ?? "" })}`);
  for (const button of all("#views button")) button.ariaCurrent = button.dataset.view === view;
  $("#labels").replaceChildren(...labels.map((label) =>
    element("button", { ariaCurrent: label === state?.label, onclick: () => open(view, label) }, label)));
}

async function open(wanted, label = state?.label) {
  if (busy) return;
  view = wanted;
  if (label) await act("view", { label });
  else showFrame();
  if (view === "search") search.refresh();
  else if (!label) $("#new-label").focus();
}

const KEYS = {
  one: {
    y: () => answer("yes"), arrowright: () => answer("yes"),
    n: () => answer("no"), arrowleft: () => answer("no"),
    s: () => answer("skip"), arrowdown: () => answer("skip"),
  },
  grid: {
    enter: () => send(grid.answers()), i: grid.invert,
    arrowright: () => grid.move(1, 0), arrowleft: () => grid.move(-1, 0),
    arrowdown: () => grid.move(0, 1), arrowup: () => grid.move(0, -1),
  },
  everywhere: { u: undo, z: undo, backspace: undo, 1: () => open("one"), 2: () => open("grid"), 3: () => open("search") },
};

function onKey(event) {
  const key = event.key.toLowerCase();
  const modified = event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z");
  const pressesButton = key === "enter" && event.target.matches("a, button:not(#batch *)");
  const handler = KEYS[document.body.dataset.view]?.[key] ?? KEYS.everywhere[key];
  if (!handler || modified || pressesButton || event.target.matches("input")) return;
  event.preventDefault();
  if (!event.repeat) handler();
}

function listen() {
  document.onkeydown = onKey;
  for (const button of all("#one [data-answer]")) button.onclick = single(() => answer(button.dataset.answer));
  for (const button of all("#views button")) button.onclick = single(() => open(button.dataset.view));
  for (const button of all(".undo")) button.onclick = single(undo);
  $("#send").onclick = single(() => send(grid.answers()));
  $("#remove").onclick = single(async () => await post("remove", { label: state.label }) && location.reload());
  $("#invert").onclick = single(grid.invert);
  $("#add").onsubmit = async (event) => {
    event.preventDefault();
    if (!(await act("labels", { label: $("#new-label").value }))) return;
    $("#add").reset();
    $("#new-label").blur();
    if (view === "search") search.refresh();
  };
  // Another tab may have answered while this one was hidden.
  document.onvisibilitychange = () => !document.hidden && state && act("view", {});
  search.start({ label: () => state?.label, yes: (image) => send({ [image.id]: "yes" }, false) });
}

function showProgress({ stage, done, total }) {
  $("#stage").textContent = stage;
  $("#stage-count").textContent = total ? `${done.toLocaleString()} of ${total.toLocaleString()}` : "";
  $("#stage-bar").value = total ? done / total : 0;
}

let started = false, trouble = "";
for (;; await pause(started ? 2000 : 300)) {
  const status = await fetch("/api/status").then((response) => response.json()).catch(() => ({ error: OFFLINE }));
  const now = status.error ?? (status.failure ? `The tagger was not saved: ${status.failure}` : "");
  if (now || trouble) warn(trouble = now);
  if (status.stage) showProgress(status);
  if (!status.ready) continue;
  labels = status.labels;
  $("#saved").textContent = status.saved ? "Tagger is up to date" : "Answers are saved";
  if (!started) {
    started = true;
    listen();
    await open(view, labels.includes(place.get("label")) ? place.get("label") : status.first);
  }
}
