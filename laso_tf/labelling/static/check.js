// The check of precision: choosing a target, judging the sample, and the result.

import { $, counted, element, number, percent, single } from "./dom.js";
import { asker } from "./one.js";
import { act, isBusy, page } from "./page.js";

const asking = asker("#check-run", "#check-frame", "check");
const wanted = ({ target }) => `${+(100 * target).toFixed(2)}%`;

function progress(check) {
  const { answers, shown, trying, left } = check, done = `${counted(answers, "answer")} so far.`;
  if (!shown) return `${done} Testing ${wanted(check)} on the best ${number(trying)}: at least ${left} to go.`;
  const next = trying ? `Trying the best ${number(trying)}: at least ${left} to go.` : `${left} more, to estimate what it misses.`;
  return `${done} ✓ ${wanted(check)} holds for the best ${number(shown)}. ${next}`;
}

function verdict(check) {
  if (check.state === "outdated") {
    return ["The check is out of date", `The label has changed since it was checked for ${wanted(check)}, so that says nothing of it now.`];
  }
  if (check.state === "holds") {
    return [`At least ${wanted(check)} of its tags are right`,
      `With 90% confidence, on images like these, from ${counted(check.answers, "answer")}. The threshold is now ${check.threshold}.`];
  }
  return [`No threshold was shown to give ${wanted(check)}`, check.precision
    ? "Too many of its best matches were wrong, or too few images show it. The threshold is unchanged. Teach it more, or ask for less."
    : "Too few images are left that it was not taught with. The threshold is unchanged. Add images, or ask for less."];
}

function figure(name, interval) {
  if (!interval) return [];
  const [value, low, high] = interval.map(percent);
  return element("div", {}, element("dt", {}, `${name}, ${low} to ${high}`), element("dd", {}, value));
}

function showResult(check) {
  $("#check-result").hidden = !check || check.state === "open";
  if ($("#check-result").hidden) return;
  $("#check-result").dataset.kind = { holds: "settled", failed: "stuck" }[check.state] ?? "";
  [$("#check-verdict").textContent, $("#check-why").textContent] = verdict(check);
  const figures = check.state === "outdated" ? [] : [figure(check.threshold ? "precision" : `precision of the best ${number(check.size)}`, check.precision), figure("recall in this folder", check.recall)].flat();
  $("#check-figures").replaceChildren(...figures);
  $("#check-small").textContent = figures.length ? "Each range is meant to hold the true figure four times in five." : "";
}

/** A label that tags fewer images than a target takes will hardly reach it. */
function advise() {
  const { fewest } = $("#check-form :checked").dataset, { tagged, yes } = page.state.counts, open = Math.max(tagged - yes, 0);
  $("#check-few").textContent = open >= fewest || page.state.check?.state === "holds" ? ""
    : `It tags ${counted(open, "image")} that you have not answered, and this takes ${fewest}. With so few, look through them under Review instead.`;
}

async function show({ check, exact, fitting, blank, scored }) {
  await asking.show(check?.question ?? null);
  $("#check-run").hidden = !check?.question;
  $("#check-intro").hidden = Boolean(check?.question);
  if (check?.question) {
    $("#check-progress").textContent = progress(check);
    $("#check-stop span").textContent = check.shown ? "That is enough" : "Give up";
    return;
  }
  showResult(check);
  advise();
  const wait = !page.status.whole ? "It can start once all images are read." : blank ? "The label knows nothing yet."
    : !exact ? `Scoring every image: ${percent(scored)}` : fitting ? "Learning from your last answers…" : "";
  $("#check-wait").textContent = wait;
  $("#check-start").disabled = Boolean(wait);
}

function begin(event) {
  event.preventDefault();
  if (isBusy() || $("#check-start").disabled || $("#check-intro").hidden) return;
  document.activeElement.blur();
  act("check", { target: $("#check-form").elements.target.value / 100 });
}

const stop = () => page.state.check?.question && !isBusy() && act("check", {});

$("#check-form").onsubmit = begin;
$("#check-form").onchange = advise;
$("#check-stop").onclick = single(stop);

export default { show, keys: { ...asking.keys, enter: begin, q: stop } };
