#include "text/jinja/lexer.h"

#include <algorithm>

#include "base/error.h"
#include "base/strings.h"
#include "text/jinja/literals.h"
#include "text/jinja/strings.h"

namespace quern::jinja {
namespace {

using enum Token::Kind;

constexpr size_t kNone = std::string_view::npos;

// jinja2 reads every kind of line end as LF, and drops a final one.
std::string with_plain_line_ends(std::string_view source) {
  std::string plain;
  for (size_t at = 0; at < source.size(); ++at) {
    if (!source.substr(at).starts_with("\r\n")) plain += source[at] == '\r' ? '\n' : source[at];
  }
  if (plain.ends_with('\n')) plain.pop_back();
  return plain;
}

void skip_space(std::string_view& rest) {
  while (!rest.empty() && is_space(character_at(rest, 0).code)) rest.remove_prefix(character_at(rest, 0).size);
}

std::string_view without_final_space(std::string_view text) {
  while (!text.empty() && is_space(character_before(text, text.size()).code)) {
    text.remove_suffix(character_before(text, text.size()).size);
  }
  return text;
}

// The + or - that may follow an opening delimiter, or 0.
char take_control(std::string_view& rest) { return take_prefix(rest, "-") ? '-' : take_prefix(rest, "+") ? '+' : '\0'; }

// Takes a closing delimiter and the white space that goes with it.
bool take_closing(std::string_view& rest, std::string_view closing, bool trims_line_end) {
  std::string_view after = rest;
  const char control = take_control(after);
  if (!take_prefix(after, closing) || (control == '+' && closing == "}}")) return false;
  if (control == '-') skip_space(after);
  if (control == 0 && trims_line_end) take_prefix(after, "\n");
  rest = after;
  return true;
}

// Takes the rest of a tag that holds only `name`.
bool take_bare_tag(std::string_view& rest, std::string_view name, bool trims_line_end) {
  std::string_view after = rest;
  skip_space(after);
  if (!take_prefix(after, name)) return false;
  skip_space(after);
  if (!take_closing(after, "%}", trims_line_end)) return false;
  rest = after;
  return true;
}

size_t name_length(std::string_view text) {
  size_t size = 0;
  while (size < text.size() && (text[size] == '_' || is_letter_or_number(character_at(text, size).code))) {
    size += character_at(text, size).size;
  }
  return size;
}

size_t sign_length(std::string_view text) {
  for (const std::string_view pair : {"//", "**", "==", "!=", "<=", ">="}) {
    if (text.starts_with(pair)) return 2;
  }
  if (std::string_view("+-*/%~()[]{}<>=.:|,").find(text[0]) != kNone) return 1;
  fail("unexpected character '{}'", text.substr(0, character_at(text, 0).size));
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(source), rest_(source), counted_(source.begin()) {}

  std::vector<Token> run() {
    try {
      while (!rest_.empty()) read_text_and_markup();
    } catch (const Error& error) {
      fail_at(line_, error.what());
    }
    add(kEnd, {});
    return std::move(tokens_);
  }

 private:
  void count_lines() {
    line_ += static_cast<int>(std::count(counted_, rest_.begin(), '\n'));
    counted_ = rest_.begin();
  }

  void add(Token::Kind kind, std::string_view spelling, Value value = {}) {
    tokens_.push_back({kind, line_, std::string(spelling), std::move(value)});
  }

  // `control` and `before_tag` describe the delimiter that follows the text.
  void add_text(std::string_view text, char control, bool before_tag) {
    const bool starts_line = text.data() == source_.data() || text.data()[-1] == '\n';
    const size_t last_line = text.rfind('\n') + 1;
    if (control == '-') {
      text = without_final_space(text);
    } else if (control == 0 && before_tag && (last_line > 0 || starts_line) &&
               without_final_space(text.substr(last_line)).empty()) {
      text = text.substr(0, last_line);
    }
    if (!text.empty()) add(kText, {}, Value::of_string(text));
  }

  void read_text_and_markup() {
    count_lines();
    size_t at = rest_.find('{');
    while (at != kNone && rest_.substr(at + 1, 1).find_first_of("{%#") == kNone) at = rest_.find('{', at + 1);
    if (at == kNone) return add_text(std::exchange(rest_, {}), 0, false);

    const std::string_view text = rest_.substr(0, at);
    const char opening = rest_[at + 1];
    rest_.remove_prefix(at + 2);
    add_text(text, take_control(rest_), opening != '{');
    count_lines();
    if (opening == '#') return skip_comment();
    if (opening == '%' && take_bare_tag(rest_, "raw", false)) return read_raw();
    read_code(opening == '%');
  }

  void skip_comment() {
    while (!take_closing(rest_, "#}", true)) {
      if (rest_.empty()) fail("a comment is never closed");
      rest_.remove_prefix(1);
    }
  }

  void read_raw() {
    for (size_t at = rest_.find("{%"); at != kNone; at = rest_.find("{%", at + 1)) {
      std::string_view after = rest_.substr(at + 2);
      const char control = take_control(after);
      if (take_bare_tag(after, "endraw", true))
        return add_text(std::exchange(rest_, after).substr(0, at), control, true);
    }
    fail("'raw' lacks its 'endraw'");
  }

  void read_code(bool is_tag) {
    const std::string_view closing = is_tag ? "%}" : "}}";
    add(is_tag ? kOpenTag : kOpenPrint, is_tag ? "{%" : "{{");
    std::string brackets;  // those still to be closed; within them, }} closes two dictionaries
    for (skip_space(rest_); !rest_.empty(); skip_space(rest_)) {
      count_lines();
      if (brackets.empty() && take_closing(rest_, closing, is_tag))
        return add(is_tag ? kCloseTag : kClosePrint, closing);
      read_token();
      if (tokens_.back().kind == kSign) balance(tokens_.back().spelling[0], brackets);
    }
    fail("the template ends before '{}'", closing);
  }

  void read_token() {
    const std::string_view start = rest_;
    Token::Kind kind = kLiteral;
    Value value;
    if (rest_[0] >= '0' && rest_[0] <= '9') {
      value = rest_.data()[-1] == '.' ? take_integer(rest_) : take_number(rest_);  // rows.0.1 is two look-ups
    } else if (rest_[0] == '"' || rest_[0] == '\'') {
      value = take_string(rest_);
    } else {
      const size_t length = name_length(rest_);
      kind = length > 0 ? kName : kSign;
      rest_.remove_prefix(length > 0 ? length : sign_length(rest_));
    }
    add(kind, start.substr(0, start.size() - rest_.size()), std::move(value));
  }

  static void balance(char sign, std::string& brackets) {
    constexpr std::string_view kOpening = "([{";
    constexpr std::string_view kClosing = ")]}";
    if (kOpening.find(sign) != kNone) brackets += kClosing[kOpening.find(sign)];
    if (kClosing.find(sign) == kNone) return;
    if (brackets.empty()) fail("unexpected '{}'", sign);
    if (brackets.back() != sign) fail("expected '{}', but found '{}'", brackets.back(), sign);
    brackets.pop_back();
  }

  std::string_view source_;
  std::string_view rest_;
  std::string_view::iterator counted_;
  int line_ = 1;
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> lex(std::string_view source) {
  const std::string plain = with_plain_line_ends(source);
  return Lexer(plain).run();
}

void fail_at(int line, std::string_view message) { fail("line {}: {}", line, message); }

}  // namespace quern::jinja
