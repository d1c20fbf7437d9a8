#include "text/tokenizer/unused.h"

#include <algorithm>

#include "base/error.h"

namespace quern::tokenizer {
namespace {

constexpr std::string_view kPrefix = "tokenizer.ggml.";

constexpr std::string_view kKnown[] = {
    "model", "pre", "tokens", "token_type", "scores", "merges", "add_bos_token", "add_eos_token", "add_space_prefix",
    "metaspace.prepend_scheme", "normalizer.nfc", "suppress_tokens", "ignore_merges",
    // These concern pairs of texts, padded batches, and Transformers' optional tidying of decoded text.
    "token_type_count", "add_sep_token", "add_seperator_token", "add_padding_token", "clean_spaces"};

bool is_read_by(std::string_view model, std::string_view key) {
  if (model == "bert") return key == "normalizer.lowercase" || key == "normalizer.strip_accents";
  return model == "t5" && (key == "precompiled_charsmap" || key == "remove_extra_whitespaces");
}

}  // namespace

void refuse_unused(const gguf::Metadata& metadata) {
  for (const auto& [name, value] : metadata.entries()) {
    if (!name.starts_with(kPrefix) || gguf::is_off(value)) continue;
    const std::string_view key = std::string_view(name).substr(kPrefix.size());
    if (key.ends_with("_token_id") || key.ends_with("_token_ids") || std::ranges::count(kKnown, key) > 0) continue;
    if (is_read_by(metadata.text("tokenizer.ggml.model").value_or(""), key)) continue;
    fail("key {} is {}, but Quern does not support it, and without it the tokens could be wrong", name,
         gguf::describe(value));
  }
}

}  // namespace quern::tokenizer
