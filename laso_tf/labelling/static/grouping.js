// The dialog that makes labels a group, changes its members, or frees them.

import { $, all, element } from "./dom.js";
import * as labels from "./labels.js";
import { act, page, whileBusy } from "./page.js";

let opened = null; // The label's state at that time.

const isMember = (id) => Boolean(opened.group?.members.some((member) => member.id === id));

export function open() {
  if (!page.state || page.view === "start") return;
  opened = page.state;
  $("#group-name").value = opened.group?.name ?? "";
  $("#group-or-none").checked = opened.group?.or_none ?? false;
  $("#group-error").textContent = "";
  $("#group-members").replaceChildren(...page.labels.filter(({ id, group }) => !group || isMember(id)).map(({ id, name }) =>
    element("label", {}, element("input", { type: "checkbox", value: id, checked: id === opened.id || isMember(id) }), ` ${name}`)));
  $("#grouping").showModal();
}

async function save() {
  const changed = all("#group-members input").filter((box) => box.checked !== isMember(box.value));
  const ids = (isChecked) => changed.filter((box) => box.checked === isChecked).map((box) => box.value);
  const body = {
    label: opened.id, shown: opened.name, group: opened.group?.key, name: $("#group-name").value,
    joining: ids(true), leaving: ids(false), or_none: $("#group-or-none").checked,
  };
  if (!(await act("group", body, (message) => { $("#group-error").textContent = message; }))) return;
  $("#grouping").close();
  await labels.reload();
}

$("#group").onclick = open;
$("#grouping form").onsubmit = (event) => { event.preventDefault(); whileBusy(save); };
$("#group-cancel").onclick = () => $("#grouping").close();
$("#grouping").onclose = () => document.activeElement.blur();
