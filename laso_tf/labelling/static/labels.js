// The list of labels, and the heading of the one on show.

import { get } from "./api.js";
import { $, all, counted, element, exactPercent, number } from "./dom.js";
import { levelsOf, lines, treeOf } from "./label-tree.js";
import { page } from "./page.js";

/** From so many labels the list has a filter, and the page opens on the overview. */
export const MANY = 12;
const FOLDED_FROM = 40;
const toggled = new Map(); // By key, whether the person has opened or closed a branch.
let revision = "", tree = { labels: null }, drawn = null;

export const leafOf = (name) => levelsOf(name).at(-1);
export const parentsOf = (name) => levelsOf(name).slice(0, -1).join(" › ");
export const pathOf = (name) => levelsOf(name).join(" › ");

/** The properties of an element that says how a name was understood, from the words nearest to it. */
export const understood = (words = []) => ({
  textContent: words.length ? `≈ ${words.join(", ")}` : "",
  title: `The name is understood as something like ${words.join(" or ")}. If that is wrong, describe the label.`,
});

export function replace(labels, itsRevision = "") {
  if (labels) [page.labels, revision] = [labels, itsRevision];
  show();
}

/** Gives what the server says of the labels. Their list is left out if the page has it already. */
export const ask = () => get(`labels?known=${revision}`);

export async function reload() {
  const reply = await ask();
  replace(reply.labels, reply.revision);
}

/** The tree of the labels that match the filter. */
function matching() {
  const wanted = $("#filter").value.trim().toLowerCase();
  if (tree.labels === page.labels && tree.wanted === wanted) return tree;
  const found = page.labels.filter(({ name, group }) => [name, group ?? ""].some((text) => text.toLowerCase().includes(wanted)));
  const roots = treeOf(found);
  return tree = { labels: page.labels, wanted, roots, nodes: lines(roots).map(({ node }) => node).filter(({ label }) => label) };
}

/** Gives a function of a label's id. */
export function passesFilter() {
  const { wanted, nodes } = matching(), ids = new Set(nodes.map(({ label }) => label.id));
  return (id) => !wanted || ids.has(id);
}

export function clearFilter() {
  $("#filter").value = "";
  $("#filter").dispatchEvent(new Event("input"));
}

export const choose = (label) => page.open(["start", "removed", "overview"].includes(page.view) ? "review" : page.view, label.id);

function line({ node, depth }, isOpen) {
  const { key, text, label, isGroup, children } = node;
  if (isGroup) return element("h2", { title: text }, text);
  const toggle = () => { toggled.set(key, !isOpen); drawn = null; show(); };
  const name = label
    ? element("button", { className: label.group ? "member" : "", title: label.name, value: label.id, onclick: () => choose(label) }, text)
    : element("button", { className: "level", title: text, onclick: toggle }, text);
  const fold = children.size ? [element("button", { className: "fold", ariaExpanded: isOpen, ariaLabel: `Labels under ${text}`, onclick: toggle })] : [];
  const made = element("div", { className: "line" }, name, ...fold);
  made.style.setProperty("--depth", depth - key.startsWith("\n"));
  for (const button of made.children) button.tabIndex = -1;
  return made;
}

/** Among many labels, only the branch of the one on show is open, unless the person has chosen otherwise. */
export function show() {
  const { roots, nodes, wanted } = matching(), path = nodes.find(({ label }) => label.id === page.label)?.key ?? "";
  $("#filter").hidden = page.labels.length < MANY && !wanted && document.activeElement !== $("#filter");
  $("#all span").textContent = number(page.labels.length);
  $("#all").hidden = !page.labels.length;
  $("#all").ariaCurrent = page.view === "overview";
  const isAbove = ({ key }) => path.startsWith(`${key}|`);
  if (path !== drawn?.path && drawn) for (const key of toggled.keys()) if (isAbove({ key })) toggled.delete(key);
  const isOpen = (node) => node.isGroup || Boolean(wanted) || (toggled.get(node.key) ?? (nodes.length < FOLDED_FROM || isAbove(node)));
  const shown = lines(roots, isOpen), hadFocus = $("#labels").contains(document.activeElement);
  const isSame = drawn?.roots === roots && drawn.shown.length === shown.length && shown.every(({ node }, index) => node === drawn.shown[index].node);
  if (isSame && drawn.path === path) return;
  if (!isSame) $("#labels").replaceChildren(...shown.map((each) => line(each, isOpen(each.node))));
  const isToggle = !drawn;
  drawn = { roots, shown, path };
  for (const button of all("#labels [aria-current=true]")) Object.assign(button, { ariaCurrent: false, tabIndex: -1 });
  const current = page.label && $(`#labels [value="${CSS.escape(page.label)}"]`);
  if (!current) return;
  Object.assign(current, { ariaCurrent: true, tabIndex: 0 });
  if (isToggle && toggled.size) return;
  current.scrollIntoView({ block: "nearest", inline: "nearest" });
  if (hadFocus) current.focus();
}

/** The lists show an image once, and `laso tag` counts each of its files. `images` is unknown while the slider moves. */
export function showReach(files, isExact, images) {
  const hasCopies = images === undefined ? page.status.readable > page.status.images : files !== images;
  const copies = hasCopies && images !== undefined ? `: ${counted(images, "image")}, ${number(files - images)} more as copies` : "";
  const what = counted(files, hasCopies ? "file" : "image");
  $("#reach").title = $("#reach").textContent = `${isExact ? "" : "about "}${what} will be tagged${page.status.whole ? "" : " so far"}${copies}`;
}

export function showHeading({ name, counts, exact, fitting, check, guarantee, understood: words }) {
  Object.assign($("#understood"), understood(words));
  for (const made of all(".label-name")) made.textContent = pathOf(name);
  showReach(counts.files, exact && !fitting, counts.tagged);
  const text = guarantee ? `✓ ${exactPercent(guarantee)} precision` : check?.state === "outdated" ? "check out of date" : "";
  Object.assign($("#badge"), { hidden: !text, textContent: text, className: `badge ${guarantee ? "holds" : ""}` });
}

function step(by) {
  const labels = matching().nodes.map(({ label }) => label), index = labels.findIndex((label) => label.id === page.label);
  if (labels.length) choose(labels.at((index + by) % labels.length));
}

function find() {
  $("#filter").hidden = false;
  $("#filter").focus();
}

const begin = () => page.open("start");
const survey = () => page.labels.length && page.open("overview");
export const keys = { j: () => step(1), k: () => step(-1), l: find, "+": begin, o: survey };

$("#new").onclick = begin;
$("#all").onclick = survey;
$("#filter").oninput = show;
$("#filter").onkeydown = ({ key, target }) => {
  const [first] = matching().nodes;
  if (key !== "Enter" || !first) return;
  clearFilter();
  target.blur();
  choose(first.label);
};
