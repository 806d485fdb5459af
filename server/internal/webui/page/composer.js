// The box in which a message is written. What it holds is saved for each conversation as it changes.
import { button, element, find, onFilesPicked, readText, showProblem } from "./dom.js";
import { draftText, loadDraft, saveDraftAttachments, saveDraftText } from "./store.js";

const maxTextBytes = 4 << 20;
const maxImageBytes = 20 << 20;

const input = find("#text");
let draftID = "";
let attachments = []; // {name, text} for a text file, {name, url} for an image

export function attachmentView({ name, url }, ...extra) {
  return element("span", { className: "attachment" }, url ? element("img", { src: url, alt: name }) : name, ...extra);
}

function show() {
  const views = attachments.map((attachment) => {
    const remove = () => {
      setAttachments(attachments.filter((other) => other !== attachment));
      input.focus();
    };
    return attachmentView(attachment, button("✕", remove, { ariaLabel: `Remove ${attachment.name}` }));
  });
  find("#attachments").replaceChildren(...views);
  fitHeight();
}

function fitHeight() {
  input.style.height = "auto";
  input.style.height = `${input.scrollHeight}px`;
}

function setAttachments(list) {
  attachments = list;
  show();
  return saveDraftAttachments(draftID, list);
}

export const draft = () => ({ text: input.value, attachments });
export const isEmpty = () => !input.value.trim() && attachments.length === 0;

export function setDraft(content) {
  input.value = content.text;
  saveDraftText(draftID, content.text);
  return setAttachments(content.attachments);
}

// Takes a message out of the draft that it was sent from, and leaves what has been added since.
export function removeSent(id, sent) {
  const rest = (text) => (text.startsWith(sent.text) ? text.slice(sent.text.length) : text);
  if (id === draftID) {
    const added = attachments.filter((attachment) => !sent.attachments.includes(attachment));
    return setDraft({ text: rest(input.value), attachments: added });
  }
  saveDraftText(id, rest(draftText(id)));
  return saveDraftAttachments(id, []);
}

export async function openDraft(id) {
  const saved = await loadDraft(id);
  draftID = id;
  input.value = saved.text;
  attachments = saved.attachments;
  show();
}

// Makes what is being typed the draft of another conversation.
export async function moveDraft(id) {
  const content = draft();
  const oldID = draftID;
  draftID = id;
  saveDraftText(oldID, "");
  await setDraft(content);
  await saveDraftAttachments(oldID, []);
}

function readAsURL(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
}

async function readAttachment(file) {
  const isImage = file.type.startsWith("image/") && file.type !== "image/svg+xml"; // SVG is text
  const limit = isImage ? maxImageBytes : maxTextBytes;
  if (file.size > limit) throw new Error(`${file.name} is larger than ${limit >> 20} MB.`);
  return isImage ? { name: file.name, url: await readAsURL(file) } : { name: file.name, text: await readText(file) };
}

async function attach(files) {
  const results = await Promise.allSettled(files.map(readAttachment));
  showProblem(results.flatMap((result) => result.reason?.message ?? []).join(" "));
  await setAttachments([...attachments, ...results.flatMap((result) => result.value ?? [])]);
}

// Whether a key press means "send". On a touch screen Enter starts a new line, as there is no Shift to hold.
export const isSendKey = (event) =>
  event.key === "Enter" && !event.shiftKey && !event.isComposing && !matchMedia("(pointer: coarse)").matches;

function acceptDroppedFiles() {
  const hasFiles = (event) => event.dataTransfer.types.includes("Files");
  document.ondragover = (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    document.body.classList.add("dropping");
  };
  document.ondragleave = () => document.body.classList.remove("dropping");
  document.ondrop = (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    document.body.classList.remove("dropping");
    attach([...event.dataTransfer.files]);
  };
}

export function startComposer(send) {
  find("#composer").onsubmit = (event) => {
    event.preventDefault();
    if (!isEmpty()) send();
  };
  input.onkeydown = (event) => {
    if (!isSendKey(event)) return;
    event.preventDefault();
    find("#composer").requestSubmit();
  };
  input.oninput = () => {
    fitHeight();
    saveDraftText(draftID, input.value);
  };
  input.onpaste = (event) => {
    // Word processors put a picture of the text beside the text itself.
    const { files, types } = event.clipboardData;
    if (files.length === 0 || (types.includes("text/plain") && types.includes("text/html"))) return;
    event.preventDefault();
    attach([...files]);
  };
  find("#attach").onclick = () => find("#attach-file").click();
  onFilesPicked(find("#attach-file"), attach);
  acceptDroppedFiles();
}
