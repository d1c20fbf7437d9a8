// Conversations in IndexedDB. One is {id, updated, turns}; a turn is {question: {text, attachments}, reply: {content,
// reasoning, figures, model}}. Each also has a summary without its pictures, which is all that a search reads.
import { questionText } from "./attachments.js";

const STORES = ["conversations", "summaries"];

function resultOf(request) {
  return new Promise((resolve, reject) =>
    Object.assign(request, { onsuccess: () => resolve(request.result), onerror: () => reject(request.error) }));
}

let opened;
function open() {
  const request = indexedDB.open("quern", 1);
  request.onupgradeneeded = () => STORES.forEach((name) => request.result.createObjectStore(name, { keyPath: "id" }));
  return resultOf(request);
}

// Calls `work` with both stores, in one transaction.
async function transact(mode, work) {
  const transaction = (await (opened ??= open())).transaction(STORES, mode);
  const ended = new Promise((resolve, reject) =>
    Object.assign(transaction, { oncomplete: resolve, onabort: () => reject(transaction.error) }));
  const [result] = await Promise.all([work(...STORES.map((name) => transaction.objectStore(name))), ended]);
  return result;
}

const newId = () => crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);
export const newConversation = (turns = []) => ({ id: newId(), updated: undefined, turns });

export function titleOf({ turns: [{ question }] }) {
  return [...(question.text.trim() || question.attachments[0].name).split("\n", 1)[0].slice(0, 200)].slice(0, 80).join("");
}

// If another tab has changed or deleted it meanwhile, it gets a new id, so that neither tab's turns are lost.
export function save(conversation) {
  return transact("readwrite", async (conversations, summaries) => {
    const stored = await resultOf(summaries.get(conversation.id));
    if (stored?.updated !== conversation.updated) conversation.id = newId();
    const { id, turns } = conversation;
    const updated = (conversation.updated = turns.length ? Date.now() : undefined);
    if (!turns.length) return [conversations, summaries].forEach((store) => store.delete(id));
    const text = turns.map(({ question, reply }) => `${questionText(question)}\n${reply.content}`).join("\n");
    conversations.put(conversation);
    summaries.put({ id, updated, title: titleOf(conversation), text: text.toLowerCase() });
  });
}

export const load = (id) => transact("readonly", (conversations) => resultOf(conversations.get(id)));
export const loadAll = () => transact("readonly", (conversations) => resultOf(conversations.getAll()));
export const remove = (id) => transact("readwrite", (...stores) => stores.forEach((store) => store.delete(id)));

// The summaries that hold every word of the query, newest first.
export async function search(query) {
  const words = query.toLowerCase().split(/\s+/);
  const all = await transact("readonly", (_, summaries) => resultOf(summaries.getAll()));
  return all.filter(({ text }) => words.every((word) => text.includes(word))).sort((a, b) => b.updated - a.updated);
}
