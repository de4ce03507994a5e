// Elements are built from text nodes and properties, so no name is ever read as markup.

export const $ = (selector) => document.querySelector(selector);
export const all = (selector) => [...document.querySelectorAll(selector)];

export const number = (value) => value.toLocaleString("en");
export const percent = (share) => `${Math.round(100 * share)}%`;
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function picture(card, size = "small") {
  return element("img", { src: `/images/${size}/${card.id}`, alt: card.name ?? "", draggable: false });
}

/** Puts a picture in a frame once it can be drawn, and gives whether it is another than before. */
export async function hang(frame, card) {
  if (frame.dataset.id === card.id) return false;
  const image = picture(card, "large");
  frame.wanted = card.id;
  await image.decode().catch(() => tell("This file has gone or changed. Skip it."));
  if (frame.wanted !== card.id) return false;
  frame.dataset.id = card.id;
  frame.replaceChildren(image);
  return true;
}

export function warn(message) {
  $("#alert").textContent = message;
  $("#alert").hidden = !message;
}

let fading;

/** Shows a passing note, which may end in a button. */
export function tell(...parts) {
  $("#toast").replaceChildren(...parts);
  clearTimeout(fading);
  fading = setTimeout(() => $("#toast").replaceChildren(), parts.length > 1 ? 20000 : 4000);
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
