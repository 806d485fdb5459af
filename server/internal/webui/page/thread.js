// Shows the messages of one branch. A message's elements are kept for as long as it does not change, so that a
// long conversation costs nothing while a reply streams.
import { attachmentView, isSendKey } from "./composer.js";
import { button, copyButton, element, find } from "./dom.js";

const thread = find("#thread");
const scroller = find("#scroller");
let views = new Map(); // by message id

// Runs a change, and keeps the end in sight unless the reader has scrolled away from it.
export function keepingEnd(change, always = false) {
  const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 60;
  change();
  if (atEnd || always) scroller.scrollTop = scroller.scrollHeight;
}

function frameCode(body) {
  for (const code of body.querySelectorAll("pre")) {
    const label = element("span", {}, code.dataset.language);
    const bar = element("div", { className: "tools" }, label, copyButton(() => code.textContent));
    const frame = element("div", { className: "code" }, bar);
    code.replaceWith(frame);
    frame.append(code);
  }
}

class View {
  constructor(message, actions) {
    this.actions = actions;
    this.shown = {};
    this.reasoning = element("div", { dir: "auto" });
    this.fold = element("details", { className: "reasoning" }, element("summary", {}, "Reasoning"), this.reasoning);
    this.body = element("div", { className: "body", dir: "auto" });
    this.tools = element("div", { className: "tools" });
    const attachments = element("div", { className: "attachments" }, ...message.attachments.map((a) => attachmentView(a)));
    const ariaLabel = { user: "You", assistant: "Reply", system: "System" }[message.role];
    this.root = element("article", { className: message.role, ariaLabel }, attachments, this.fold, this.body, this.tools);
  }

  // Reports whether a value differs from the one that is on show under that name.
  changed(name, value) {
    const differs = this.shown[name] !== value;
    this.shown[name] = value;
    return differs;
  }

  update(message, siblings, { busy, writing }) {
    this.message = message;
    this.fold.hidden = !message.reasoning;
    if (this.changed("reasoning", message.reasoning)) this.reasoning.textContent = message.reasoning;
    if (this.changed("body", message.html ?? message.text)) this.showBody();
    if (this.changed("tools", `${siblings.length} ${message.note} ${writing}`)) this.showTools(siblings, writing);
    // Disabled rather than removed, so that the thread does not jump when a reply starts.
    for (const control of this.tools.querySelectorAll(".idle-only")) control.disabled = busy;
  }

  showBody() {
    const { html, text } = this.message;
    this.body.hidden = !text;
    this.body.classList.toggle("plain", !html);
    if (!html) {
      this.body.textContent = text;
      return;
    }
    // The only markup on the page that comes from a string: the server's renderer made it, and escapes all else.
    this.body.innerHTML = html;
    frameCode(this.body);
  }

  showTools(siblings, writing) {
    const { id, role, note } = this.message;
    const idleOnly = { className: "idle-only" };
    const tools = [
      copyButton(() => this.message.text),
      role === "user" && button("Edit", () => this.edit(), idleOnly),
      role === "assistant" && button("Regenerate", () => this.actions.regenerate(this.message), idleOnly),
      ...this.branchSwitch(siblings, siblings.indexOf(id)),
      note && element("span", { className: "note" }, note),
    ];
    this.tools.replaceChildren(...(writing ? [] : tools.filter(Boolean)));
  }

  branchSwitch(siblings, index) {
    if (siblings.length < 2) return [];
    const step = (label, ariaLabel, target) =>
      button(label, () => this.actions.showBranch(target, ariaLabel), { ariaLabel, className: "idle-only" });
    return [
      step("‹", "Earlier version", siblings.at(index - 1)),
      `${index + 1}/${siblings.length}`,
      step("›", "Later version", siblings[(index + 1) % siblings.length]),
    ];
  }

  edit() {
    const text = element("textarea", { value: this.message.text, ariaLabel: "Edited message", dir: "auto" });
    const close = () => {
      form.replaceWith(this.body, this.tools);
      this.tools.querySelector(".idle-only").focus();
    };
    const send = element("button", { className: "primary" }, "Send");
    const form = element("form", {}, text, element("div", { className: "row" }, send, button("Cancel", close)));
    form.onsubmit = (event) => {
      event.preventDefault();
      const accepted = text.value.trim() && this.actions.edit(this.message, text.value);
      if (accepted) close();
    };
    text.onkeydown = (event) => {
      if (event.key === "Escape") close();
      if (!isSendKey(event)) return;
      event.preventDefault();
      form.requestSubmit();
    };
    this.tools.remove();
    this.body.replaceWith(form);
    text.focus();
  }
}

// `writingID` is the reply that this tab is receiving, if any.
export function showThread(branch, allMessages, writingID, actions) {
  const byParent = Map.groupBy(allMessages, (message) => message.parent);
  const kept = new Map(branch.map((message) => [message.id, views.get(message.id) ?? new View(message, actions)]));
  for (const [id, view] of views) {
    if (!kept.has(id)) view.root.remove();
  }
  views = kept;
  for (const message of branch) {
    const view = views.get(message.id);
    const siblings = byParent.get(message.parent).map(({ id }) => id);
    view.update(message, siblings, { busy: Boolean(writingID), writing: message.id === writingID });
    // Branches differ only in their ends, so a new message always belongs last.
    if (!view.root.isConnected) thread.append(view.root);
  }
  find("#welcome").hidden = branch.length > 0;
}

export function showPartialReply(message) {
  keepingEnd(() => views.get(message.id)?.update(message, [], { busy: true, writing: true }));
}

export function focusTool(id, label) {
  views.get(id)?.tools.querySelector(`[aria-label="${label}"]`)?.focus();
}
