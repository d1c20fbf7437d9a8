// Prompts that ask a model for the text between two others ("fill in the middle").
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "text/tokenizer/tokenizer.h"

namespace quern {

// Markers in any of these texts are ordinary characters.
struct InfillInput {
  struct File {
    std::string_view name;
    std::string_view text;
  };

  std::string_view prefix;
  std::string_view line;  // the end of the prefix, which is tokenized apart and never cut
  std::string_view suffix;
  std::vector<File> files;  // others of the same project
};

// In tokens.
struct InfillLimits {
  int window;  // the prefix keeps its last three quarters of this, and the suffix what the line leaves of the rest
  int files;
};

class InfillPrompts {
 public:
  // Nothing if the model lacks the tokens for it. `tokenizer` must outlive the result.
  static std::optional<InfillPrompts> of(const gguf::Metadata& metadata, const Tokenizer& tokenizer, bool suffix_first);

  // BOS? PRE prefix SUF suffix MID
  std::vector<Token> plain(std::string_view prefix, std::string_view suffix) const;
  // The same, cut to `limits`, after: REP myproject (SEP name text)... SEP filename
  std::vector<Token> in_project(const InfillInput& input, InfillLimits limits) const;

 private:
  using Tokens = std::vector<Token>;

  InfillPrompts() = default;
  Tokens encode(std::string_view text) const;
  Tokens other_files(const std::vector<InfillInput::File>& files) const;
  Tokens assemble(const Tokens& files, Tokens prefix, Tokens suffix) const;

  const Tokenizer* tokenizer_ = nullptr;
  bool suffix_first_ = false;
  std::optional<Token> prefix_;
  std::optional<Token> suffix_;
  std::optional<Token> middle_;
  std::optional<Token> repository_;
  std::optional<Token> separator_;
};

}  // namespace quern
