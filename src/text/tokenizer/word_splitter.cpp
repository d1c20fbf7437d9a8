#include "text/tokenizer/word_splitter.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>
#include <limits>
#include <new>
#include <string>

#include "base/error.h"

namespace quern::tokenizer {
namespace {

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

std::string message_of(int code) {
  std::array<PCRE2_UCHAR, 128> text{};
  pcre2_get_error_message(code, text.data(), text.size());
  return reinterpret_cast<const char*>(text.data());
}

void replace_all(std::string& text, std::string_view from, std::string_view to) {
  for (size_t at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
}

// Undoes two differences from the engines that the original tokenizers use: PCRE2 counts U+180E as white space, and
// since 10.40 its \p{Han} includes the punctuation that Chinese shares with other scripts.
std::string in_pcre2_dialect(std::string pattern) {
  replace_all(pattern, R"(\s)", R"(\n\h)");
  replace_all(pattern, R"(\h)",
              R"(\t\x{B}-\r \x{85}\x{A0}\x{1680}\x{2000}-\x{200A}\x{2028}\x{2029}\x{202F}\x{205F}\x{3000})");
  if constexpr (PCRE2_MAJOR * 100 + PCRE2_MINOR >= 1040) replace_all(pattern, R"(\p{Han})", R"(\p{sc:Han})");
  return pattern;
}

}  // namespace

struct WordSplitter::Compiled {
  Owned<pcre2_code> code{nullptr, pcre2_code_free};
  Owned<pcre2_match_context> context{pcre2_match_context_create(nullptr), pcre2_match_context_free};
  decltype(&pcre2_match) match = pcre2_match;
};

struct WordSplitter::Scanner::State {
  Owned<pcre2_match_data> data{pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
};

WordSplitter::WordSplitter(std::string_view pattern) : compiled_(std::make_unique<Compiled>()) {
  if (!compiled_->context) throw std::bad_alloc();
  const std::string source = in_pcre2_dialect(std::string(pattern));
  int error = 0;
  PCRE2_SIZE offset = 0;
  compiled_->code.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(),
                                      PCRE2_UTF | PCRE2_ANCHORED, &error, &offset, nullptr));
  if (!compiled_->code) fail("PCRE2 cannot compile the pre-tokenizer's pattern: {}", message_of(error));

  // Where the system forbids generated code, the interpreter gives the same words.
  if (pcre2_jit_compile(compiled_->code.get(), PCRE2_JIT_COMPLETE) == 0) compiled_->match = pcre2_jit_match;

  // The patterns take linear time, but stepping back over one very long word would reach the default limit.
  pcre2_set_match_limit(compiled_->context.get(), std::numeric_limits<uint32_t>::max());
}

WordSplitter::~WordSplitter() = default;

WordSplitter::Scanner::Scanner(const WordSplitter& splitter) : splitter_(splitter), state_(std::make_unique<State>()) {
  if (!state_->data) throw std::bad_alloc();
}

WordSplitter::Scanner::~Scanner() = default;

size_t WordSplitter::Scanner::word_length(std::string_view text) {
  const Compiled& compiled = *splitter_.compiled_;
  const int result = compiled.match(compiled.code.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), 0,
                                    PCRE2_NO_UTF_CHECK, state_->data.get(), compiled.context.get());
  if (result < 0) fail("cannot divide the text into words: {}", message_of(result));
  return pcre2_get_ovector_pointer(state_->data.get())[1];
}

}  // namespace quern::tokenizer
