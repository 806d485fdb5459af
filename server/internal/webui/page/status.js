// Says what the server is doing, since on a CPU the wait can be long.
import { find, formatCount } from "./dom.js";

// `share` is from 0 to 1, null while it is unknown, and undefined for no bar.
export function showStatus(text, share) {
  const bar = find("#status progress");
  find("#status").hidden = !text;
  find("#status span").textContent = text;
  bar.hidden = share === undefined;
  if (typeof share === "number") bar.value = share;
  else bar.removeAttribute("value");
}

export function showContext(used, size) {
  find("#context").hidden = !used || !size;
  find("#context meter").value = used && size ? used / size : 0;
  find("#context span").textContent = `${formatCount(used)} of ${formatCount(size)} tokens`;
}

function formatDuration(seconds) {
  return seconds < 90 ? `${Math.ceil(seconds)} s` : `${Math.round(seconds / 60)} min`;
}

function showReading({ total, cache, processed, time_ms: milliseconds, image, image_progress: encoded }) {
  if (image) return showStatus(`Looking at image ${image}`, encoded);
  const done = processed - cache;
  let text = `Reading ${formatCount(processed)} of ${formatCount(total)} tokens`;
  if (done > 0 && processed < total) {
    text += `, ${formatDuration((((total - processed) / done) * milliseconds) / 1000)} left`;
  }
  showStatus(text, done / Math.max(total - cache, 1));
}

// Shows a chunk that reports on the wait before the reply's first token.
export function showWait(chunk) {
  if (chunk.loading) showStatus(`Loading ${chunk.loading.model}`, null);
  if (chunk.queue) showStatus(`Waiting: number ${chunk.queue.position} in the queue`, null);
  if (chunk.prompt_progress) showReading(chunk.prompt_progress);
}

export const formatRate = (rate) => `${rate.toFixed(rate < 20 ? 1 : 0)} tokens/s`;
