// Renames, describes or removes the label that it was opened on.

import { newKey } from "./api.js";
import { $, element, tell } from "./dom.js";
import * as labels from "./labels.js";
import { act, page, whileBusy } from "./page.js";
import { undoAction } from "./undo.js";

let opened = null; // The label's state at that time.

export function open() {
  if (!page.state || page.view === "start") return;
  opened = page.state;
  $("#editor-name").value = opened.name;
  $("#editor-description").value = opened.description;
  $("#editor-meaning").hidden = !opened.meaning;
  $("#editor-meaning em").textContent = opened.meaning;
  $("#editor-relearn").checked = false;
  $("#editor-error").textContent = "";
  $("#editor").showModal();
}

const refused = (message) => { $("#editor-error").textContent = message; };
const target = ({ id, name }) => ({ label: id, shown: name });

function tellMeaning(now, before) {
  if (!now.named) return tell(`Renamed to ${now.name}. This tagger does not learn from names, so the tags stay.`);
  if (now.meaning) {
    const relearn = async () => {
      const reply = await act("edit", { ...target(now), relearn: true });
      if (reply) tellMeaning(reply, now);
    };
    return tell(`${now.name} still means “${now.meaning}”. `, element("button", { onclick: relearn }, "Learn it from the new name"));
  }
  if (now.name === before.meaning) return tell(`Renamed to ${now.name}, which is what it has meant all along.`);
  tell(`It is now learned from the words “${now.name}”, so its tags may differ. U undoes that.`);
}

async function save() {
  const before = opened, rename = $("#editor-name").value, describe = $("#editor-description").value;
  const changes = {
    ...(rename !== before.name && { rename }),
    ...(describe !== before.description && { describe }),
    ...($("#editor-relearn").checked && { relearn: true }),
  };
  const reply = Object.keys(changes).length && await act("edit", { ...target(before), ...changes }, refused);
  if (reply === null) return;
  $("#editor").close();
  if (changes.rename || changes.relearn) tellMeaning(reply, before);
  await labels.reload();
}

async function remove() {
  const { id, name } = opened, key = newKey();
  if (!(await act("remove", { ...target(opened), key }, refused))) return;
  $("#editor").close();
  labels.replace(page.labels.filter((label) => label.id !== id));
  await page.open(page.labels.length ? page.view : "start", page.labels[0]?.id ?? null);
  const button = element("button", { onclick: () => undoAction(key) }, "Bring it back");
  tell(`Removed ${name}. `, button);
  button.focus();
}

$("#edit").onclick = open;
$("#editor form").onsubmit = (event) => { event.preventDefault(); whileBusy(save); };
$("#editor-cancel").onclick = () => $("#editor").close();
$("#editor").onclose = () => $("#edit").blur();
$("#remove").onclick = () => whileBusy(remove);
