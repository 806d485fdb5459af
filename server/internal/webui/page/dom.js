// Small pieces of interface that every part of the page uses.

export const find = (selector) => document.querySelector(selector);

// Makes an element. Strings among the children become text, never markup; false and null are skipped.
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

export const button = (label, onclick, properties) =>
  element("button", { type: "button", onclick, ...properties }, label);

export function copyButton(textOf) {
  const made = button("Copy", async () => {
    await copy(textOf());
    made.focus();
    made.textContent = "Copied";
    setTimeout(() => (made.textContent = "Copy"), 1500);
  });
  return made;
}

async function copy(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  // Browsers withhold the clipboard from a page that another machine serves over plain HTTP.
  const area = element("textarea", { value: text, className: "unseen" });
  document.body.append(area);
  area.select();
  document.execCommand("copy");
  area.remove();
}

export function showProblem(message) {
  find("#problem span").textContent = message;
  find("#problem").hidden = !message;
}

// Asks for a line of text or, without a label, for confirmation. Resolves to null if the user cancels.
export function ask({ title, label, value = "", type = "text", confirm }) {
  const dialog = find("#question");
  const input = dialog.querySelector("input");
  dialog.querySelector("h2").textContent = title;
  dialog.querySelector("label").hidden = !label;
  dialog.querySelector("label span").textContent = label;
  dialog.querySelector(".primary").textContent = confirm;
  Object.assign(input, { type, value, disabled: !label });
  dialog.returnValue = "";
  dialog.showModal();
  input.select();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue === "yes" ? input.value.trim() : null);
  });
}

// Calls `use` with the files that a picker is given, even if they are the same as last time.
export function onFilesPicked(input, use) {
  input.onchange = () => {
    const files = [...input.files];
    input.value = "";
    use(files);
  };
}

export async function readText(file) {
  const bytes = await file.arrayBuffer();
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw new Error(`${file.name} is not text in UTF-8.`);
  }
}

export const formatCount = (number) => Math.round(number).toLocaleString("en");
