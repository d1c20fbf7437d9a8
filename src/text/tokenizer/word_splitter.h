#pragma once

#include <memory>
#include <string_view>

namespace quern::tokenizer {

// A pre-tokenizer's pattern, compiled.
class WordSplitter {
 public:
  // In `pattern`, \h is any white space but a line feed. It and \s may stand only inside brackets.
  explicit WordSplitter(std::string_view pattern);
  ~WordSplitter();

  // The working memory of one thread.
  class Scanner {
   public:
    explicit Scanner(const WordSplitter& splitter);
    ~Scanner();

    // The length of the word that `text` begins with. The text must be valid UTF-8 and not empty.
    size_t word_length(std::string_view text);

   private:
    struct State;
    const WordSplitter& splitter_;
    std::unique_ptr<State> state_;
  };

 private:
  struct Compiled;
  std::unique_ptr<Compiled> compiled_;
};

}  // namespace quern::tokenizer
