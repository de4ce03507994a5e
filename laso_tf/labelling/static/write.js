// Writing the tags out: a preview of what would change, and then the change.

import { get, pause, post } from "./api.js";
import { $, all, counted, element, number, single } from "./dom.js";

let report = { state: "idle" }, isFollowing = false;

function title({ state, kind, changed, error, done, total }) {
  if (state === "running") return `Going through the images: ${number(done)} of ${number(total)}`;
  if (state === "failed") return error;
  const what = kind === "table" ? `the tags of ${counted(changed, "image")} in the table` : counted(changed, "sidecar");
  return state === "written" ? `Changed ${what}` : `This would change ${what}`;
}

function note({ kind, path, images, withheld, failed, changed, lines, new: created }) {
  return [
    kind === "table" ? `${path} has a row for each of ${counted(images, "image")}.` : `${number(created)} of them new. The photos themselves are never written.`,
    withheld && `${counted(withheld, "keyword")} that you deleted stay deleted.`,
    failed && `${counted(failed, "photo")} cannot get their keywords, as listed below.`,
    lines.length < changed && `The first ${lines.length} changes are listed.`,
  ].filter(Boolean).join(" ");
}

function draw() {
  const { state, kind, labels = [], lines = [], faults = [] } = report;
  $("#report").hidden = state === "idle";
  if (state === "idle") return;
  for (const button of all("#write button[data-kind]")) button.ariaPressed = button.dataset.kind === kind;
  $("#report").dataset.kind = { written: "settled", failed: "stuck" }[state] ?? "";
  $("#report-title").textContent = title(report);
  $("#report-note").textContent = report.lines ? note(report) : "";
  Object.assign($("#report-bar"), { hidden: state !== "running", value: report.done / report.total || 0 });
  $("#confirm").hidden = state !== "previewed";
  $("#download").hidden = state !== "written" || kind !== "table";
  $("#report-labels").hidden = !labels.length;
  $("#report-labels tbody").replaceChildren(...labels.map(([name, ...counts]) =>
    element("tr", {}, ...[name, ...counts.map(number)].map((cell) => element("td", {}, cell)))));
  const signed = (sign, className) => (name) => element("span", { className }, sign + name);
  $("#report-lines").replaceChildren(...faults.map((fault) => element("li", { className: "removed" }, fault)),
    ...lines.map(({ file, added, removed }) =>
      element("li", {}, element("span", {}, file), ...added.map(signed("+", "added")), ...removed.map(signed("−", "removed")))));
}

async function follow() {
  if (isFollowing) return;
  for (isFollowing = true; isFollowing; await pause(isFollowing ? 250 : 0)) {
    const next = await get("write");
    if (next.state) report = next;
    isFollowing = report.state === "running";
    draw();
  }
}

async function start(kind, write = false) {
  report = await post("write", { kind, write }) ?? report;
  draw();
  await follow();
}

const confirm = () => report.state === "previewed" && start(report.kind, true);

for (const button of all("#write button[data-kind]")) button.onclick = single(() => start(button.dataset.kind));
$("#confirm").onclick = single(confirm);

export default { open: follow, keys: { t: () => start("table"), x: () => start("sidecars"), w: confirm } };
