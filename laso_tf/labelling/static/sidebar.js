// The counts, the sign of whether answers still help, the best matches and the last answers.

import { $, single, tile } from "./dom.js";

export function show(state, correct) {
  for (const [kind, count] of Object.entries(state.counts)) $(`#count-${kind}`).textContent = count.toLocaleString();
  const [verdict, why, share] = settling(state);
  $("#verdict").textContent = verdict;
  $("#verdict-why").textContent = why;
  $("#settling-bar").value = share;
  $("#settling").classList.toggle("settled", state.settled);
  $("#remove").hidden = state.counts.yes + state.counts.no > 0;
  $("#matches").replaceChildren(...state.matches.map((image) => tile(image)));
  $("#recent").replaceChildren(...state.recent.map((image) =>
    tile(image, single(() => correct(image, image.answer === "yes" ? "no" : "yes")))));
}

function settling({ counts, change, settled, window }) {
  if (!counts.yes && counts.no >= 10) {
    return ["Looking for a first yes", "If you know of one, find it under Search and mark it with ✓.", 0];
  }
  if (change === null) return ["Getting to know it", "After some more answers, this shows whether they still help.", 0];
  const why = `Your last ${window} answers changed ${Math.round(100 * change)}% of the best matches.`;
  return settled ? ["More answers add little", why, 1] : ["Answers still help", why, Math.max(0.05, 1 - 4 * change)];
}
