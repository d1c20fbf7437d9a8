#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace quern::tokenizer {

// Cuts each of the pieces that the step before has left.
struct SplitStep {
  enum class Cut : uint8_t {
    kAround,     // each match
    kBefore,     // each match
    kThousands,  // within each match, wherever a multiple of three of its characters remain
  };

  // For PCRE2, but \s and \S mean Unicode's white space, and \S may not stand inside brackets. It must not match the
  // empty text. So that a long word takes no more stack than a short one, it may repeat single characters, but no
  // group.
  std::string pattern;
  Cut cut = Cut::kAround;

  bool operator==(const SplitStep&) const = default;
};

// A pre-tokenizer's steps, compiled.
class WordSplitter {
 public:
  // `anchored` promises that the patterns match at every character, which spares PCRE2 a search.
  WordSplitter(std::span<const SplitStep> steps, bool anchored);
  ~WordSplitter();

  // The working memory of one thread.
  class Scanner {
   public:
    using OnWord = std::function<void(std::string_view)>;

    explicit Scanner(const WordSplitter& splitter);
    ~Scanner();

    // Gives the words in order. Each byte that is not valid UTF-8 is a word.
    void split(std::string_view text, const OnWord& on_word);

    // For one anchored step: the length of the word that `text` begins with. It must be valid UTF-8 and not empty.
    size_t word_length(std::string_view text);

   private:
    struct State;

    void split_from(size_t step, std::string_view piece, const OnWord& on_word);
    // The first match at or after `from`. Empty if there is none.
    std::string_view find(size_t step, std::string_view piece, size_t from);

    const WordSplitter& splitter_;
    std::unique_ptr<State> state_;
  };

 private:
  struct Compiled;
  std::vector<Compiled> steps_;
};

}  // namespace quern::tokenizer
