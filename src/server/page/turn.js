// A question and its reply on the page.
import { showAttachment } from "./attachments.js";
import { button, copyButton, element, find, onEnter } from "./dom.js";
import { renderMarkdown } from "./markdown.js";

// The model may be running on this machine, so drawing a reply that is coming takes at most a tenth of the time.
const PAUSES_PER_DRAW = 9;
const MIN_PAUSE_MS = 40;

export class TurnView {
  // `askAgain` gets the question, edited or not.
  constructor(turn, askAgain) {
    Object.assign(this, { turn, askAgain, pause: MIN_PAUSE_MS });
    this.question = element("article", [], { className: "question" });
    this.thought = element("div");
    this.fold = element("details", [element("summary", ["Reasoning"]), this.thought], { className: "reasoning" });
    this.answer = element("div", [], { className: "answer" });
    this.figures = element("span", [], { className: "figures" });
    const regenerate = button("Regenerate", () => askAgain(turn.question), { className: "quiet changes regenerate" });
    const footer = element("div", [this.figures, copyButton(() => turn.reply.content), regenerate], { className: "row" });
    const reply = element("article", [this.fold, this.answer, footer], { className: "assistant" });
    this.node = element("section", [this.question, reply], { className: "turn" });
    this.showQuestion();
    this.draw();
  }

  showQuestion() {
    const { text, attachments } = this.turn.question;
    const edit = button("Edit", () => this.edit(), { className: "quiet changes edit" });
    this.question.replaceChildren(
      element("div", attachments.map((each) => showAttachment(each)), { className: "attachments" }),
      element("div", [text], { className: "user" }),
      element("div", [copyButton(() => text), edit], { className: "row" }),
    );
  }

  edit() {
    const { text, attachments } = this.turn.question;
    const field = element("textarea", [], { value: text, ariaLabel: "Question" });
    const submit = () => (field.value.trim() || attachments.length) && this.askAgain({ text: field.value, attachments });
    const cancel = () => {
      this.showQuestion();
      find("message").focus();
    };
    onEnter(field, submit);
    field.addEventListener("keydown", (event) => event.key === "Escape" && cancel());
    this.question.replaceChildren(field, element("div", [button("Cancel", cancel), button("Send", submit)], { className: "row" }));
    field.focus();
  }

  drawSoon() {
    this.timer ??= setTimeout(() => this.follow(), this.pause);
  }

  // Draws, and keeps the end in view unless the user has scrolled away from it.
  follow() {
    const started = performance.now();
    const scroller = find("scroller");
    const following = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 60;
    this.draw();
    if (following) scroller.scrollTop = scroller.scrollHeight;
    this.pause = Math.max(MIN_PAUSE_MS, PAUSES_PER_DRAW * (performance.now() - started));
  }

  draw() {
    clearTimeout(this.timer);
    this.timer = null;
    const { content, reasoning, figures } = this.turn.reply;
    this.fold.hidden = !reasoning;
    this.fold.firstChild.textContent = content ? "Reasoning" : `Reasoning… ${reasoning.slice(-200).trim().split("\n").pop().slice(-60)}`;
    this.thought.textContent = reasoning;
    this.answer.innerHTML = renderMarkdown(content);
    for (const code of this.answer.querySelectorAll("pre > code")) code.after(copyButton(() => code.textContent));
    this.figures.textContent = figures;
  }
}
