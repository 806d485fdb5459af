// Joins the parts of the page. The store is the truth: every action changes it, and then the page is refreshed
// from it, as it is when another tab has changed it.
import { renderMarkdown } from "./api.js";
import * as composer from "./composer.js";
import { ask, find, onFilesPicked, showProblem } from "./dom.js";
import { chosenModel, contextSize, learnAboutModel, loadModels } from "./models.js";
import { oneAtATime, sparingly } from "./pacing.js";
import { Reply } from "./reply.js";
import { openSettings, requestFields, setting, startSettings } from "./settings.js";
import { setDrawerOpen, showConversations } from "./sidebar.js";
import { showContext } from "./status.js";
import * as store from "./store.js";
import { focusTool, keepingEnd, showThread } from "./thread.js";
import { download, readTranscript, toOpenAI } from "./transcript.js";

let conversation = null; // on show; null until its first message is sent
let branch = [];
let busy = false; // from sending a message until its reply has ended
let reply = null;

// The address names the conversation, so that a reload or a second tab shows the same one.
const currentID = () => location.hash.slice(1);

const refresh = oneAtATime(async () => {
  const id = currentID();
  const conversations = await store.listConversations();
  const stored = await store.messagesOf(id);
  const messages = stored.map((message) => (message.id === reply?.message.id ? reply.message : message));
  const previous = conversation;
  conversation = conversations.find((candidate) => candidate.id === id) ?? null;
  // A reply stays on show while it is written, whichever branch another tab has gone to.
  const writingHere = reply?.message.conversation === id;
  branch = store.branchThrough(messages, writingHere ? reply.message.id : conversation?.leaf);
  await renderMissing(branch.filter((message) => message !== reply?.message));

  document.title = conversation ? `${conversation.title} · prism` : "prism";
  showConversations(conversations, id, conversationActions);
  keepingEnd(() => showThread(branch, messages, reply?.message.id, messageActions), previous?.id !== id);
  showContext(branch.findLast((message) => message.tokens)?.tokens, contextSize());
  find("#stop").hidden = !reply;
  find("#send").hidden = Boolean(reply);
});

// Imported and unfinished replies have no HTML yet.
async function renderMissing(messages) {
  const missing = messages.filter(({ role, text, html }) => role === "assistant" && text && !html);
  if (missing.length === 0) return;
  const html = await renderMarkdown(missing.map(({ text }) => text));
  missing.forEach((message, i) => (message.html = html?.[i]));
}

// Changes the conversation on show without touching what is being typed.
function moveTo(id) {
  history.replaceState(null, "", id ? `#${id}` : location.pathname);
}

function titleFor({ text, attachments }) {
  const words = text.trim().replace(/\s+/g, " ") || attachments[0].name;
  return [...words].slice(0, 60).join("");
}

// Adds a question, if there is one, and a reply after `parent`. `typed` says that it came from the composer.
async function answer(parent, question, typed = false) {
  const origin = currentID();
  const target = conversation ?? { id: store.randomID(), title: titleFor(question), system: setting("system") };
  const earlier = branch.slice(0, branch.findIndex(({ id }) => id === parent) + 1);
  const added = await store.appendMessages(target, parent, [question, Reply.blank].filter(Boolean));
  // Only now is the message safe, and the draft no longer needed.
  if (typed) await composer.removeSent(origin, question);
  // A new conversation gets its address, unless the user has gone on to another meanwhile.
  if (origin !== target.id && origin === currentID()) {
    moveTo(target.id);
    await composer.moveDraft(target.id);
  }
  reply = new Reply(added.at(-1));
  await refresh();
  keepingEnd(() => find("#text").focus(), true);

  const messages = toOpenAI(target.system, [...earlier, ...added]);
  const failure = await reply.run({ model: chosenModel(), messages, ...requestFields() });
  showProblem(failure?.message ?? "");
  find("#announcer").textContent = failure ? "" : reply.message.text;
  if (!failure) await learnAboutModel();
  if (failure && typed && reply.isEmpty) await returnToComposer(question, added);
}

// Puts a message that got no answer back where it was typed, to be changed or sent again. It stays in the
// thread if it would take the place of other text.
async function returnToComposer(question, records) {
  const { conversation: id, parent } = records[0];
  const isFirst = parent === null;
  if (id !== currentID() || !composer.isEmpty() || (isFirst && store.draftText(""))) return;
  // Both steps begin before any wait, so that no key press or click can come between them.
  const steps = [composer.setDraft(question)];
  if (isFirst) {
    moveTo("");
    steps.push(composer.moveDraft(""));
  }
  await Promise.all(steps);
  await store.takeBack(records);
}

// Starts `answer` unless a reply is under way, and reports whether it did.
function startAnswer(...args) {
  if (busy) return false;
  busy = true;
  showProblem("");
  answer(...args).finally(() => {
    busy = false;
    reply = null;
    refresh();
  });
  return true;
}

async function send() {
  const id = currentID();
  // The list is missing if the server was down or the key was withheld when the page loaded.
  await loadModels();
  // The wait can be long, and by now the composer may hold another conversation's draft.
  if (id !== currentID() || composer.isEmpty()) return;
  const question = { role: "user", ...composer.draft() }; // What is typed from here on is the next message.
  await refresh(); // The conversation may have been opened only just now.
  if (id === currentID()) startAnswer(branch.at(-1)?.id ?? null, question, true);
}

const messageActions = {
  regenerate: (message) => startAnswer(message.parent, null),
  edit: (message, text) => startAnswer(message.parent, { role: "user", text, attachments: message.attachments }),
  async showBranch(id, toolLabel) {
    await store.changeConversation(conversation.id, { leaf: id });
    await refresh();
    focusTool(id, toolLabel);
  },
};

const conversationActions = {
  export: () => download(conversation, branch),
  async rename() {
    const { id, title } = conversation;
    const newTitle = await ask({ title: "Rename", label: "Name", value: title, confirm: "Rename" });
    if (newTitle) await store.changeConversation(id, { title: newTitle });
    await refresh();
  },
  async remove() {
    const { id, title } = conversation;
    if ((await ask({ title: `Delete “${title}”?`, confirm: "Delete" })) === null) return;
    if (reply?.message.conversation === id) reply.stop();
    await store.deleteConversation(id);
    location.hash = "";
  },
};

async function importFiles([file]) {
  const { title, system, messages } = await readTranscript(file);
  const id = store.randomID();
  await store.appendMessages({ id, title, system }, null, messages);
  location.hash = id;
}

async function openConversation() {
  setDrawerOpen(false);
  showProblem("");
  await composer.openDraft(currentID());
  await refresh();
  find("#text").focus();
}

function handleEscape({ key, target }) {
  if (key !== "Escape" || target.closest("dialog, article")) return;
  if (!find("main").inert) return reply?.stop();
  setDrawerOpen(false);
  find("#menu").focus();
}

addEventListener("unhandledrejection", ({ reason }) => showProblem(reason.message));
addEventListener("hashchange", openConversation);
addEventListener("keydown", handleEscape);
store.onChangeElsewhere(sparingly(refresh)); // A reply in another tab is saved with every token.
composer.startComposer(send);
startSettings(async (system) => {
  if (conversation) await store.changeConversation(conversation.id, { system });
  await refresh();
});
onFilesPicked(find("#import-file"), importFiles);
find("#import").onclick = () => find("#import-file").click();
find("#new").onclick = () => (currentID() ? (location.hash = "") : openConversation());
find("#menu").onclick = () => setDrawerOpen(true);
find("#shade").onclick = () => setDrawerOpen(false);
find("#stop").onclick = () => reply?.stop();
find("#problem button").onclick = () => showProblem("");
find("#open-settings").onclick = () => openSettings(conversation?.system ?? setting("system"));

openConversation().then(loadModels).then(refresh);
