// The query is words, then images with signs between them. As in `laso search`, ∩ binds tighter than ∪ and −.

import { post } from "./api.js";
import { $, element, whenPaused } from "./dom.js";
import { answer, isBusy, page, place } from "./page.js";
import { approval, tile, tool } from "./tile.js";
import * as viewer from "./viewer.js";
import { Wall } from "./wall.js";

const SIGNS = { "∪": "Also what this shows (|)", "∩": "Only what this shows too (&)", "−": "Without what this shows (-)" };
const NEXT_SIGN = { "∪": "∩", "∩": "−", "−": "∪" };
const MORE = "+", FEWER = "~";

// Each term is a sign, or MORE or FEWER, and an image's id.
let terms = [...(place.get("terms") ?? "").matchAll(/([∪∩−+~])([0-9a-f]{32})/g)].map(([, sign, id]) => ({ sign, id }));
let seed = 0, latest = 0;

const words = () => $("#words").value.trim();
const signed = () => terms.filter(({ sign }) => sign in SIGNS);
const idsOf = (wanted) => terms.filter(({ sign }) => sign === wanted).map(({ id }) => id);

function add(sign, card) {
  if (!card) return;
  terms.push({ sign, id: card.id });
  search().then(() => $("#search-wall").focus());
}

function tools(card) {
  const adding = (text, title, sign) => tool(text, title, () => add(sign, card));
  if (!words() && !terms.length) return [adding("Start here", "Search for what this shows", "∪")];
  const signs = Object.entries(SIGNS).map(([sign, title]) => adding(sign, title, sign));
  return [...signs, adding("More", "More like this (M)", MORE), adding("Fewer", "Fewer like this (F)", FEWER)];
}

const wall = new Wall($("#search-wall"), { where: "search", meaning: approval, extra: tools });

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
  $("#explained").textContent = note || (found.explained?.length ? `In words: ${found.explained.join(", ")}` : "");
  if (found) await wall.fill(found.rows, "No image matches.");
}

async function showQuery() {
  const shown = [...terms], ids = shown.map(({ id }) => id);
  const cards = ids.length && (await post("cards", { ids, label: page.label ?? "" }, () => {}))?.cards;
  if (ids.join() !== terms.map(({ id }) => id).join()) return;
  const chip = (term) => {
    const card = cards?.[shown.indexOf(term)] ?? { id: term.id, name: "" };
    const drop = () => { terms = terms.filter((other) => other !== term); search(); };
    const give = page.label && ((value) => answer([[card, value]], "search").then(showQuery));
    const enlarge = () => viewer.show(card, { withLabel: Boolean(page.label) });
    return tile(card, { click: enlarge, give, enlarge, extra: [tool("Remove", `Remove ${card.name} from the query`, drop)] });
  };
  const list = words() ? [{}, ...signed()] : signed(), mixed = list.slice(1).some(({ sign }) => sign !== "∩");
  const joined = (index) => mixed && index > 0 && list[index]?.sign === "∩";
  const text = (className, content) => element("span", { className }, content);
  const parts = list.flatMap((term, index) => [
    index > 0 && tool(term.sign, "Change the operation", () => { term.sign = NEXT_SIGN[term.sign]; search(); }, "sign"),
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
$("#clear").onclick = () => { terms = []; $("#words").value = ""; search(); };
$("#shuffle").onclick = () => { seed += 1; search(); };

const adding = (sign) => () => add(sign, wall.card);

export default {
  standsAlone: true,
  keys: {
    ...wall.keys, "|": adding("∪"), "&": adding("∩"), "-": adding("−"), m: adding(MORE), f: adding(FEWER),
    "/": () => $(page.status.words ? "#words" : "#file-name").focus(),
  },
  open() {
    $("#words").hidden = !page.status.words;
    search();
  },
  async show(state, isEntering) {
    if (!isEntering && (!isBusy() || state?.said)) await Promise.all([wall.update(), showQuery()]);
  },
};
