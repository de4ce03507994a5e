// A video is shown by one frame. Its card has `clip`, and `ms` for that frame's time, unless it is the middle one.

import { element, tell } from "./dom.js";

export const frameQuery = ({ ms }) => (ms == null ? "" : `?ms=${ms}`);

function clock(ms) {
  const seconds = Math.floor(ms / 1000), two = (value) => String(Math.floor(value) % 60).padStart(2, "0");
  return `${seconds < 3600 ? Math.floor(seconds / 60) : `${Math.floor(seconds / 3600)}:${two(seconds / 60)}`}:${two(seconds)}`;
}

/** What to lay over a picture: nothing for a photo. */
export function clipMark({ clip, ms }) {
  return clip ? [element("span", { className: "clip-mark", title: "A video" }, `▶ ${ms == null ? "video" : clock(ms)}`)] : [];
}

export const stop = (frame) => frame.querySelector("video")?.remove();

/** Plays it over its frame, from a second before. A second call brings the frame back. */
export function togglePlaying(frame, card) {
  if (!card?.clip || frame.querySelector("video")) return stop(frame);
  const start = Math.max((card.ms ?? 0) / 1000 - 1, 0);
  const video = element("video", { src: `/clips/${card.id}#t=${start}`, controls: true, autoplay: true });
  const fail = () => {
    video.remove();
    tell("This browser cannot play that video. Open the file in a player.");
  };
  // A browser that knows only the sound's codec would play that over an empty picture.
  Object.assign(video, { onerror: fail, onloadedmetadata: () => video.videoWidth || fail(), onclick: (event) => event.stopPropagation() });
  frame.append(video);
}
