// A new label: its matches appear as its name is typed. Until then, the suggestions are on show.

import { post } from "./api.js";
import { $, whenPaused } from "./dom.js";
import * as labels from "./labels.js";
import { act, page, whileBusy } from "./page.js";
import * as suggestions from "./suggestions.js";
import { Wall } from "./wall.js";

const wall = new Wall($("#start-wall"), {});
let latest = 0;

async function preview() {
  const mine = ++latest, name = $("#new-label").value.trim();
  wall.box.ariaBusy = true;
  const found = await post("search", { name: page.status.words ? name : "" });
  if (mine !== latest) return;
  if (found) await wall.fill(found);
  $("#typed-meaning").textContent = found?.understood?.length ? `Understood as something like: ${found.understood.join(", ")}` : "";
  wall.box.ariaBusy = false;
}

$("#new-label").oninput = whenPaused(async () => {
  if (page.status.words) await preview();
  suggestions.mark();
});
$("#new-label").onkeydown = (event) => {
  if (event.key !== "ArrowDown" || $("#suggestions").hidden) return;
  event.preventDefault();
  suggestions.keys.arrowdown();
};

async function add() {
  const made = await act("labels", { name: $("#new-label").value });
  if (!made) return;
  $("#add").reset();
  $("#new-label").blur();
  await labels.reload();
  await page.open(made.named ? "review" : "one", made.id);
}

$("#add").onsubmit = (event) => { event.preventDefault(); whileBusy(add); };

export default {
  standsAlone: true,
  get keys() { return { ...($("#suggestions").hidden ? wall : suggestions).keys, backspace: () => $("#new-label").focus() }; },
  show: suggestions.mark,
  open() {
    $("#new-label").focus();
    preview();
    suggestions.follow();
  },
};
