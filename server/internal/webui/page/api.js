// Calls the server. Paths are relative, so that the page works wherever the server is mounted.
import { ask } from "./dom.js";
import { changeSetting, setting } from "./settings.js";

const lost = "The connection to the server was lost. Is prism still running?";

const plainWords = {
  context_length_exceeded:
    "This conversation is too long for the model. Shorten the message, or start a new conversation.",
  invalid_api_key: "The server needs its API key.",
  queue_full: "The server is busy with other requests. Try again in a moment.",
  model_loading: "The model is still loading. Try again in a moment.",
  request_too_large: "This conversation and its attachments are too large to send.",
};

function serverError({ code, message }) {
  return Object.assign(new Error(plainWords[code] ?? `The server could not answer: ${message}`), { code });
}

let askingForKey = null; // calls that are refused together share one question

function askForKey() {
  const label = setting("key") ? "That key was not accepted. API key" : "API key";
  askingForKey ??= ask({ title: "This server needs a key", label, type: "password", confirm: "Connect" })
    .finally(() => (askingForKey = null));
  return askingForKey;
}

async function fetchOnce(path, body, signal) {
  // A header holds bytes, and the server compares those of the key's UTF-8.
  const key = String.fromCharCode(...new TextEncoder().encode(setting("key")));
  const headers = key ? { Authorization: `Bearer ${key}` } : {};
  try {
    return await fetch(path, { method: body ? "POST" : "GET", body: body && JSON.stringify(body), headers, signal });
  } catch (error) {
    throw signal?.aborted ? error : new Error(lost);
  }
}

async function call(path, body, signal) {
  let response = await fetchOnce(path, body, signal);
  while (response.status === 401) {
    const key = await askForKey();
    if (key === null) break;
    changeSetting("key", key);
    response = await fetchOnce(path, body, signal);
  }
  if (response.ok) return response;
  // A proxy's error page is not JSON.
  const answer = await response.json().catch(() => ({}));
  throw serverError(answer.error ?? { message: `status ${response.status}` });
}

export const listModels = async () => (await (await call("v1/models")).json()).data;
export const describeModel = async (name) => (await call(`props?model=${encodeURIComponent(name)}`)).json();

// Resolves to HTML for each text, or to null: text that is not rendered is simply shown as it is.
export async function renderMarkdown(texts) {
  try {
    const response = await fetchOnce("markdown", { texts: texts.map((text) => text.toWellFormed()) });
    return response.ok ? (await response.json()).html : null;
  } catch {
    return null;
  }
}

// Yields the chunks of a reply.
export async function* streamReply(request, signal) {
  const streaming = { stream: true, stream_options: { include_usage: true }, return_progress: true };
  const response = await call("v1/chat/completions", { ...request, ...streaming }, signal);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinishedLine = "";
  for (;;) {
    const { value, done } = await reader.read().catch(() => ({ done: true }));
    if (done) throw new Error(lost); // a whole reply ends with [DONE]
    const lines = (unfinishedLine + value).split("\n");
    unfinishedLine = lines.pop();
    for (const line of lines.filter((line) => line.startsWith("data: "))) {
      const data = line.slice("data: ".length);
      if (data === "[DONE]") return;
      const chunk = JSON.parse(data);
      if (chunk.error) throw serverError(chunk.error);
      yield chunk;
    }
  }
}
