// The choice of model, and what is known about the chosen one.
import { describeModel, listModels } from "./api.js";
import { element, find } from "./dom.js";
import { pause } from "./pacing.js";
import { changeSetting, setting, showDefaults } from "./settings.js";
import { showStatus } from "./status.js";

const choice = find("#model");
const contexts = new Map(); // in tokens, by name

export const chosenModel = () => choice.value;
export const contextSize = () => contexts.get(choice.value) ?? 0;

// Asking about a model loads it, so this waits until the model has been used, or is the only one.
export async function learnAboutModel() {
  const name = choice.value;
  const settings = (await describeModel(name).catch(() => null))?.default_generation_settings;
  if (!settings) return;
  contexts.set(name, settings.n_ctx);
  if (name === choice.value) showDefaults(settings.params);
}

async function listWhenLoaded() {
  for (;;) {
    try {
      return await listModels();
    } catch (error) {
      if (error.code !== "model_loading") throw error;
      showStatus("The server is loading its model", null);
      await pause(1000);
      showStatus("");
    }
  }
}

export async function loadModels() {
  if (choice.options.length > 0) return;
  const models = (await listWhenLoaded()).filter((model) => model.writes_text);
  if (models.length === 0) throw new Error("This server has no model that can chat.");
  choice.replaceChildren(...models.map(({ id }) => element("option", { selected: id === setting("model") }, id)));
  for (const { id, max_model_len: context } of models) contexts.set(id, context);
  choice.onchange = () => {
    changeSetting("model", choice.value);
    showDefaults({});
  };
  if (models.length === 1) await learnAboutModel();
}
