// Elements are built from text nodes and properties, so no name is ever read as markup.

export const $ = (selector) => document.querySelector(selector);
export const all = (selector) => [...document.querySelectorAll(selector)];

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function picture(image, size = "small") {
  return element("img", { src: `/images/${size}/${image.id}`, alt: image.name, draggable: false });
}

/** A picture in a box, which is a button if it has something to do. */
export function tile(image, onclick = null, size = "small") {
  const made = element(onclick ? "button" : "div", { className: "tile", title: image.name, onclick }, picture(image, size));
  made.dataset.id = image.id;
  mark(made, image.answer);
  return made;
}

export function mark(made, answer) {
  if (answer) made.dataset.answer = answer;
  else delete made.dataset.answer;
}

export function warn(message) {
  $("#alert").textContent = message;
  $("#alert").hidden = !message;
}

const DOUBLE_CLICK_MS = 350;
let lastClick = -Infinity;

/** Wraps a handler so that the second click of a double click does nothing: it would hit the next question. */
export function single(handler) {
  return (event) => {
    const doubled = event.detail > 1 && event.timeStamp - lastClick < DOUBLE_CLICK_MS;
    lastClick = event.timeStamp;
    if (event.detail) event.currentTarget.blur();
    if (!doubled) handler();
  };
}
