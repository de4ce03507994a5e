// Undo takes back the last thing that the person did, and goes to its label, so that nothing changes out of sight.

import { tell } from "./dom.js";
import * as labels from "./labels.js";
import { page, send, steps, whileBusy } from "./page.js";

const exists = (id) => page.labels.some((label) => label.id === id);

async function turnLocal(step, isRedo) {
  if (step.view !== page.view || step.label !== page.label) await page.open(step.view, step.label);
  if (!step.undo) return tell(step.summary);
  (isRedo ? steps.done : steps.undone).push(step);
  await (isRedo ? step.redo() : step.undo());
  tell(`${isRedo ? "Redid" : "Undid"} ${step.summary}.`);
}

/** With no step, as after a reload, it is the last action of any window. */
async function turn(step, isRedo) {
  if (step && !step.key) return turnLocal(step, isRedo);
  const reply = await send("undo", async () => {
    step ??= (await labels.ask()).undo;
    if (!step) return tell("There is nothing to undo.");
    if (page.view !== "start" || step.route === "suggested" || isRedo || !exists(step.label)) return { key: step.key, redo: isRedo, under: step.label };
    steps.done.push(step);
    return tell("Nothing on this screen can be undone. Go to a label first.");
  }, tell);
  if (!reply) return;
  (isRedo ? steps.done : steps.undone).push(step);
  const { label, summary, changed } = reply.undone, isOnScreen = label === page.label;
  labels.replace(reply.labels, reply.revision);
  if (step.route === "suggested") await page.open("start", exists(page.label) ? page.label : null);
  else if (step.view === "overview" && !isOnScreen) await page.reveal(label);
  else if (exists(label) && (!isOnScreen || page.view === "start")) await labels.choose({ id: label });
  else if (!exists(label) && isOnScreen) await page.open("start", null);
  if (!changed) tell(`Another window or command had already ${isRedo ? "redone" : "undone"} ${summary}.`);
  else tell(isRedo ? `Redid ${summary}.` : `Undid ${summary}. Shift+U redoes it.`);
}

export const undo = () => whileBusy(() => turn(steps.done.pop(), false));

export function redo() {
  if (!steps.undone.length) return tell("There is nothing to redo.");
  return whileBusy(() => turn(steps.undone.pop(), true));
}

/** For a button that undoes one action, whatever has been done since. */
export function undoAction(key) {
  const step = steps.done.find((each) => each.key === key);
  steps.done = steps.done.filter((each) => each !== step);
  return step && whileBusy(() => turn(step, false));
}
