// GitHub's Markdown, with highlighted code and TeX. A model's text can neither bring markup of its own nor make the
// page fetch anything: an image stays a link.
import { MarkdownIt, hljs, katex } from "./libraries.js";

// Highlighting some text takes time that grows with the square of its length.
const MAX_HIGHLIGHTED = 20_000;
const MAX_FORMULA_LINES = 100;
// A dollar sign opens only before a non-space, and closes only after one and before no digit. So prices stay text.
const INLINE_FORMULA = /\$\$([^]{1,4000}?)\$\$|\\\[([^]{1,4000}?)\\\]|\\\(([^]{1,1000}?)\\\)|\$(?!\s)([^$\n]{1,1000})(?<!\s)\$(?!\d)/y;
const FORMULA_ENDS = new Map([["$$", "$$"], ["\\[", "\\]"]]);

function highlight(code, name) {
  return code.length <= MAX_HIGHLIGHTED && hljs.getLanguage(name) ? hljs.highlight(name, code, true).value : "";
}

function inlineFormula(state, silent) {
  INLINE_FORMULA.lastIndex = state.pos;
  const match = INLINE_FORMULA.exec(state.src);
  if (!match || INLINE_FORMULA.lastIndex > state.posMax) return false;
  const displayed = match[1] ?? match[2];
  if (!silent) Object.assign(state.push("formula", "", 0), { content: displayed ?? match[3] ?? match[4], meta: Boolean(displayed) });
  state.pos += match[0].length;
  return true;
}

// A formula between two lines of markers, whose own lines could pass for a list or a heading.
function blockFormula(state, first, end, silent) {
  const line = (at) => state.src.slice(state.bMarks[at] + state.tShift[at], state.eMarks[at]).trimEnd();
  const marker = FORMULA_ENDS.get(line(first));
  for (let last = first + 1; marker && last < Math.min(end, first + MAX_FORMULA_LINES); last++) {
    if (line(last) !== marker) continue;
    if (silent) return true;
    Object.assign(state.push("formula", "", 0), { content: state.getLines(first + 1, last, state.blkIndent), meta: true });
    state.line = last + 1;
    return true;
  }
  return false;
}

function taskLists({ tokens, Token }) {
  tokens.forEach((token, at) => {
    const text = tokens[at - 2]?.type === "list_item_open" && token.children?.[0];
    const mark = text?.type === "text" && /^\[([ xX])\] /.exec(text.content);
    if (!mark) return;
    text.content = text.content.slice(mark[0].length);
    token.children.unshift(Object.assign(new Token("task", "", 0), { meta: mark[1] !== " " }));
  });
}

const markdown = new MarkdownIt({ html: false, breaks: true, linkify: true, highlight }).disable("image");
markdown.linkify.set({ fuzzyLink: false }); // or setup.py would be a site
markdown.validateLink = (url) => /^https?:\/\//i.test(url);
markdown.inline.ruler.before("escape", "formula", inlineFormula);
markdown.block.ruler.before("fence", "formula", blockFormula, { alt: ["paragraph"] });
markdown.core.ruler.push("tasks", taskLists);

const { rules } = markdown.renderer;
rules.link_open = (tokens, at, options, _, renderer) => {
  const href = tokens[at].attrGet("href");
  tokens[at].attrs = Object.entries({ href, title: href, target: "_blank", rel: "noopener noreferrer" });
  return renderer.renderToken(tokens, at, options);
};
// The page's policy forbids the inline styles with which a table's columns are aligned.
rules.th_open = rules.td_open = (tokens, at) =>
  `<${tokens[at].tag} class="${tokens[at].attrGet("style")?.split(":")[1] ?? ""}">`;
rules.task = (tokens, at) => `<input type="checkbox" disabled${tokens[at].meta ? " checked" : ""}>`;
// The browser sets MathML itself, so no fonts are needed.
rules.formula = (tokens, at) => {
  const { content, meta: displayMode } = tokens[at];
  try {
    return katex.renderToString(content, { displayMode, output: "mathml", strict: false, maxSize: 20 });
  } catch {
    return `<code>${markdown.utils.escapeHtml(content)}</code>`;
  }
};

export const renderMarkdown = (text) => markdown.render(text);
