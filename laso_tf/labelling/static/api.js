import { warn } from "./dom.js";

export const OFFLINE = "laso label is not running. Start the same command again, and this page carries on.";

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** The server knows an action by this, so sending it twice does no harm. */
export const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/** Gives `{error}` if it fails. */
export const get = (route) => fetch(`/api/${route}`).then((response) => response.json()).catch(() => ({ error: OFFLINE }));

/** Repeats a request until the server takes or refuses it. A refusal goes to `refused`, and gives null. */
export async function post(route, body, refused = warn) {
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  // The status poll may be waiting on this very request, so it says itself what holds it up.
  for (let trouble = "";; await pause(1000)) {
    try {
      const response = await fetch(`/api/${route}`, options);
      const content = await response.json();
      if (response.ok && trouble) warn("");
      if (response.ok) return content;
      // A server that has started again is still reading, or has a token that this window has yet to be given.
      if (![401, 503].includes(response.status)) return refused(content.error), null;
      if (response.status === 401 || trouble) warn(trouble = content.error);
    } catch {
      warn(trouble = OFFLINE);
    }
  }
}
