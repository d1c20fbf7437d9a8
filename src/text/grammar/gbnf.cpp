// Reads GBNF, llama.cpp's notation for grammars.
#include <algorithm>
#include <charconv>
#include <map>
#include <optional>

#include "base/error.h"
#include "base/strings.h"
#include "text/grammar/builder.h"
#include "text/utf8.h"

namespace quern {
namespace grammar {
namespace {

constexpr int kMaxNesting = 200;

bool is_name_char(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '-' || c == '_';
}

class GbnfReader {
 public:
  explicit GbnfReader(std::string_view source) : rest_(source) {}

  Grammar read() {
    for (skip_space(true); !rest_.empty(); skip_space(true)) read_rule();
    for (const auto& [name, rule] : rules_) {
      if (!rule.body) fail("line {}: the rule '{}' is not defined", rule.line, name);
    }
    const auto root = rules_.find("root");
    if (root == rules_.end()) fail("there is no rule named 'root'");
    // Rules are declared on first use, before their lines are known, so each one calls a body that has the name.
    for (const auto& [name, rule] : rules_) builder_.define(rule.use, *rule.body);
    return std::move(builder_).finish(*root->second.body);
  }

 private:
  struct NamedRule {
    Expr use;
    int line;  // of the first mention
    std::optional<Expr> body;
  };

  [[noreturn]] void stop(std::string_view reason) const { fail("line {}: {}", line_, reason); }

  [[noreturn]] void expected(std::string_view what) const {
    if (rest_.empty()) stop(fmt::format("expected {}, but the grammar ends", what));
    if (at_line_end()) stop(fmt::format("expected {}, but the line ends", what));
    const Utf8Char next = first_char(rest_);
    stop(fmt::format("expected {}, not '{}'", what, next.valid() ? rest_.substr(0, next.length) : "\uFFFD"));
  }

  bool at_line_end() const { return rest_.empty() || rest_[0] == '\n' || rest_[0] == '\r'; }

  bool take(std::string_view text) { return take_prefix(rest_, text); }

  void require(std::string_view text) {
    if (!take(text)) expected(fmt::format("'{}'", text));
  }

  void skip_space(bool across_lines) {
    while (!rest_.empty()) {
      if (rest_[0] == '#') {
        while (!at_line_end()) rest_.remove_prefix(1);
      } else if (across_lines && take("\n")) {
        ++line_;
      } else if (!take(" ") && !take("\t") && !(across_lines && take("\r"))) {
        return;
      }
    }
  }

  std::string_view read_name() {
    const std::string_view name = rest_.substr(0, std::ranges::find_if_not(rest_, is_name_char) - rest_.begin());
    if (name.empty()) expected("the name of a rule");
    rest_.remove_prefix(name.size());
    return name;
  }

  NamedRule& rule_named(std::string_view name) {
    const auto found = rules_.find(name);
    return found != rules_.end() ? found->second : rules_[name] = {builder_.declare(), line_};
  }

  void read_rule() {
    const std::string_view name = read_name();
    const int line = line_;
    NamedRule& rule = rule_named(name);
    if (rule.body) stop(fmt::format("the rule '{}' is defined twice", name));
    skip_space(false);
    require("::=");
    skip_space(true);
    rule.body = builder_.rule(read_choice(0), fmt::format("the rule '{}' (line {})", name, line));
    if (!at_line_end()) expected("the end of the rule");
  }

  // A rule ends with its line, unless that is inside parentheses, or a bar ends it or begins the next.
  bool take_bar() {
    const std::string_view rest = rest_;
    const int line = line_;
    skip_space(true);
    if (take("|")) return true;
    rest_ = rest;
    line_ = line;
    return false;
  }

  Expr read_choice(int depth) {
    if (depth > kMaxNesting) stop(fmt::format("parentheses are nested deeper than the limit of {}", kMaxNesting));
    std::vector<Expr> options = {read_sequence(depth)};
    while (take_bar()) {
      skip_space(true);
      options.push_back(read_sequence(depth));
    }
    return builder_.choice(std::move(options));
  }

  Expr read_sequence(int depth) {
    std::vector<Expr> parts;
    while (std::optional<Expr> part = read_item(depth)) {
      skip_space(depth > 0);
      for (bool first = true; const std::optional<Bounds> times = read_times(); first = false) {
        // A rule keeps a long run of operators from nesting.
        part = builder_.repeat(first ? *part : builder_.rule(*part), *times);
        skip_space(depth > 0);
      }
      parts.push_back(*part);
    }
    return builder_.sequence(std::move(parts));
  }

  std::optional<Expr> read_item(int depth) {
    if (take("\"")) return read_text();
    if (take("[")) return read_class();
    if (take(".")) return builder_.chars(CharSet::all());
    if (take("<")) return read_token(false);
    if (take("!<")) return read_token(true);
    if (take("(")) {
      skip_space(true);
      const Expr group = read_choice(depth + 1);
      require(")");
      return group;
    }
    if (!rest_.empty() && is_name_char(rest_[0])) return rule_named(read_name()).use;
    return std::nullopt;
  }

  int read_number() {
    int value = 0;
    if (rest_.empty() || rest_[0] < '0' || rest_[0] > '9') expected("a number");
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error != std::errc() || value == kUnbounded) stop(fmt::format("a number must be below {}", kUnbounded));
    rest_.remove_prefix(end - rest_.data());
    skip_space(true);
    return value;
  }

  std::optional<Bounds> read_times() {
    if (take("*")) return Bounds{};
    if (take("+")) return Bounds{.min = 1};
    if (take("?")) return Bounds{.max = 1};
    if (!take("{")) return std::nullopt;
    skip_space(true);
    Bounds times;
    if (!rest_.starts_with(',')) times.min = times.max = read_number();
    if (take(",")) {
      skip_space(true);
      times.max = rest_.starts_with('}') ? kUnbounded : read_number();
    }
    require("}");
    if (times.min > times.max) stop(fmt::format("the repetition {{{},{}}} runs backwards", times.min, times.max));
    return times;
  }

  char32_t read_hex(size_t digits) {
    const std::optional<uint32_t> code = take_hex(rest_, digits);
    if (!code) stop(fmt::format("this escape needs {} hexadecimal digits", digits));
    if (*code > kLastChar) stop(fmt::format("U+{:X} is not a character", *code));
    return *code;
  }

  char32_t read_char(std::string_view closer) {
    if (rest_.empty()) expected(closer);
    if (take("\\")) {
      if (take("x")) return read_hex(2);
      if (take("u")) return read_hex(4);
      if (take("U")) return read_hex(8);
      if (take("n")) return '\n';
      if (take("r")) return '\r';
      if (take("t")) return '\t';
      if (rest_.empty() || std::string_view("\\\"[]-^").find(rest_[0]) == std::string_view::npos) {
        expected("a known escape");
      }
    }
    const Utf8Char next = first_char(rest_);
    if (!next.valid()) stop("the grammar is not valid UTF-8");
    if (next.code == '\n') ++line_;
    rest_.remove_prefix(next.length);
    return next.code;
  }

  Expr read_text() {
    const std::string closer = fmt::format("the end of the text that begins on line {}", line_);
    std::string text;
    while (!take("\"")) {
      const char32_t code = read_char(closer);
      if (code >= 0xD800 && code <= 0xDFFF) stop(fmt::format("U+{:X} is not a character", uint32_t{code}));
      append_utf8(text, code);
    }
    return builder_.text(text);
  }

  Expr read_class() {
    const std::string closer = fmt::format("the end of the class that begins on line {}", line_);
    const bool negated = take("^");
    std::vector<CharSet::Range> ranges;
    while (!take("]")) {
      const char32_t low = read_char(closer);
      const char32_t high = !rest_.starts_with("-]") && take("-") ? read_char(closer) : low;
      if (low > high) stop("a range of characters runs backwards");
      ranges.push_back({low, high});
    }
    const CharSet set(std::move(ranges));
    return builder_.chars(negated ? ~set : set);
  }

  // Either <[id]>, or a token's whole text with its angle brackets.
  Expr read_token(bool negated) {
    TokenTest test = {.negated = negated};
    if (take("[")) {
      test.id = read_number();
      require("]>");
    } else {
      test.text = "<";
      for (; !take(">"); rest_.remove_prefix(1)) {
        if (at_line_end()) expected("'>'");
        test.text += rest_[0];
      }
      test.text += '>';
    }
    return builder_.token(std::move(test));
  }

  std::string_view rest_;
  int line_ = 1;
  Builder builder_;
  std::map<std::string_view, NamedRule> rules_;
};

}  // namespace
}  // namespace grammar

Grammar Grammar::from_gbnf(std::string_view source) {
  try {
    return grammar::GbnfReader(source).read();
  } catch (const Error& error) {
    fail("cannot use the grammar: {}", error.what());
  }
}

}  // namespace quern
