// Conversations in OpenAI's form: for requests, and in the file that the terminal's /save and /load share.
import { element, readText } from "./dom.js";

const format = "prism-conversation";
const version = 1;
const maxFileBytes = 256 << 20;

function contentOf({ text, attachments }) {
  const files = attachments.filter((attachment) => !attachment.url);
  const whole = [...files.map((file) => `${file.name}:\n\n${file.text}`), text].filter(Boolean).join("\n\n");
  const images = attachments.filter(({ url }) => url).map(({ url }) => ({ type: "image_url", image_url: { url } }));
  return images.length > 0 ? [...images, { type: "text", text: whole }] : whole;
}

export function toOpenAI(system, branch) {
  const messages = branch
    .filter((message) => message.role !== "assistant" || message.text || message.reasoning)
    .map((message) => ({
      role: message.role,
      content: contentOf(message),
      reasoning_content: message.reasoning || undefined,
    }));
  return system ? [{ role: "system", content: system }, ...messages] : messages;
}

export function download({ title, system }, branch) {
  const text = JSON.stringify({ format, version, title, messages: toOpenAI(system, branch) }, null, 2);
  const href = URL.createObjectURL(new Blob([text, "\n"], { type: "application/json" }));
  element("a", { href, download: `${title}.json` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function fromOpenAI(message, number) {
  const refuse = (reason) => new Error(`message ${number} ${reason}`);
  if (!["system", "user", "assistant"].includes(message?.role) || message.tool_calls?.length) {
    throw refuse("is not the text of a system, user or assistant");
  }
  const parts = Array.isArray(message.content) ? message.content : [{ text: message.content ?? "" }];
  const texts = [];
  const attachments = [];
  for (const part of parts) {
    const url = part?.image_url?.url;
    if (typeof part?.text === "string") texts.push(part.text);
    else if (typeof url === "string" && url.startsWith("data:image/")) attachments.push({ name: "image", url });
    else throw refuse("has a part that is neither text nor an inline image");
  }
  return { role: message.role, text: texts.join("\n"), attachments, reasoning: `${message.reasoning_content ?? ""}` };
}

// Resolves to {title, system, messages}.
export async function readTranscript(file) {
  if (file.size > maxFileBytes) throw new Error(`${file.name} is larger than ${maxFileBytes >> 20} MB.`);
  const text = await readText(file);
  try {
    const saved = JSON.parse(text);
    if (saved?.format !== format || !Array.isArray(saved.messages)) throw new Error("it is not a saved conversation");
    if (saved.version !== version) throw new Error(`it has version ${saved.version}, and this page reads ${version}`);
    const messages = saved.messages.map((message, i) => fromOpenAI(message, i + 1));
    const system = messages[0]?.role === "system" ? messages.shift().text : "";
    return { title: `${saved.title || file.name.replace(/\.json$/i, "")}`, system, messages };
  } catch (error) {
    throw new Error(`${file.name} cannot be imported: ${error.message}.`);
  }
}
