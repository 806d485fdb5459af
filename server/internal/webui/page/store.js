// Keeps conversations in the browser.
//
// Each message is a record of its own that names the message before it, so a conversation is a tree. Editing,
// regenerating and writing from two tabs all add branches, and none of them overwrites a message.
//
//   conversation  {id, title, system, leaf, updated}; leaf is the last message of the branch on show
//   message       {id, conversation, parent, created, role, text, attachments, reasoning, html, note, tokens}
//   draft         {id, attachments}; those not yet sent

const opened = new Promise((resolve, reject) => {
  const request = indexedDB.open("prism", 1);
  request.onupgradeneeded = () => {
    const database = request.result;
    database.createObjectStore("conversations", { keyPath: "id" });
    database.createObjectStore("messages", { keyPath: "id" }).createIndex("conversation", "conversation");
    database.createObjectStore("drafts", { keyPath: "id" });
  };
  request.onsuccess = () => resolve(request.result);
  request.onerror = () => reject(new Error(`This browser will not keep conversations: ${request.error.message}`));
});

const otherTabs = new BroadcastChannel("prism");

export function onChangeElsewhere(listener) {
  otherTabs.onmessage = listener;
}

// Runs `use` in one transaction, and resolves to the result of the request that it returns, if any.
async function transact(mode, use) {
  const names = ["conversations", "messages", "drafts"];
  const transaction = (await opened).transaction(names, mode);
  const request = use(Object.fromEntries(names.map((name) => [name, transaction.objectStore(name)])));
  return new Promise((resolve, reject) => {
    transaction.oncomplete = () => resolve(request?.result);
    transaction.onabort = () => reject(new Error(`The browser could not save this: ${transaction.error?.name}.`));
  });
}

const read = (use) => transact("readonly", use);

async function write(use) {
  await transact("readwrite", use);
  otherTabs.postMessage("changed");
}

// Changes some fields of a record, if it still exists, and leaves what another tab may have changed.
function patch(records, id, changes) {
  const request = records.get(id);
  request.onsuccess = () => request.result && records.put({ ...request.result, ...changes });
}

// crypto.randomUUID is withheld from a page that another machine serves over plain HTTP.
export const randomID = () =>
  Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, "0")).join("");

export async function listConversations() {
  const all = await read(({ conversations }) => conversations.getAll());
  return all.sort((a, b) => b.updated - a.updated);
}

export async function messagesOf(id) {
  const all = await read(({ messages }) => messages.index("conversation").getAll(id));
  return all.sort((a, b) => a.created - b.created);
}

// Adds messages as a chain after `parent`, shows that branch, and returns the records.
export async function appendMessages(conversation, parent, contents) {
  const records = [];
  for (const content of contents) {
    records.push({
      attachments: [],
      ...content,
      id: randomID(),
      conversation: conversation.id,
      parent: records.at(-1)?.id ?? parent,
      created: Date.now(),
    });
  }
  await write(({ conversations, messages }) => {
    records.forEach((record) => messages.put(record));
    const stored = conversations.get(conversation.id);
    const leaf = records.at(-1)?.id ?? parent;
    stored.onsuccess = () => conversations.put({ ...conversation, ...stored.result, leaf, updated: Date.now() });
  });
  return records;
}

// Undoes appendMessages.
export const takeBack = (records) =>
  write(({ conversations, messages }) => {
    const { conversation, parent } = records[0];
    records.forEach((record) => messages.delete(record.id));
    const left = messages.index("conversation").count(conversation);
    left.onsuccess = () =>
      left.result > 0 ? patch(conversations, conversation, { leaf: parent }) : conversations.delete(conversation);
  });

export const changeConversation = (id, changes) => write(({ conversations }) => patch(conversations, id, changes));
export const changeMessage = (id, changes) => write(({ messages }) => patch(messages, id, changes));

export const deleteConversation = (id) =>
  write(({ conversations, messages, drafts }) => {
    conversations.delete(id);
    drafts.delete(id);
    localStorage.removeItem(draftKey(id));
    const keys = messages.index("conversation").getAllKeys(id);
    keys.onsuccess = () => keys.result.forEach((key) => messages.delete(key));
  });

// A draft's text goes to localStorage, which is written at once and so survives a reload at any moment.
const draftKey = (id) => `prism.draft.${id}`;

export const draftText = (id) => localStorage.getItem(draftKey(id)) ?? "";

export function saveDraftText(id, text) {
  if (text) localStorage.setItem(draftKey(id), text);
  else localStorage.removeItem(draftKey(id));
}

export const saveDraftAttachments = (id, attachments) =>
  transact("readwrite", ({ drafts }) => drafts.put({ id, attachments }));

export async function loadDraft(id) {
  const draft = await read(({ drafts }) => drafts.get(id));
  return { text: draftText(id), attachments: draft?.attachments ?? [] };
}

// The messages from the first one to `leaf`, and on through the newest answers to it.
export function branchThrough(messages, leaf) {
  const byID = new Map(messages.map((message) => [message.id, message]));
  const newestChild = new Map(messages.map((message) => [message.parent, message]));
  const branch = [];
  for (let message = byID.get(leaf); message; message = byID.get(message.parent)) branch.unshift(message);
  for (let next = newestChild.get(branch.at(-1)?.id ?? null); next; next = newestChild.get(next.id)) branch.push(next);
  return branch;
}
