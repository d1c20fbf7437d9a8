#include "text/grammar/pattern.h"

#include <algorithm>
#include <charconv>
#include <functional>
#include <iterator>
#include <map>
#include <utility>

#include "base/error.h"
#include "base/strings.h"
#include "text/utf8.h"

namespace quern::grammar {
namespace {

constexpr int kMaxNesting = 100;
constexpr int kMaxSteps = 100'000;
constexpr int kMaxVisits = 5'000'000;
constexpr int kNoLimit = -1;

struct Term {
  enum class Kind : uint8_t { kChars, kStart, kEnd, kSequence, kChoice, kRepeat, kAhead, kNotAhead };
  Kind kind;
  CharSet chars;
  std::vector<Term> parts;
  int min = 0;
  int max = kNoLimit;

  bool looks_ahead() const { return kind == Kind::kAhead || kind == Kind::kNotAhead; }
};

class PatternReader {
 public:
  explicit PatternReader(std::string_view pattern) : rest_(pattern) {}

  Term read() {
    Term term = read_choice(0);
    if (!rest_.empty()) fail("a ')' has no '('");
    return term;
  }

 private:
  bool take(std::string_view text) { return take_prefix(rest_, text); }

  Term read_choice(int depth) {
    if (depth > kMaxNesting) fail("groups are nested deeper than the limit of {}", kMaxNesting);
    Term choice = {Term::Kind::kChoice};
    do {
      Term sequence = {Term::Kind::kSequence};
      while (!rest_.empty() && rest_[0] != '|' && rest_[0] != ')') sequence.parts.push_back(read_repeat(depth));
      choice.parts.push_back(std::move(sequence));
    } while (take("|"));
    return choice;
  }

  Term read_repeat(int depth) {
    Term repeat = {Term::Kind::kRepeat};
    Term atom = read_atom(depth);
    if (take("+")) {
      repeat.min = 1;
    } else if (take("?")) {
      repeat.max = 1;
    } else if (!take("*") && !take_counts(repeat)) {
      return atom;
    }
    take("?");  // laziness changes where a match ends, not whether there is one
    repeat.parts.push_back(std::move(atom));
    return repeat;
  }

  std::optional<int> take_number() {
    int value = 0;
    if (rest_.empty() || rest_[0] < '0' || rest_[0] > '9') return std::nullopt;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error != std::errc()) fail("a count is too large");
    rest_.remove_prefix(end - rest_.data());
    return value;
  }

  // A brace that begins no count is an ordinary character.
  bool take_counts(Term& repeat) {
    const std::string_view before = rest_;
    if (!take("{")) return false;
    const std::optional<int> min = take_number();
    const std::optional<int> max = take(",") ? take_number() : min;
    if ((!min && !max) || !take("}")) {
      rest_ = before;
      return false;
    }
    repeat.min = min.value_or(0);
    repeat.max = max.value_or(kNoLimit);
    if (max && *max < repeat.min) fail("a count runs backwards");
    return true;
  }

  Term read_atom(int depth) {
    if (++atoms_ > kMaxSteps) throw TooLarge(kMaxSteps, "parts");
    if (take("^")) return {Term::Kind::kStart};
    if (take("$")) return {Term::Kind::kEnd};
    if (take(".")) return {Term::Kind::kChars, ~(CharSet::of("\n\r") | CharSet(0x2028, 0x2029))};
    if (take("[")) return {Term::Kind::kChars, read_class()};
    if (take("*") || take("+") || take("?")) fail("a quantifier follows nothing");
    if (!take("(")) return {Term::Kind::kChars, read_chars()};

    if (take("?<=") || take("?<!")) fail("look-behind is not supported");
    Term group = {Term::Kind::kSequence};
    if (take("?=")) {
      group.kind = Term::Kind::kAhead;
    } else if (take("?!")) {
      group.kind = Term::Kind::kNotAhead;
    } else if (take("?<") || take("?P<")) {
      rest_.remove_prefix(std::min(rest_.find('>'), rest_.size()));
      take(">");
    } else if (!take("?:") && take("?")) {
      fail("flags are not supported");
    }
    group.parts.push_back(read_choice(depth + 1));
    if (!take(")")) fail("a '(' has no ')'");
    return group;
  }

  CharSet read_class() {
    const auto is_one = [](const CharSet& set) {
      return set.ranges().size() == 1 && set.ranges()[0].low == set.ranges()[0].high;
    };
    const bool negated = take("^");
    std::vector<CharSet::Range> ranges;
    while (!take("]")) {
      if (rest_.empty()) fail("a '[' has no ']'");
      CharSet item = read_chars();
      if (!rest_.starts_with("-]") && take("-")) {
        const CharSet last = read_chars();
        if (!is_one(item) || !is_one(last)) {
          item = item | CharSet::one('-') | last;
        } else if (item = CharSet(item.ranges()[0].low, last.ranges()[0].low); item.empty()) {
          fail("a range of characters runs backwards");
        }
      }
      ranges.insert(ranges.end(), item.ranges().begin(), item.ranges().end());
    }
    const CharSet set(std::move(ranges));
    return negated ? ~set : set;
  }

  char32_t read_code() {
    if (rest_.empty()) fail("it ends too early");
    const Utf8Char next = first_char(rest_);
    if (!next.valid()) fail("it is not valid UTF-8");
    rest_.remove_prefix(next.length);
    return next.code;
  }

  char32_t read_hex(size_t digits) {
    const std::optional<uint32_t> code = take_hex(rest_, digits);
    if (!code) fail("an escape needs {} hexadecimal digits", digits);
    return *code;
  }

  char32_t read_unicode_escape() {
    const char32_t code = read_hex(4);
    if (code < 0xD800 || code > 0xDFFF) return code;
    const char32_t second = code < 0xDC00 && take("\\u") ? read_hex(4) : 0;
    if (second < 0xDC00 || second > 0xDFFF) fail("half of a surrogate pair is not a character");
    return 0x10000 + ((code - 0xD800) << 10) + (second - 0xDC00);
  }

  CharSet read_chars() {
    if (!take("\\")) return CharSet::one(read_code());
    static const CharSet digit('0', '9');
    static const CharSet word({{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}});
    static const CharSet space = [] {
      CharSet set = CharSet('\t', '\r') | CharSet(0x2000, 0x200A) | CharSet(0x2028, 0x2029);
      for (const char32_t code : {0x20, 0xA0, 0x1680, 0x202F, 0x205F, 0x3000, 0xFEFF}) set = set | CharSet::one(code);
      return set;
    }();
    const char32_t code = read_code();
    switch (code) {
      case 'd': return digit;
      case 'D': return ~digit;
      case 'w': return word;
      case 'W': return ~word;
      case 's': return space;
      case 'S': return ~space;
      case 'f': return CharSet::one('\f');
      case 'n': return CharSet::one('\n');
      case 'r': return CharSet::one('\r');
      case 't': return CharSet::one('\t');
      case 'v': return CharSet::one('\v');
      case '0': return CharSet::one(0);
      case 'x': return CharSet::one(read_hex(2));
      case 'u': return CharSet::one(read_unicode_escape());
      default:
        if (code != '_' && word.contains(code)) fail("the escape \\{} is not supported", static_cast<char>(code));
        return CharSet::one(code);
    }
  }

  std::string_view rest_;
  int atoms_ = 0;
};

// Thompson's construction, and then the removal of the steps that take no character.
class Steps {
 public:
  explicit Steps(const Term& pattern) {
    const Term anything = {.kind = Term::Kind::kRepeat, .parts = {{Term::Kind::kChars, CharSet::all()}}};
    // The start has a step of its own, since only there does ^ match.
    const int first = add({.next = emit(anything, emit(pattern, emit(anything, add({}))))});
    std::map<int, int> state_of_step = {{first, result_.add_state()}};
    std::vector<int> step_of_state = {first};
    seen_.assign(2 * steps_.size(), -1);
    for (int state = 0; state < std::ssize(step_of_state); ++state) {
      for (const Step* step : reach(state, step_of_state[state])) {
        const auto [target, is_new] = state_of_step.try_emplace(step->next, std::ssize(step_of_state));
        if (is_new) {
          step_of_state.push_back(step->next);
          result_.add_state();
        }
        result_.add_edge(state, step->term->chars, target->second);
      }
    }
  }

  Automaton result() && {
    result_.work = 4 * emitted_ + visits_;
    return std::move(result_);
  }

 private:
  static constexpr int kAccept = 0;

  struct Step {
    const Term* term = nullptr;  // characters or an anchor; without one, the step just branches
    int next = -1;
    int other = -1;
  };

  int add(Step step) {
    steps_.push_back(step);
    return std::ssize(steps_) - 1;
  }

  int emit(const Term& term, int next) {
    if (++emitted_ > 2 * kMaxSteps) throw TooLarge(2 * kMaxSteps, "parts with its counts written out");
    if (term.looks_ahead()) fail("look-ahead is supported only straight after a ^ that starts the pattern");
    if (term.kind == Term::Kind::kRepeat) return emit_repeat(term, next);
    if (term.kind == Term::Kind::kSequence) {
      for (size_t i = term.parts.size(); i-- > 0;) next = emit(term.parts[i], next);
      return next;
    }
    if (term.kind != Term::Kind::kChoice) return add({.term = &term, .next = next});
    int first = -1;
    for (const Term& option : term.parts) first = add({.next = emit(option, next), .other = first});
    return first;
  }

  int emit_repeat(const Term& term, int next) {
    int first = next;
    if (term.max == kNoLimit) {
      first = add({.next = next});
      const int round = emit(term.parts[0], first);
      steps_[first].other = round;
    }
    for (int count = term.min; count < term.max; ++count)
      first = add({.next = next, .other = emit(term.parts[0], first)});
    for (int count = 0; count < term.min; ++count) first = emit(term.parts[0], first);
    return first;
  }

  // The steps that can take the next character. Marks the state if it accepts.
  std::vector<const Step*> reach(int state, int first) {
    std::vector<const Step*> found;
    for (std::vector<std::pair<int, bool>> open = {{first, false}}; !open.empty();) {
      const auto [id, ended] = open.back();
      open.pop_back();
      if (id < 0 || std::exchange(seen_[2 * id + (ended ? 1 : 0)], state) == state) continue;
      if (++visits_ > kMaxVisits) throw TooLarge(kMaxVisits, "steps to work out");
      const Step& step = steps_[id];
      if (id == kAccept) result_.states[state].accepts = true;
      if (step.term == nullptr) {
        open.emplace_back(step.next, ended);
        open.emplace_back(step.other, ended);
      } else if (step.term->kind == Term::Kind::kChars) {
        if (!ended && !step.term->chars.empty()) found.push_back(&step);
      } else if (step.term->kind == Term::Kind::kEnd || state == 0) {
        open.emplace_back(step.next, ended || step.term->kind == Term::Kind::kEnd);
      }
    }
    return found;
  }

  std::vector<Step> steps_;
  std::vector<int> seen_;  // for each step, before and after a $, the last state that reached it
  int emitted_ = 0;
  int visits_ = 0;
  Automaton result_;
};

// Removes the look-aheads that follow a leading ^, each of which is a condition on the whole text.
std::vector<Term> take_conditions(Term& pattern) {
  std::vector<Term>& parts = pattern.parts[0].parts;
  if (pattern.parts.size() > 1 || parts.empty() || parts[0].kind != Term::Kind::kStart) return {};
  const auto end = std::find_if_not(parts.begin() + 1, parts.end(), std::mem_fn(&Term::looks_ahead));
  std::vector<Term> conditions(std::make_move_iterator(parts.begin() + 1), std::make_move_iterator(end));
  parts.erase(parts.begin() + 1, end);
  return conditions;
}

}  // namespace

Automaton pattern_automaton(std::string_view pattern) {
  Term whole = PatternReader(pattern).read();
  std::vector<Term> conditions = take_conditions(whole);
  Automaton texts = Steps(whole).result();
  size_t work = texts.work;
  for (Term& condition : conditions) {
    const Term anchored = {.kind = Term::Kind::kSequence,
                           .parts = {{Term::Kind::kStart}, std::move(condition.parts[0])}};
    Automaton others = Steps(anchored).result();
    work += others.work;
    if (condition.kind == Term::Kind::kNotAhead) {
      others = complement(others);
      work += others.work;
    }
    texts = intersect(texts, others);
    work += texts.work;
    if (work > kMaxVisits) throw TooLarge(kMaxVisits, "steps to work out");
  }
  texts.work = work;
  return texts;
}

}  // namespace quern::grammar
