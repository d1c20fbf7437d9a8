// The Markdown that models write, as DOM nodes. No text is ever parsed as HTML, and an image is only a link.

const MOST_DEPTH = 12;
const FENCE = /^(\s*)(`{3,}|~{3,})[^`]*$/;
const HEADING = /^(#{1,6})\s+(.*)$/;
const RULE = /^ {0,3}([-*_])(?: *\1){2,} *$/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^( *)([-*+]|\d{1,9}[.)]) +/;
const TABLE_RULE = /^(?=.*\|)(?=.*-)[-|: ]+$/;
// Spans are bounded so that a long line of unclosed marks takes linear time.
const SPAN = new RegExp(
  [
    /\\(?<escaped>[\\`*_[\]#|~<>!])/,
    /(?<ticks>`{1,2})(?<code>[^`].{0,999}?)\k<ticks>/,
    /!?\[(?<label>[^\]\n]{1,999})\]\((?<url>https?:\/\/[^\s)]{1,2000})\)/,
    /\*\*(?<strong>\S.{0,999}?)\*\*(?!\*)/,
    /~~(?<del>\S.{0,999}?)~~/,
    /\*(?<em>[^\s*](?:[^*\n]{0,999}[^\s*])?)\*/,
    /(?<!\w)_(?<under>[^\s_][^_\n]{0,999})_(?!\w)/,
  ].map((part) => part.source).join("|"),
  "g",
);

export function element(tag, children = [], properties = {}) {
  const node = Object.assign(document.createElement(tag), properties);
  for (const child of children) node.append(child);
  return node;
}

function span({ escaped, code, label, url, strong, del, em, under }, depth) {
  if (escaped) return escaped;
  if (code) return element("code", [code]);
  if (url) return element("a", [label], { href: url, title: url, target: "_blank", rel: "noopener noreferrer" });
  return element(strong ? "strong" : del ? "del" : "em", spans(strong ?? del ?? em ?? under, depth + 1));
}

function spans(text, depth = 0) {
  const nodes = [];
  let at = 0;
  for (const match of depth < MOST_DEPTH ? text.matchAll(SPAN) : []) {
    nodes.push(text.slice(at, match.index), span(match.groups, depth));
    at = match.index + match[0].length;
  }
  return [...nodes, text.slice(at)];
}

class Blocks {
  constructor(lines, depth) {
    Object.assign(this, { lines, depth, at: 0 });
  }

  all() {
    if (this.depth > MOST_DEPTH) return [element("p", [this.lines.join("\n")])];
    const nodes = [];
    while (this.takeWhile((line) => !line.trim()) && this.at < this.lines.length) {
      nodes.push((this.readerHere() ?? this.paragraph).call(this));
    }
    return nodes;
  }

  takeWhile(holds) {
    const start = this.at;
    while (this.at < this.lines.length && holds(this.lines[this.at])) this.at++;
    return this.lines.slice(start, this.at);
  }

  // The method that reads the block which starts at this line, unless it is a paragraph.
  readerHere() {
    const line = this.lines[this.at];
    if (FENCE.test(line)) return this.code;
    if (HEADING.test(line)) return this.heading;
    if (RULE.test(line)) return this.rule;
    if (QUOTE.test(line)) return this.quote;
    if (ITEM.test(line)) return this.list;
    if (line.includes("|") && TABLE_RULE.test(this.lines[this.at + 1] ?? "")) return this.table;
  }

  paragraph() {
    return element("p", spans(this.takeWhile((line) => line.trim() && !this.readerHere()).join("\n")));
  }

  // A fence that is not closed yet runs to the end, so that code looks like code while it streams.
  code() {
    const [, indent, fence] = this.lines[this.at++].match(FENCE);
    const lines = this.takeWhile((line) => !line.trim().startsWith(fence));
    this.at++;
    const text = lines.map((line) => (line.startsWith(indent) ? line.slice(indent.length) : line)).join("\n");
    return element("pre", [element("code", [text])]);
  }

  heading() {
    const [, marks, text] = this.lines[this.at++].match(HEADING);
    return element(`h${Math.min(marks.length + 1, 6)}`, spans(text));
  }

  rule() {
    this.at++;
    return element("hr");
  }

  quote() {
    const lines = this.takeWhile((line) => QUOTE.test(line)).map((line) => line.replace(QUOTE, ""));
    return element("blockquote", new Blocks(lines, this.depth + 1).all());
  }

  list() {
    const isNumbered = (match) => /\d/.test(match[2]);
    const first = this.lines[this.at].match(ITEM);
    const list = isNumbered(first) ? element("ol", [], { start: parseInt(first[2]) }) : element("ul");
    for (let item = first; item && isNumbered(item) === isNumbered(first); item = this.lines[this.at]?.match(ITEM)) {
      const opening = this.lines[this.at++].slice(item[0].length);
      const rest = this.takeWhile((line) => !line.trim() || line.search(/\S/) > first[1].length);
      const lines = rest.map((line) => line.slice(Math.min(line.search(/\S|$/), item[0].length)));
      list.append(element("li", new Blocks([opening, ...lines], this.depth + 1).all()));
    }
    return list;
  }

  table() {
    const cells = (line) => line.trim().replace(/^\||\|$/g, "").split(/(?<!\\)\|/);
    const row = (tag, line) => element("tr", cells(line).map((cell) => element(tag, spans(cell.trim()))));
    const head = row("th", this.lines[this.at]);
    this.at += 2;
    return element("table", [head, ...this.takeWhile((line) => line.includes("|")).map((line) => row("td", line))]);
  }
}

export function markdown(text) {
  return element("div", new Blocks(text.split(/\r?\n/), 0).all());
}
