#include "text/infill_prompt.h"

#include <algorithm>
#include <initializer_list>
#include <string>

#include "base/error.h"

namespace quern {
namespace {

void append(std::vector<Token>& tokens, const std::vector<Token>& more) {
  tokens.insert(tokens.end(), more.begin(), more.end());
}

void keep_last(std::vector<Token>& tokens, int64_t count) {
  tokens.erase(tokens.begin(), tokens.end() - std::clamp<int64_t>(count, 0, std::ssize(tokens)));
}

}  // namespace

std::optional<InfillPrompts> InfillPrompts::of(const gguf::Metadata& metadata, const Tokenizer& tokenizer,
                                               bool suffix_first) {
  // The file's key comes before the usual spellings. Early files have a longer name for it.
  const auto find = [&](std::initializer_list<std::string_view> keys,
                        std::initializer_list<std::string_view> spellings) -> std::optional<Token> {
    for (const std::string_view key : keys) {
      const int64_t id = metadata.integer(fmt::format("tokenizer.ggml.{}_token_id", key)).value_or(-1);
      if (id >= 0 && id < tokenizer.size()) return static_cast<Token>(id);
    }
    for (const std::string_view spelling : spellings) {
      if (const std::optional<Token> token = tokenizer.find(spelling)) return token;
    }
    return std::nullopt;
  };
  InfillPrompts prompts;
  prompts.tokenizer_ = &tokenizer;
  prompts.suffix_first_ = suffix_first;
  prompts.prefix_ =
      find({"fim_pre", "prefix"}, {"<|fim_prefix|>", "<fim_prefix>", "<fim-prefix>", "<|code_prefix|>", "<|prefix|>",
                                   "<PRE>", " <PRE>", "\u2581<PRE>", "<\uFF5Cfim\u2581begin\uFF5C>"});
  prompts.suffix_ =
      find({"fim_suf", "suffix"}, {"<|fim_suffix|>", "<fim_suffix>", "<fim-suffix>", "<|code_suffix|>", "<|suffix|>",
                                   "<SUF>", " <SUF>", "\u2581<SUF>", "<\uFF5Cfim\u2581hole\uFF5C>"});
  prompts.middle_ =
      find({"fim_mid", "middle"}, {"<|fim_middle|>", "<fim_middle>", "<fim-middle>", "<|code_middle|>", "<|middle|>",
                                   "<MID>", " <MID>", "\u2581<MID>", "<\uFF5Cfim\u2581end\uFF5C>"});
  prompts.repository_ = find({"fim_rep"}, {"<|repo_name|>", "<|fim_repo|>", "<fim-repo>", "<reponame>", "<REPO>"});
  prompts.separator_ = find({"fim_sep"}, {"<|file_sep|>"});
  if (!prompts.prefix_ || !prompts.suffix_ || !prompts.middle_) return std::nullopt;
  return prompts;
}

std::vector<Token> InfillPrompts::plain(std::string_view prefix, std::string_view suffix) const {
  return assemble({}, encode(prefix), encode(suffix));
}

std::vector<Token> InfillPrompts::in_project(const InfillInput& input, InfillLimits limits) const {
  constexpr int kMarkers = 2;
  Tokens files = other_files(input.files);
  keep_last(files, limits.files);
  const Tokens line = encode(input.line);
  Tokens prefix = encode(input.prefix);
  keep_last(prefix, limits.window / 4 * 3);
  append(prefix, line);
  Tokens suffix = encode(input.suffix);
  suffix.resize(std::clamp<int64_t>(limits.window / 4 - kMarkers - std::ssize(line), 0, std::ssize(suffix)));
  return assemble(files, std::move(prefix), std::move(suffix));
}

std::vector<Token> InfillPrompts::encode(std::string_view text) const {
  if (text.empty()) return {};
  return tokenizer_->encode(MarkedText{std::string(text), {{0, text.size()}}}, {.add_special = false});
}

// Editors send neither the project's name nor that of the file being edited, so these are llama-server's stand-ins.
std::vector<Token> InfillPrompts::other_files(const std::vector<InfillInput::File>& files) const {
  Tokens tokens;
  const auto add_heading = [&](Token marker, std::string_view name) {
    tokens.push_back(marker);
    append(tokens, encode(std::string(name) + "\n"));
  };
  if (repository_) add_heading(*repository_, "myproject");
  for (const auto& [name, text] : files) {
    if (separator_) {
      add_heading(*separator_, name);
    } else {
      append(tokens, encode("\n\n--- snippet ---\n\n"));
    }
    append(tokens, encode(text));
  }
  if (separator_) add_heading(*separator_, "filename");
  return tokens;
}

std::vector<Token> InfillPrompts::assemble(const Tokens& files, Tokens prefix, Tokens suffix) const {
  prefix.insert(prefix.begin(), *prefix_);
  suffix.insert(suffix.begin(), *suffix_);
  Tokens tokens;
  if (tokenizer_->adds_bos()) tokens.push_back(*tokenizer_->bos());
  append(tokens, files);
  append(tokens, suffix_first_ ? suffix : prefix);
  append(tokens, suffix_first_ ? prefix : suffix);
  tokens.push_back(*middle_);
  return tokens;
}

}  // namespace quern
