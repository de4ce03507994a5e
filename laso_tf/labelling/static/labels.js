// The list of labels, the heading of the one on show, and its editor.

import { get, newKey } from "./api.js";
import { $, counted, element, all, tell } from "./dom.js";
import { act, page, send } from "./page.js";

const FILTER_FROM = 12;
let drawn = "", changes = 0, removing = false;

export const isChanging = () => removing;

export async function load() {
  const mine = ++changes, { labels } = await get("labels");
  if (labels && mine === changes) page.labels = labels;
  show();
}

function matching() {
  const wanted = $("#filter").value.trim().toLowerCase();
  return page.labels.filter((label) => label.name.toLowerCase().includes(wanted));
}

const choose = (label) => page.open(document.body.dataset.view === "start" ? "review" : undefined, label.id);

export function show() {
  const labels = matching(), now = JSON.stringify([labels, page.label]);
  $("#filter").hidden = page.labels.length < FILTER_FROM && !$("#filter").value && document.activeElement !== $("#filter");
  if (now === drawn) return;
  drawn = now;
  const hadFocus = $("#labels").contains(document.activeElement);
  $("#labels").replaceChildren(...labels.map((label) => element("button", {
    ariaCurrent: label.id === page.label, title: label.name, tabIndex: label.id === page.label ? 0 : -1, onclick: () => choose(label),
  }, label.name)));
  const current = $("#labels [aria-current=true]");
  current?.scrollIntoView({ block: "nearest", inline: "nearest" });
  if (hadFocus) current?.focus();
}

export function showReach(files, isExact) {
  $("#reach").textContent = `${isExact ? "" : "about "}${counted(files, "image")} will be tagged${page.status.whole ? "" : " so far"}`;
}

export function showHeading({ name, counts, exact, fitting, check }) {
  for (const made of all(".label-name")) made.textContent = name;
  if (!$("#threshold").dataset.dragged) showReach(counts.files, exact && !fitting);
  const text = check && { holds: `✓ ${+(100 * check.target).toFixed(2)}% precision`, outdated: "check out of date" }[check.state];
  Object.assign($("#badge"), { hidden: !text, textContent: text ?? "", className: `badge ${check?.state}` });
}

function step(by) {
  const labels = matching(), index = labels.findIndex((label) => label.id === page.label);
  if (labels.length) choose(labels.at((index + by) % labels.length));
}

function edit() {
  if (!page.state) return;
  $("#editor-name").value = page.state.name;
  $("#editor-description").value = page.state.description;
  $("#editor-error").textContent = "";
  $("#editor").showModal();
}

const refused = (message) => { $("#editor-error").textContent = message; };

async function save(event) {
  event.preventDefault();
  const { name, description } = page.state, rename = $("#editor-name").value, describe = $("#editor-description").value;
  const changed = { ...(rename !== name && { rename }), ...(describe !== description && { describe }) };
  if (Object.keys(changed).length && !(await act("edit", changed, refused))) return;
  $("#editor").close();
  await load();
}

async function remove() {
  const { id, name } = page.state, key = newKey();
  removing = true;
  if (await act("remove", { key }, refused)) {
    $("#editor").close();
    await load();
    await page.open(undefined, page.labels[0]?.id ?? null);
    const bringBack = async () => {
      if (!(await send("undo", { label: id, key }))) return;
      await load();
      await choose({ id });
      tell(`Brought back ${name}.`);
    };
    const button = element("button", { onclick: bringBack }, "Bring it back");
    tell(`Removed ${name}. `, button);
    button.focus();
  }
  removing = false;
}

function find() {
  $("#filter").hidden = false;
  $("#filter").focus();
}

const begin = () => page.open("start");
export const keys = { j: () => step(1), k: () => step(-1), l: find, f2: edit, "+": begin };

$("#new").onclick = begin;
$("#edit").onclick = edit;
$("#editor form").onsubmit = save;
$("#editor-cancel").onclick = () => $("#editor").close();
$("#editor").onclose = () => $("#edit").blur();
$("#remove").onclick = remove;
$("#filter").oninput = show;
$("#filter").onkeydown = ({ key, target }) => {
  const [first] = matching();
  if (key !== "Enter" || !first) return;
  target.value = "";
  target.blur();
  choose(first);
};
