import MarkdownIt from "./markdown-it.js";

// A model's text can neither bring markup of its own nor make the page fetch anything: an image stays a link.
const markdown = new MarkdownIt({ html: false, breaks: true }).disable("image");
markdown.validateLink = (url) => /^https?:\/\//i.test(url);
markdown.renderer.rules.link_open = (tokens, at, options, _, renderer) => {
  const link = tokens[at];
  const href = link.attrGet("href");
  link.attrs = Object.entries({ href, title: href, target: "_blank", rel: "noopener noreferrer" });
  return renderer.renderToken(tokens, at, options);
};
// The page's policy forbids the inline styles with which a table's columns are aligned.
markdown.renderer.rules.th_open = () => "<th>";
markdown.renderer.rules.td_open = () => "<td>";

function element(tag, children = [], properties = {}) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

const find = (id) => document.getElementById(id);
const SETTINGS = ["system", "temperature", "thinking", "key"];

let messages = [];
let running = null; // the AbortController of the reply in progress

// One reply on the page. It is drawn at most once a frame, however fast the tokens come.
class Reply {
  constructor() {
    this.content = "";
    this.reasoning = "";
    this.pieces = 0;
    this.thought = element("div");
    this.fold = element("details", [element("summary", ["Reasoning"]), this.thought], { className: "reasoning" });
    this.answer = element("div", [], { className: "answer" });
    this.figures = element("div", [], { className: "figures" });
    this.node = element("article", [this.fold, this.answer, this.figures], { className: "assistant" });
    this.draw();
  }

  take(chunk) {
    const { delta = {}, finish_reason: reason } = chunk.choices[0] ?? {};
    this.content += delta.content ?? "";
    this.reasoning += delta.reasoning_content ?? "";
    if (delta.content || delta.reasoning_content) {
      this.started ??= performance.now();
      this.pieces++;
    }
    if (reason === "length") this.remark = "cut off at the limit";
    this.timings = chunk.timings ?? this.timings;
    this.frame ??= requestAnimationFrame(() => this.draw());
  }

  describe() {
    const { timings, pieces } = this;
    const facts = [];
    if (timings) {
      facts.push(`${timings.predicted_n} tokens`, `${timings.predicted_per_second.toFixed(1)} tokens/s`);
      facts.push(`${timings.cache_n} of ${timings.cache_n + timings.prompt_n} prompt tokens cached`);
    } else if (pieces > 1) {
      facts.push(`${(((pieces - 1) * 1000) / Math.max(performance.now() - this.started, 1)).toFixed(1)} tokens/s`);
    }
    if (this.remark) facts.push(this.remark);
    return facts.join(" · ") || "Reading the prompt…";
  }

  draw() {
    cancelAnimationFrame(this.frame);
    this.frame = null;
    const scroller = find("scroller");
    const following = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 60;
    this.fold.hidden = !this.reasoning;
    this.thought.textContent = this.reasoning;
    this.answer.innerHTML = markdown.render(this.content);
    this.figures.textContent = this.describe();
    if (following) scroller.scrollTop = scroller.scrollHeight;
  }
}

async function request(path, options = {}) {
  const key = find("key").value;
  const headers = { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) };
  const response = await fetch(path, { ...options, headers });
  if (response.ok) return response;
  if (response.status === 401) {
    showSettings(true);
    throw new Error("This server needs an API key. Enter it in the settings.");
  }
  const body = await response.json().catch(() => null);
  throw new Error(body?.error?.message ?? `The server answered with status ${response.status}.`);
}

async function* chunksOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unread = "";
  for (let next = await reader.read(); !next.done; next = await reader.read()) {
    const events = (unread + next.value).split("\n\n");
    unread = events.pop();
    for (const event of events.filter((text) => text.startsWith("data: "))) {
      if (event === "data: [DONE]") return;
      const chunk = JSON.parse(event.slice("data: ".length));
      if (chunk.error) throw new Error(chunk.error.message);
      yield chunk;
    }
  }
  throw new Error("The connection ended before the reply did.");
}

function bodyFor(conversation) {
  const [system, temperature, thinking] = SETTINGS.map((id) => find(id).value);
  return JSON.stringify({
    stream: true,
    messages: system ? [{ role: "system", content: system }, ...conversation] : conversation,
    ...(temperature && { temperature: Number(temperature) }),
    ...(thinking && { chat_template_kwargs: { enable_thinking: thinking === "on" } }),
  });
}

function setRunning(controller) {
  running = controller;
  find("send").hidden = Boolean(controller);
  find("stop").hidden = !controller;
}

async function send(text) {
  const conversation = messages; // "New chat" may replace `messages` meanwhile
  const question = { role: "user", content: text };
  const reply = new Reply();
  find("turns").append(element("article", [text], { className: "user" }), reply.node);
  reply.node.scrollIntoView();
  setRunning(new AbortController());
  try {
    const options = { method: "POST", body: bodyFor([...conversation, question]), signal: running.signal };
    for await (const chunk of chunksOf(await request("v1/chat/completions", options))) reply.take(chunk);
  } catch (error) {
    reply.remark = running.signal.aborted ? "stopped" : "failed";
    if (!running.signal.aborted) reply.figures.before(element("p", [error.message], { className: "error" }));
  }
  reply.draw();
  setRunning(null);
  if (reply.content || reply.reasoning) {
    conversation.push(question, { role: "assistant", content: reply.content, reasoning_content: reply.reasoning });
  } else if (conversation === messages) {
    find("message").value ||= text;
  }
  find("message").focus();
}

function showSettings(shown) {
  find("settings").hidden = !shown;
  find("show-settings").setAttribute("aria-expanded", shown);
}

async function showModel() {
  const name = async () => (await (await request("v1/models")).json()).data[0].id;
  find("model").textContent = await name().catch((error) => error.message);
}

find("composer").addEventListener("submit", (event) => {
  event.preventDefault();
  const text = find("message").value;
  if (running || !text.trim()) return;
  find("message").value = "";
  send(text);
});
find("message").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  find("composer").requestSubmit();
});
find("stop").addEventListener("click", () => running?.abort());
find("clear").addEventListener("click", () => {
  running?.abort();
  messages = [];
  find("turns").replaceChildren();
  find("message").focus();
});
find("show-settings").addEventListener("click", () => showSettings(find("settings").hidden));
find("key").addEventListener("change", showModel);
for (const id of SETTINGS) {
  // The key is forgotten with the tab, since another program may serve this port next.
  const storage = id === "key" ? sessionStorage : localStorage;
  find(id).value = storage.getItem(`quern-${id}`) ?? "";
  find(id).addEventListener("input", () => storage.setItem(`quern-${id}`, find(id).value));
}
showModel();
