// The open conversation, and what the user does to it.
import { NeedsKey, chatChunks } from "./api.js";
import { questionContent, readAttachment, showAttachment } from "./attachments.js";
import { find, onEnter } from "./dom.js";
import { ReplyReader } from "./reply.js";
import { apiKey, chooseModel, listModels, requestFields, showSettings } from "./settings.js";
import { exportAll, exportMarkdown, listConversations, showSidebar } from "./sidebar.js";
import * as store from "./store.js";
import { TurnView } from "./turn.js";

const SAVE_INTERVAL_MS = 2000;

let current = store.newConversation();
let views = [];
let pending = []; // attachments of the next question
let running = null; // the reply in progress: its AbortController, and a promise of its end

function report(error) {
  find("notice").textContent = error?.message ?? "";
  if (error instanceof NeedsKey) showSettings(true);
}

const refreshList = () => listConversations(current.id, remove);
const addressOf = (conversation) => (conversation.turns.length ? `#${conversation.id}` : location.pathname);

async function save(conversation) {
  try {
    await store.save(conversation);
    if (conversation === current) history.replaceState(null, "", addressOf(current));
  } catch (error) {
    report(new Error(`The browser did not keep this conversation, so export it. ${error.message}`));
  }
}

function show(conversation) {
  current = conversation;
  views = current.turns.map((turn, at) => new TurnView(turn, (question) => askAgain(at, question)));
  find("turns").replaceChildren(...views.map((view) => view.node));
  find("scroller").scrollTop = find("scroller").scrollHeight;
  find("export").disabled = !views.length;
}

function setPending(attachments) {
  pending = attachments;
  const removing = (one) => () => setPending(pending.filter((each) => each !== one));
  find("pending").replaceChildren(...pending.map((each) => showAttachment(each, removing(each))));
}

function setRunning(reply) {
  running = reply;
  document.body.classList.toggle("busy", Boolean(reply));
  find("send").hidden = Boolean(reply);
  find("stop").hidden = !reply;
}

const hasText = (reply) => Boolean(reply.content || reply.reasoning);

function messagesOf(turns, question) {
  const earlier = turns.filter((turn) => hasText(turn.reply)).flatMap((turn) => [
    { role: "user", content: questionContent(turn.question) },
    { role: "assistant", content: turn.reply.content, reasoning_content: turn.reply.reasoning },
  ]);
  return [...earlier, { role: "user", content: questionContent(question) }];
}

// Replaces the turns after `kept`. If no reply comes they are put back, and a new question returns to the message box.
async function answer(conversation, kept, question, signal) {
  const before = conversation.turns;
  const reply = { content: "", reasoning: "", figures: "Waiting for the model…", model: "" };
  const reader = new ReplyReader(reply);
  conversation.turns = [...kept, { question, reply }];
  report(null);
  show(conversation);
  const view = views.at(-1);
  save(conversation).then(refreshList);
  const saving = setInterval(() => save(conversation), SAVE_INTERVAL_MS);
  try {
    if (!find("model").value) await listModels();
    reply.model = find("model").value;
    for await (const chunk of chatChunks(requestFields(messagesOf(kept, question)), apiKey(), signal)) {
      reader.take(chunk);
      view.drawSoon();
    }
  } catch (error) {
    reader.describe(signal.aborted ? "stopped" : "failed");
    if (!signal.aborted) report(error);
    if (!hasText(reply)) {
      conversation.turns = before;
      show(conversation);
      if (!before.some((turn) => turn.question === question)) {
        find("message").value = [question.text, find("message").value].filter(Boolean).join("\n\n");
        setPending([...question.attachments, ...pending]);
      }
    }
  }
  clearInterval(saving);
  view.follow();
  await save(conversation);
  setRunning(null);
  refreshList();
}

function ask(conversation, kept, question) {
  const controller = new AbortController();
  setRunning({ controller, ended: answer(conversation, kept, question, controller.signal) });
  find("message").focus();
}

// Changing an earlier question starts a copy, so that the turns after it are not lost.
function askAgain(at, question) {
  if (running) return;
  const kept = current.turns.slice(0, at);
  ask(at === current.turns.length - 1 ? current : store.newConversation(kept), kept, question);
}

async function stop() {
  running?.controller.abort();
  await running?.ended;
}

async function open(id) {
  await stop();
  show((id && (await store.load(id))) || store.newConversation());
  history.replaceState(null, "", addressOf(current));
  chooseModel(current.turns.at(-1)?.reply.model);
  showSidebar(false);
  find("message").focus();
  await refreshList();
}

async function remove(id) {
  if (id === current.id) await open("");
  await store.remove(id);
  await refreshList();
}

async function attach(files) {
  report(null);
  for (const file of files) await readAttachment(file).then((one) => setPending([...pending, one]), report);
}

function takeFiles(event, transfer) {
  if (!transfer.files.length) return;
  event.preventDefault();
  attach([...transfer.files]);
}

function onShortcut(event) {
  const key = (event.ctrlKey || event.metaKey) && event.key.toLowerCase();
  if (event.key === "Escape") {
    showSidebar(false);
    stop();
  } else if (key === "k") {
    event.preventDefault();
    showSidebar(true);
    find("search").focus();
  } else if (key === "o" && event.shiftKey) {
    event.preventDefault();
    open("");
  } else if (event.key === "ArrowUp" && event.target === find("message") && !event.target.value && !running) {
    event.preventDefault();
    views.at(-1)?.edit();
  }
}

find("composer").addEventListener("submit", (event) => {
  event.preventDefault();
  const question = { text: find("message").value, attachments: pending };
  if (running || (!question.text.trim() && !pending.length)) return;
  find("message").value = "";
  setPending([]);
  ask(current, current.turns, question);
});
onEnter(find("message"), () => find("composer").requestSubmit());
find("stop").addEventListener("click", stop);
find("clear").addEventListener("click", () => open(""));
find("search").addEventListener("input", refreshList);
find("export").addEventListener("click", () => exportMarkdown(current));
find("export-all").addEventListener("click", exportAll);
find("chat").addEventListener("click", (event) => showSidebar(event.target === find("show-sidebar")));
find("key").addEventListener("change", () => listModels().then(() => report(null)));
find("attach").addEventListener("click", () => find("files").click());
find("files").addEventListener("change", ({ target }) => attach([...target.files]).then(() => (target.value = "")));
// Text that is copied from a document often comes with a picture of itself.
addEventListener("paste", (event) => event.clipboardData.getData("text/plain") || takeFiles(event, event.clipboardData));
addEventListener("drop", (event) => takeFiles(event, event.dataTransfer));
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("keydown", onShortcut);
addEventListener("hashchange", () => open(location.hash.slice(1)));
// Another tab may have added a conversation, and a pull a model.
addEventListener("focus", () => Promise.allSettled([refreshList(), listModels()]));
addEventListener("unhandledrejection", (event) => report(event.reason));

listModels().then(() => chooseModel(current.turns.at(-1)?.reply.model));
open(location.hash.slice(1));
