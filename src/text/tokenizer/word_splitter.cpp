#include "text/tokenizer/word_splitter.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <limits>
#include <new>
#include <string>
#include <utility>

#include "base/error.h"
#include "base/strings.h"
#include "text/utf8.h"

namespace quern::tokenizer {
namespace {

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

std::string message_of(int code) {
  std::array<PCRE2_UCHAR, 128> text{};
  pcre2_get_error_message(code, text.data(), text.size());
  return reinterpret_cast<const char*>(text.data());
}

// Undoes two differences from the engines that the original tokenizers use: PCRE2 counts U+180E as white space, and
// since 10.40 its \p{Han} includes the punctuation that Chinese shares with other scripts.
std::string in_pcre2_dialect(std::string_view pattern) {
  constexpr std::string_view kSpaces =
      R"(\t-\r \x{85}\x{A0}\x{1680}\x{2000}-\x{200A}\x{2028}\x{2029}\x{202F}\x{205F}\x{3000})";
  std::string source;
  for (bool in_brackets = false; !pattern.empty();) {
    if (take_prefix(pattern, R"(\s)")) {
      source += in_brackets ? std::string(kSpaces) : fmt::format("[{}]", kSpaces);
    } else if (take_prefix(pattern, R"(\S)")) {
      source += fmt::format("[^{}]", kSpaces);
    } else if (take_prefix(pattern, R"(\p{Han})")) {
      source += PCRE2_MAJOR * 100 + PCRE2_MINOR >= 1040 ? R"(\p{sc:Han})" : R"(\p{Han})";
    } else {
      if (pattern[0] == '[' || pattern[0] == ']') in_brackets = pattern[0] == '[';
      const std::string_view next = pattern.substr(0, pattern[0] == '\\' ? 2 : 1);
      source += next;
      pattern.remove_prefix(next.size());
    }
  }
  return source;
}

}  // namespace

struct WordSplitter::Compiled {
  SplitStep::Cut cut;
  Owned<pcre2_code> code{nullptr, pcre2_code_free};
  decltype(&pcre2_match) match = pcre2_match;
};

struct WordSplitter::Scanner::State {
  Owned<pcre2_match_data> data{pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
  Owned<pcre2_match_context> context{pcre2_match_context_create(nullptr), pcre2_match_context_free};
};

WordSplitter::WordSplitter(std::span<const SplitStep> steps, bool anchored) {
  for (const SplitStep& step : steps) {
    Compiled& compiled = steps_.emplace_back(Compiled{step.cut});
    const std::string source = in_pcre2_dialect(step.pattern);
    int error = 0;
    PCRE2_SIZE offset = 0;
    compiled.code.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(),
                                      PCRE2_UTF | (anchored ? PCRE2_ANCHORED : 0), &error, &offset, nullptr));
    if (!compiled.code) fail("PCRE2 cannot compile the pre-tokenizer's pattern: {}", message_of(error));

    // Where the system forbids generated code, the interpreter gives the same words.
    if (pcre2_jit_compile(compiled.code.get(), PCRE2_JIT_COMPLETE) == 0) compiled.match = pcre2_jit_match;
  }
}

WordSplitter::~WordSplitter() = default;

WordSplitter::Scanner::Scanner(const WordSplitter& splitter) : splitter_(splitter), state_(std::make_unique<State>()) {
  if (!state_->data || !state_->context) throw std::bad_alloc();
  // The patterns take linear time, but stepping back over one very long word would reach the default limit.
  pcre2_set_match_limit(state_->context.get(), std::numeric_limits<uint32_t>::max());
}

WordSplitter::Scanner::~Scanner() = default;

std::string_view WordSplitter::Scanner::find(size_t step, std::string_view piece, size_t from) {
  const Compiled& compiled = splitter_.steps_[step];
  const int result = compiled.match(compiled.code.get(), reinterpret_cast<PCRE2_SPTR>(piece.data()), piece.size(), from,
                                    PCRE2_NO_UTF_CHECK, state_->data.get(), state_->context.get());
  if (result == PCRE2_ERROR_NOMATCH) return {};
  if (result < 0) fail("cannot divide the text into words: {}", message_of(result));
  const PCRE2_SIZE* ends = pcre2_get_ovector_pointer(state_->data.get());
  return piece.substr(ends[0], ends[1] - ends[0]);
}

size_t WordSplitter::Scanner::word_length(std::string_view text) {
  const size_t length = find(0, text, 0).size();
  if (length == 0) fail("cannot divide the text into words: the pattern does not match");
  return length;
}

void WordSplitter::Scanner::split(std::string_view text, const OnWord& on_word) {
  while (!text.empty()) {
    const size_t valid = valid_utf8_length(text);
    valid > 0 ? split_from(0, text.substr(0, valid), on_word) : on_word(text.substr(0, 1));
    text.remove_prefix(std::max<size_t>(valid, 1));
  }
}

void WordSplitter::Scanner::split_from(size_t step, std::string_view piece, const OnWord& on_word) {
  if (step == splitter_.steps_.size()) return on_word(piece);
  const SplitStep::Cut cut = splitter_.steps_[step].cut;
  size_t done = 0;
  const auto cut_at = [&](size_t at) {
    const size_t begin = std::exchange(done, at);
    if (at > begin) split_from(step + 1, piece.substr(begin, at - begin), on_word);
  };
  for (size_t end = 0; end < piece.size();) {
    const std::string_view match = find(step, piece, end);
    if (match.empty()) break;
    size_t at = match.data() - piece.data();
    end = at + match.size();
    if (cut != SplitStep::Cut::kThousands) {
      cut_at(at);
      if (cut == SplitStep::Cut::kAround) cut_at(end);
      continue;
    }
    for (int left = count_code_points(match); left > 0; --left, at += first_char(piece.substr(at)).length) {
      if (left % 3 == 0) cut_at(at);
    }
  }
  cut_at(piece.size());
}

}  // namespace quern::tokenizer
