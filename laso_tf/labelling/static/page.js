// What the views share: the server's state of the label on show, and the person's actions, sent one after another.

import { newKey, post } from "./api.js";
import { counted, isUnseen, tell, warn } from "./dom.js";

/** main.js supplies `show`, `open`, `reveal`, `view`, and `count`: how many questions the view on show asks at once. */
export const page = { label: null, state: null, status: {}, labels: [], view: "start", count: 0, show: null, open: null };

/** The address keeps the place, so that a reload comes back to it. */
export const place = {
  get: (name) => new URLSearchParams(location.hash.slice(1)).get(name),
  set(values) {
    const merged = { ...Object.fromEntries(new URLSearchParams(location.hash.slice(1))), ...values };
    const hash = `#${new URLSearchParams(Object.entries(merged).filter(([, value]) => value))}`;
    if (hash !== location.hash) history.replaceState(null, "", hash);
  },
};

/**
 * What the person has done in this window, and has undone, oldest first. A step has the `label` that it was for.
 * It has the `key` of an action of the server's, or else its `view`, a `summary`, and its own `undo` and `redo`.
 */
export const steps = { done: [], undone: [] };

export function remember(step) {
  steps.done.push(step);
  steps.undone = [];
}

export function forget(isMeant) {
  steps.done = steps.done.filter((step) => !isMeant(step));
  steps.undone = steps.undone.filter((step) => !isMeant(step));
}

let queue = Promise.resolve(), waiting = 0, started = 0;

export const isBusy = () => waiting > 0;

/** Gives a function that says whether the person has done nothing since. */
export function untilDisturbed() {
  const before = started;
  return () => !isBusy() && started === before;
}

/** While `work` runs, questions take no answer, and news from the server waits. */
export async function whileBusy(work) {
  document.body.ariaBusy = ++waiting > 0;
  started += 1;
  try {
    return await work();
  } finally {
    document.body.ariaBusy = --waiting > 0;
  }
}

/** Sends a request after those before it, and shows the reply, which it gives. `body` may be an async function. */
export function send(route, body = {}, refused = warn) {
  const label = page.label;
  const done = queue.then(async () => {
    const fields = typeof body === "function" ? await body() : body;
    const count = page.count;
    const reply = fields && await post(route, { label, count, ...fields }, refused);
    if (reply) warn("");
    if (reply?.id && reply.id === page.label && count === page.count) await page.show(reply);
    return reply;
  });
  queue = done.catch(() => {});
  return whileBusy(() => done);
}

/** Shows what has happened behind the page, unless the person does something meanwhile. */
export async function refresh() {
  const isUndisturbed = untilDisturbed(), { label, count } = page;
  if (isBusy()) return false;
  const reply = label && await post("view", { label, count }, () => {});
  if ((label && !reply) || !isUndisturbed()) return false;
  await page.show(reply);
  return true;
}

/** An action that can be undone. Unless `body` says otherwise, it is for the label on screen, by the name on screen. */
export async function act(route, body, refused) {
  const fields = { label: page.label, shown: page.state?.name, key: newKey(), ...body };
  const step = { key: fields.key, label: fields.label, route, view: page.view };
  remember(step);
  const reply = await send(route, fields, refused);
  step.label = reply?.id ?? reply?.label ?? step.label;
  if (!reply?.done) forget((other) => other === step);
  if (reply && fields.replaces) forget((other) => other.key === fields.replaces);
  return reply;
}

/** A card stands for its image under one label, and takes no answer once the page has moved to another. */
export const isCurrent = (card) => Boolean(page.state) && card.label === page.label && !isUnseen(page);

/** `pairs` hold a card and its answer. The server leaves out any whose card is out of date. */
export async function answer(pairs, where) {
  if (!pairs.every(([card]) => isCurrent(card))) return null;
  const answers = pairs.map(([card, value]) => ({ id: card.id, ms: card.ms, answer: value, was: card.answer, tagged: card.tagged }));
  return noted(await act("answers", { answers, place: where }));
}

/** Gives the cards one class of `group` as it was shown: a member's id, `none` or `skip`. */
export async function choose(cards, choice, group, where) {
  if (!cards.every(isCurrent)) return null;
  const images = cards.map((card) => ({ id: card.id, ms: card.ms, was: card.choice }));
  return noted(await act("choices", { images, choice, group: group.key, place: where }));
}

/** Whether the view on show asks for a group's class, and not for a yes or a no. */
export const asksClass = () => page.count === 1 && Boolean(page.state?.group);

function noted(reply) {
  const notes = [
    reply?.overruled && `Kept ${counted(reply.overruled, "answer")} that another window or command had given.`,
    reply?.gone && `Left out ${counted(reply.gone, "image")} whose file has gone or changed.`,
    reply?.ended_check && "The label learns from this, which puts its check out of date. Undo brings the check back.",
  ].filter(Boolean);
  if (notes.length) tell(notes.join(" "));
  return reply;
}
