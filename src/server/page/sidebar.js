// The list of conversations, with search, export and delete.
import { questionText } from "./attachments.js";
import { button, download, element, find } from "./dom.js";
import * as store from "./store.js";

export function showSidebar(shown) {
  find("sidebar").classList.toggle("open", shown);
  find("show-sidebar").ariaExpanded = shown;
}

// `remove` gets the id of one that the user wants deleted.
export async function listConversations(currentId, remove) {
  const items = (await store.search(find("search").value)).map(({ id, title, updated }) => {
    const link = element("a", [title], { href: `#${id}`, title: new Date(updated).toLocaleString() });
    if (id === currentId) link.ariaCurrent = "page";
    link.onclick = () => showSidebar(false);
    const ask = () => confirm(`Delete "${title}"?`) && remove(id);
    return element("li", [link, button("×", ask, { ariaLabel: `Delete ${title}` })]);
  });
  find("conversations").replaceChildren(...items);
}

export function exportMarkdown(conversation) {
  const parts = conversation.turns.flatMap(({ question, reply }) => {
    const pictures = question.attachments.filter((each) => each.picture).map(({ picture }) => `![](${picture})`);
    return ["## You", ...pictures, questionText(question), `## ${reply.model}`, reply.content];
  });
  const name = store.titleOf(conversation).replace(/[^\p{L}\p{N}]+/gu, " ").trim() || "conversation";
  download(`${name}.md`, "text/markdown", `${parts.join("\n\n")}\n`);
}

export async function exportAll() {
  download("quern-conversations.json", "application/json", JSON.stringify(await store.loadAll(), null, 2));
}
