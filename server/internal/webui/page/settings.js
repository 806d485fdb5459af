// What the user has chosen, kept in the browser, and the dialog that changes it.
import { find } from "./dom.js";
import { randomID } from "./store.js";

const samplingFields = ["temperature", "top_p", "top_k", "min_p", "repeat_penalty", "presence_penalty", "max_tokens"];
const form = find("#settings form");

// Each setting has its own key, so that one tab's change cannot undo another's.
export const setting = (name) => localStorage.getItem(`prism.${name}`) ?? "";
export const changeSetting = (name, value) => localStorage.setItem(`prism.${name}`, value);

// The fields of a request that the settings give.
export function requestFields() {
  // The salt keeps this browser's prompts apart from other clients', and lets it reuse its own to the token.
  if (!setting("salt")) changeSetting("salt", randomID());
  const fields = { cache_salt: setting("salt"), enable_thinking: find("#thinking").checked };
  for (const name of samplingFields) {
    if (setting(name) !== "") fields[name] = Number(setting(name));
  }
  return fields;
}

// Shows the server's values in the fields that are empty.
export function showDefaults(defaults) {
  for (const name of samplingFields) {
    form.elements[name].placeholder = name in defaults ? Number(defaults[name].toPrecision(4)) : "";
  }
}

export function openSettings(system) {
  for (const name of [...samplingFields, "theme"]) form.elements[name].value = setting(name);
  form.elements.system.value = system;
  find("#settings").showModal();
}

export function startSettings(onSystemChange) {
  const applyTheme = () => (document.documentElement.dataset.theme = setting("theme"));
  applyTheme();
  form.oninput = ({ target }) => {
    if (!target.checkValidity()) return;
    changeSetting(target.name, target.value);
    applyTheme();
    if (target.name === "system") onSystemChange(target.value);
  };
  const thinking = find("#thinking");
  thinking.checked = setting("thinking") !== "off";
  thinking.onchange = () => changeSetting("thinking", thinking.checked ? "on" : "off");
}
