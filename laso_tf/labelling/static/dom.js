// Elements are built from text nodes and properties, so no name is ever read as markup.

import { clipMark, frameQuery } from "./clip.js";

export const $ = (selector) => document.querySelector(selector);
export const all = (selector) => [...document.querySelectorAll(selector)];

export const number = (value) => value.toLocaleString("en");
export const percent = (share) => `${Math.round(100 * share)}%`;
export const exactPercent = (share) => `${+(100 * share).toFixed(2)}%`;
export const counted = (count, noun, plural = `${noun}s`) => `${number(count)} ${count === 1 ? noun : plural}`;

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const pictureUrl = (card, size) => `/images/${size}/${card.id}${frameQuery(card)}`;

export function picture(card, size = "small", loading = "eager") {
  return element("img", { loading, src: pictureUrl(card, size), alt: card.name ?? "", draggable: false });
}

export const isBroken = (box) => box.querySelector("img")?.complete && !box.querySelector("img").naturalWidth;

/** Puts a picture in a frame once it can be drawn, and gives whether it is another than before. */
export async function hang(frame, card) {
  frame.wanted = card.id;
  if (frame.dataset.id === card.id && frame.firstChild.alt === card.name && frame.firstChild.src.endsWith(pictureUrl(card, "large"))) return false;
  const image = picture(card, "large");
  await image.decode().catch(() => tell("This file has gone or changed. Skip it."));
  if (frame.wanted !== card.id) return false;
  frame.dataset.id = card.id;
  frame.replaceChildren(image, ...clipMark(card));
  return true;
}

/** Messages float above all else, so that they move nothing under the pointer, and show over an enlarged image. */
function float(box, parts) {
  box.replaceChildren(...parts);
  if (box.matches(":popover-open")) box.hidePopover();
  if (parts.length) box.showPopover();
}

export function warn(message) {
  if (message !== $("#alert").textContent) float($("#alert"), message ? [message] : []);
}

let fading;

/** Not from under the pointer, or the click that was meant for its button would answer the image behind it. */
function fade() {
  if ($("#toast button:hover")) fading = setTimeout(fade, 1000);
  else float($("#toast"), []);
}

/** Shows a passing note, which may end in a button. */
export function tell(...parts) {
  float($("#toast"), parts);
  clearTimeout(fading);
  fading = setTimeout(fade, parts.length > 1 ? 20000 : 3000 + 50 * parts[0].length);
}

const UNSEEN_MS = 400;

/** Notes that something has changed by itself. Input in the next moment was meant for what was there before. */
export const disturb = (thing) => { thing.disturbedAt = performance.now(); };

export function isUnseen(thing) {
  const isNew = performance.now() - (thing.disturbedAt ?? -Infinity) < UNSEEN_MS;
  if (isNew) tell("That changed just now, so nothing was saved. Look again.");
  return isNew;
}

const DOUBLE_CLICK_MS = 350;
let lastClick = -Infinity;

/** Wraps a handler so that the second click of a double click does nothing: it would hit the next question. */
export function single(handler) {
  return (event) => {
    const doubled = event.detail > 1 && event.timeStamp - lastClick < DOUBLE_CLICK_MS;
    lastClick = event.timeStamp;
    event.stopPropagation();
    if (event.detail) event.currentTarget.blur();
    if (!doubled) handler(event);
  };
}

/** Wraps a handler so that it runs once typing pauses, and never beside an earlier run of itself. */
export function whenPaused(handler, ms = 250) {
  let timer, running = Promise.resolve(), latest = 0;
  return () => {
    const mine = ++latest, run = () => mine === latest && handler();
    clearTimeout(timer);
    timer = setTimeout(() => { running = running.then(run, run); }, ms);
  };
}
