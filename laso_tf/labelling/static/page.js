// What the views share: the server's state of the label on show, and the person's deeds, sent one after another.

import { newKey, post } from "./api.js";
import { counted, tell, warn } from "./dom.js";

/** main.js supplies `show`, `open`, and `count`: how many questions the view on show asks at once. */
export const page = { label: null, state: null, status: {}, labels: [], count: 0, show: null, open: null };

/** The address keeps the place, so that a reload comes back to it. */
export const place = {
  get: (name) => new URLSearchParams(location.hash.slice(1)).get(name),
  set(values) {
    const merged = { ...Object.fromEntries(new URLSearchParams(location.hash.slice(1))), ...values };
    const hash = `#${new URLSearchParams(Object.entries(merged).filter(([, value]) => value))}`;
    if (hash !== location.hash) history.replaceState(null, "", hash);
  },
};

let queue = Promise.resolve(), waiting = 0, sent = 0;
const undone = new Map();

export const isBusy = () => waiting > 0;

/** Sends a request after those before it, and shows the reply, which it gives. `body` may be a function. */
export function send(route, body = {}, refused = warn) {
  const label = page.label;
  document.body.ariaBusy = ++waiting > 0;
  sent += 1;
  const done = queue.then(async () => {
    const fields = typeof body === "function" ? body() : body;
    const reply = fields && await post(route, { label, count: page.count, key: newKey(), ...fields }, refused);
    if (reply) warn("");
    if (reply?.id === page.label && page.label) await page.show(reply);
    return reply;
  }).finally(() => { document.body.ariaBusy = --waiting > 0; });
  queue = done.catch(() => {});
  return done;
}

/** Shows what has happened behind the page, unless the person does something meanwhile. */
export async function refresh() {
  const before = sent, { label, count } = page;
  if (isBusy() || !label) return false;
  const reply = await post("view", { label, count }, () => {});
  if (!reply || before !== sent || label !== page.label) return false;
  await page.show(reply);
  return true;
}

/** A deed that can be undone. */
export function act(route, body, refused) {
  undone.delete(page.label);
  return send(route, body, refused);
}

/** `pairs` hold a card and its answer. The server passes over any whose card is out of date. */
export async function answer(pairs, where) {
  const answers = pairs.map(([card, value]) => ({ id: card.id, answer: value, was: card.answer }));
  const reply = await act("answers", { answers, place: where });
  if (reply?.passed) tell(`Kept ${counted(reply.passed, "answer")} that another window or command had given.`);
  return reply;
}

export async function undo() {
  const label = page.label;
  let key;
  const reply = await send("undo", () => (key = page.state?.undo) && { key });
  if (!reply) return key || tell("There is nothing to undo.");
  undone.set(label, [...(undone.get(label) ?? []), key]);
  tell(`Undid ${reply.summary}. Shift+U redoes it.`);
}

export async function redo() {
  const stack = undone.get(page.label);
  if (!stack?.length) return tell("There is nothing to redo.");
  const reply = await send("undo", { key: stack.pop(), redo: true });
  if (reply) tell(`Redid ${reply.summary}.`);
}
