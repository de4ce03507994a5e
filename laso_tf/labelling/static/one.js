// One question at a time.

import { $, all, hang, picture, single } from "./dom.js";
import { answer, isBusy, page } from "./page.js";
import * as viewer from "./viewer.js";

const UNSEEN_MS = 400;

/** A large picture with yes, no and skip. Input is dropped while it could be meant for another picture. */
export function asker(section, frame, where) {
  let card = null, since = -Infinity;
  const give = (value) => () => card && !isBusy() && performance.now() - since > UNSEEN_MS && answer([[card, value]], where);
  for (const button of all(`${section} [data-answer]`)) button.onclick = single(give(button.dataset.answer));
  return {
    keys: {
      y: give("yes"), arrowright: give("yes"), n: give("no"), arrowleft: give("no"), s: give("skip"), arrowdown: give("skip"),
    },
    async show(next) {
      const isUnbidden = !isBusy() && card;
      if (next && await hang($(frame), next) && isUnbidden) since = performance.now();
      if (!next || $(frame).dataset.id === next.id) card = next;
    },
  };
}

const asking = asker("#one", "#frame", "question");
const enlarge = () => viewer.show(page.state.questions[0]);
$("#frame").onclick = enlarge;

export default {
  count: 1,
  keys: { ...asking.keys, e: enlarge },
  async show({ questions: [card], following }) {
    await asking.show(card);
    $("#one-verb").textContent = card.answer ? `You said ${card.answer}, and the model doubts it. Does this` : "Does this";
    $("#file").textContent = card.name;
    for (const id of following) picture({ id }, "large");
  },
};
