// A new label: its matches appear as its name is typed.

import { post } from "./api.js";
import { $, whenPaused } from "./dom.js";
import * as labels from "./labels.js";
import { page, send } from "./page.js";
import { Wall } from "./wall.js";

const wall = new Wall($("#start-wall"), {});
let latest = 0;

async function preview() {
  const mine = ++latest, name = $("#new-label").value.trim();
  wall.box.ariaBusy = true;
  const found = await post("search", { name: page.status.words ? name : "" });
  if (mine !== latest) return;
  if (found) await wall.fill(found.rows);
  wall.box.ariaBusy = false;
}

$("#new-label").oninput = whenPaused(() => page.status.words && preview());
$("#add").onsubmit = async (event) => {
  event.preventDefault();
  const made = await send("labels", { name: $("#new-label").value });
  if (!made) return;
  $("#add").reset();
  $("#new-label").blur();
  await labels.load();
  await page.open(made.named ? "review" : "one", made.id);
};

export default {
  standsAlone: true,
  keys: wall.keys,
  open() {
    $("#new-label").focus();
    preview();
  },
};
