// The list of conversations. On a narrow screen it is a drawer.
import { button, element, find } from "./dom.js";

let shown = "";

export function setDrawerOpen(open) {
  document.body.classList.toggle("sidebar-open", open);
  find("#menu").ariaExpanded = open;
  find("main").inert = open;
  if (open) find("#new").focus();
}

export function showConversations(conversations, currentID, actions) {
  // Making the list again would take the keyboard's focus out of it.
  const summary = JSON.stringify([currentID, conversations.map(({ id, title }) => [id, title])]);
  if (summary === shown) return;
  shown = summary;
  const items = conversations.map(({ id, title }) => {
    const link = element("a", { href: `#${id}`, title, dir: "auto", onclick: () => setDrawerOpen(false) }, title);
    if (id !== currentID) return element("li", {}, link);
    link.ariaCurrent = "page";
    const tools = element(
      "div",
      { className: "row" },
      button("Rename", actions.rename),
      button("Export", actions.export),
      button("Delete", actions.remove),
    );
    return element("li", {}, link, tools);
  });
  find("#conversations").replaceChildren(...items);
}
