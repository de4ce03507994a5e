// The query is words, then images with signs between them. As in `laso search`, ∩ binds tighter than ∪ and −.

import { post } from "./api.js";
import { $, element, tell, whenPaused } from "./dom.js";
import { answer, isBusy, page, place, remember } from "./page.js";
import { mark, tile, tool } from "./tile.js";
import * as viewer from "./viewer.js";
import { Wall } from "./wall.js";

const SIGNS = { "∪": "Also what this shows (|)", "∩": "Only what this shows too (&)", "−": "Without what this shows (-)" };
const MORE = "+", FEWER = "~";

// Each term is a sign, or MORE or FEWER, and an image's id.
let terms = [...(place.get("terms") ?? "").matchAll(/([∪∩−+~])([0-9a-f]{32}(?:-clip)?)/g)].map(([, sign, id]) => ({ sign, id }));
let seed = 0, latest = 0;

const words = () => $("#words").value.trim();
const signed = () => terms.filter(({ sign }) => sign in SIGNS);
const idsOf = (wanted) => terms.filter(({ sign }) => sign === wanted).map(({ id }) => id);

/** ∩ joins two images, so the first of them cannot have it. */
const signsAt = (index) => Object.keys(SIGNS).filter((sign) => sign !== "∩" || index > 0);

/** Each change to the query is a step that undo takes back. */
function change(wanted, text = $("#words").value) {
  const first = wanted.find(({ sign }) => sign in SIGNS);
  const valid = wanted.map((term) => (term === first && term.sign === "∩" ? { ...term, sign: "∪" } : term));
  const setting = (newTerms, newText) => () => {
    terms = newTerms;
    $("#words").value = newText;
    return search();
  };
  const redo = setting(valid, text);
  remember({ view: "search", label: page.label, summary: "a change to the search", undo: setting(terms, $("#words").value), redo });
  return redo();
}

function add(sign, card) {
  if (!card) return;
  if (sign === "∩" && !signed().length) return tell("∩ keeps what two images share. Add an image with ∪ first.");
  change([...terms, { sign, id: card.id }]).then(() => $("#search-wall").focus());
}

function turnSign(term) {
  const signs = signsAt(signed().indexOf(term)), sign = signs[(signs.indexOf(term.sign) + 1) % signs.length];
  change(terms.map((other) => (other === term ? { ...term, sign } : other)));
}

function tools(card) {
  const adding = (text, title, sign) => tool(text, title, () => add(sign, card));
  if (!words() && !terms.length) return [adding("Start here", "Search for what this shows", "∪")];
  const signs = signsAt(signed().length).map((sign) => adding(sign, SIGNS[sign], sign));
  return [...signs, adding("More", "More like this (M)", MORE), adding("Fewer", "Fewer like this (F)", FEWER)];
}

const wall = new Wall($("#search-wall"), { where: "search", extra: tools });

async function search() {
  const mine = ++latest, parts = signed().flatMap(({ sign, id }) => [sign, id]);
  place.set({ words: words(), terms: terms.map(({ sign, id }) => sign + id).join("") });
  $("#browse").hidden = Boolean(words() || terms.length);
  $("#clear").hidden = !$("#browse").hidden;
  let note = "";
  wall.box.ariaBusy = true;
  const body = { words: words(), terms: parts, more: idsOf(MORE), less: idsOf(FEWER), file: $("#file-name").value, seed };
  const [found] = await Promise.all([post("search", body, (message) => { note = message; }), showQuery()]);
  if (mine !== latest) return;
  wall.box.ariaBusy = false;
  const explained = found?.explained?.length && `In words: ${found.explained.join(", ")}`;
  $("#explained").textContent = note || (found.read_as && `Read as ${found.read_as}`) || explained || "";
  await wall.fill(found ?? { rows: [] }, { ifEmpty: found ? "No image matches." : "" });
}

async function showQuery() {
  const shown = [...terms], ids = shown.map(({ id }) => id);
  const cards = ids.length && (await post("cards", { ids, label: page.label ?? "" }, () => {}))?.cards;
  if (ids.join() !== terms.map(({ id }) => id).join()) return;
  const chip = (term) => {
    const card = cards?.[shown.indexOf(term)] ?? { id: term.id, name: "" };
    const drop = () => change(terms.filter((other) => other !== term));
    const giveTo = (seen, value) => {
      answer([[seen, value]], "search").then(showQuery);
      mark(seen, value);
    };
    const give = card.label && ((value) => giveTo(card, value));
    const enlarge = () => viewer.show(card, { give: card.label && giveTo });
    return tile(card, { click: enlarge, give, enlarge, extra: [tool("Remove", `Remove ${card.name} from the query`, drop)] });
  };
  const list = words() ? [{}, ...signed()] : signed(), mixed = list.slice(1).some(({ sign }) => sign !== "∩");
  const joined = (index) => mixed && index > 0 && list[index]?.sign === "∩";
  const text = (className, content) => element("span", { className }, content);
  const parts = list.flatMap((term, index) => [
    (index > 0 || term.sign === "−") && tool(term.sign, "Change the operation", () => turnSign(term), "sign"),
    !joined(index) && joined(index + 1) && text("bracket", "("),
    term.id ? chip(term) : list.length > 1 && text("quiet", "the words"),
    joined(index) && !joined(index + 1) && text("bracket", ")"),
  ]);
  for (const [wanted, title] of [[MORE, "more like"], [FEWER, "fewer like"]]) {
    const some = shown.filter(({ sign }) => sign === wanted);
    if (some.length) parts.push(text("quiet", title), ...some.map(chip));
  }
  const buttons = () => [...$("#query").querySelectorAll("button")], focused = buttons().indexOf(document.activeElement);
  $("#query").replaceChildren(...parts.filter(Boolean));
  buttons()[focused]?.focus();
}

$("#words").value = place.get("words") ?? "";
$("#words").oninput = $("#file-name").oninput = whenPaused(search);
$("#words").addEventListener("keydown", ({ key }) => key === "Enter" && $("#search-wall").focus());
$("#clear").onclick = () => change([], "");
$("#shuffle").onclick = () => { seed += 1; search(); };

const adding = (sign) => () => add(sign, wall.card);
const focusField = () => $(page.status.words ? "#words" : "#file-name").focus();

export default {
  standsAlone: true,
  keys: {
    ...wall.keys, "|": adding("∪"), "&": adding("∩"), "-": adding("−"), m: adding(MORE), f: adding(FEWER),
    "/": focusField, backspace: focusField,
  },
  open() {
    $("#words").hidden = !page.status.words;
    search();
  },
  async show(state, isEntering) {
    if (isEntering && wall.source?.label !== (page.label ?? "")) await wall.fill({ rows: [] });
    if (!isEntering && (!isBusy() || state?.undone)) await Promise.all([wall.update(), showQuery()]);
  },
};
