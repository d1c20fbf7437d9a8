// The settings and the model picker, which the browser remembers.
import { chatModels } from "./api.js";
import { element, find } from "./dom.js";

// The key is forgotten with the tab, since another program may serve this port next.
const storageOf = (id) => (id === "key" ? sessionStorage : localStorage);
const remembered = (id) => storageOf(id).getItem(`quern-${id}`) ?? "";

export const apiKey = () => find("key").value;

export function showSettings(shown) {
  find("settings").hidden = !shown;
  find("show-settings").ariaExpanded = shown;
}

export function requestFields(messages) {
  const [model, system, temperature, thinking] = ["model", "system", "temperature", "thinking"].map((id) => find(id).value);
  return {
    model,
    messages: system ? [{ role: "system", content: system }, ...messages] : messages,
    ...(temperature && { temperature: Number(temperature) }),
    ...(thinking && { chat_template_kwargs: { enable_thinking: thinking === "on" } }),
  };
}

// Nothing changes if the server has no such model.
export function chooseModel(name) {
  for (const option of find("model").options) option.selected ||= option.value === name;
}

export async function listModels() {
  const names = await chatModels(apiKey());
  const picker = find("model");
  const chosen = picker.value || remembered("model");
  // A phone has no room for the owner, so it is shown only where it tells two models apart.
  const short = names.map((name) => name.split("/").pop());
  const label = (at) => (short.indexOf(short[at]) === short.lastIndexOf(short[at]) ? short[at] : names[at]);
  picker.replaceChildren(...names.map((name, at) => element("option", [label(at)], { value: name })));
  chooseModel(chosen);
  if (!names.length) throw new Error("This server has no chat model yet. 'quern pull OWNER/REPO' downloads one.");
}

const applyTheme = () => (document.documentElement.style.colorScheme = find("theme").value);

for (const id of ["model", "system", "temperature", "thinking", "theme", "key"]) {
  find(id).value = remembered(id);
  for (const kind of ["input", "change"]) find(id).addEventListener(kind, () => storageOf(id).setItem(`quern-${id}`, find(id).value));
}
find("theme").addEventListener("change", applyTheme);
find("show-settings").addEventListener("click", () => showSettings(find("settings").hidden));
applyTheme();
