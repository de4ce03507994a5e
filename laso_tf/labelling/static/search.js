// The query is a row of images with signs between them. As in `laso search`, ∩ binds tighter than ∪ and −.

import { post } from "./api.js";
import { $, element, mark, single, tile } from "./dom.js";

const SIGNS = { "∪": "Also what this shows", "∩": "Only what this shows too", "−": "Without what this shows" };
const NEXT_SIGN = { "∪": "∩", "∩": "−", "−": "∪" };

let terms = [], more = [], less = [], seed = 0, latest = 0, labelling;

/** `actions.label()` names the current label, and `actions.yes(image)` makes an image an example of it. */
export function start(actions) {
  labelling = actions;
  $("#clear").onclick = () => { terms = []; more = []; less = []; refresh(); };
  $("#shuffle").onclick = () => { seed += 1; refresh(); };
  $("#file-name").oninput = refresh;
}

export async function refresh() {
  const number = ++latest;
  const query = terms.map(({ sign, image }, place) => (place ? `${sign} ` : "") + image.id).join(" ");
  const ids = (images) => images.map((image) => image.id);
  showQuery();
  const found = await post("search", { query, more: ids(more), less: ids(less), name: $("#file-name").value, seed });
  if (number !== latest) return;
  $("#results").replaceChildren(...(found?.images ?? []).map(result));
  if (found && !found.images.length) $("#results").append(element("p", { className: "quiet" }, "No image matches."));
  $("#results").scrollTop = 0;
}

function showQuery() {
  const note = (text) => element("span", { className: "quiet" }, text);
  const bracket = (text) => element("span", { className: "bracket" }, text);
  const chip = (list, place, image) => {
    const made = tile(image, () => { list.splice(place, 1); refresh(); });
    made.classList.add("term");
    made.title = `Remove ${image.name}`;
    return made;
  };
  const mixed = terms.slice(1).some(({ sign }) => sign !== "∩");
  const joined = (place) => mixed && place > 0 && terms[place]?.sign === "∩";
  const parts = terms.flatMap((term, place) => {
    const onclick = () => { term.sign = NEXT_SIGN[term.sign]; refresh(); };
    return [
      place > 0 && element("button", { className: "sign", title: "Change the operation", onclick }, term.sign),
      !joined(place) && joined(place + 1) && bracket("("),
      chip(terms, place, term.image),
      joined(place) && !joined(place + 1) && bracket(")"),
    ].filter(Boolean);
  });
  for (const [list, text] of [[more, "more like"], [less, "less like"]]) {
    if (list.length) parts.push(note(text), ...list.map((image, place) => chip(list, place, image)));
  }
  $("#browse").hidden = parts.length > 0;
  $("#clear").hidden = !parts.length;
  $("#query").replaceChildren(...(parts.length ? parts : [note("Pick an image to start. Then combine it with others.")]));
}

function result(image) {
  const shown = tile(image), label = labelling.label();
  shown.firstChild.loading = "lazy";
  const tool = (text, title, act) => element("button", { title, onclick: single(act) }, text);
  const adding = (list, item) => () => { list.push(item); refresh(); };
  const tools = terms.length
    ? Object.entries(SIGNS).map(([sign, title]) => tool(sign, title, adding(terms, { sign, image })))
    : [tool("Start here", "Search for what this shows", adding(terms, { sign: "∪", image }))];
  if (terms.length || more.length || less.length) {
    tools.push(tool("More", "More like this", adding(more, image)), tool("Less", "Less like this", adding(less, image)));
  }
  if (label) tools.push(tool("✓", `This shows ${label}`, async () => await labelling.yes(image) && mark(shown, "yes")));
  return element("div", { className: "result" }, shown, element("div", { className: "tools" }, ...tools));
}
