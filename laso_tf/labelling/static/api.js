import { warn } from "./dom.js";

export const OFFLINE = "laso label is not running. Start the same command again, and this page carries on.";

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** The server knows an action by this, so sending it twice does no harm. */
export function newAction() {
  return crypto.getRandomValues(new Uint32Array(4)).join("-");
}

/** Repeats a request until the server takes or refuses it. A refusal is shown, and gives null. */
export async function post(route, body) {
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  for (;; await pause(1000)) {
    try {
      const response = await fetch(`/api/${route}`, options);
      const content = await response.json();
      warn(response.ok ? "" : content.error);
      if (response.status !== 503) return response.ok ? content : null;
    } catch {
      warn(OFFLINE);
    }
  }
}
