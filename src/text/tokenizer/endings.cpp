#include "text/tokenizer/endings.h"

namespace quern::tokenizer {
namespace {

constexpr std::string_view kEndingTexts[] = {
    // The end of a text.
    "<|endoftext|>", "<|end_of_text|>", "<eos>", "[EOS]", "<\uFF5Cend\u2581of\u2581sentence\uFF5C>",
    // The end of a turn.
    "<|eot_id|>", "<|eot|>", "<|im_end|>", "<|ifm|im_end|>", "<end_of_turn>", "<end_of_utterance>", "<turn|>", "<EOT>",
    "[EOT]", "[e~[", "<|return|>", "<|flush|>",
    // The end of a tool call.
    "<|eom_id|>", "<|tool_response>", "<|call|>", "<|calls|>",
    // What follows the code that a model has filled in.
    "<|fim_pad|>", "<fim_pad>", "<fim-pad>", "<PAD>", "[PAD]", "<|fim_repo|>", "<fim-repo>", "<|repo_name|>",
    "<reponame>", "<REPO>", "<|file_sep|>"};

}  // namespace

std::vector<Token> mark_endings(const gguf::Metadata& metadata, Vocabulary& vocabulary) {
  std::vector<Token> endings = vocabulary.listed(metadata, "tokenizer.ggml.eos_token_ids");
  for (const std::string_view name : {"eos", "eot", "eom", "fim_pad", "fim_rep", "fim_sep"}) {
    if (const auto token = vocabulary.named(metadata, name)) endings.push_back(*token);
  }
  const auto has = [&](std::string_view text) { return vocabulary.find(text) != kNoToken; };
  const auto add = [&](std::string_view text) {
    if (has(text)) endings.push_back(vocabulary.find(text));
  };
  for (const std::string_view text : kEndingTexts) add(text);
  // In Harmony and Solar's dialect of it, this token only ends one of a reply's messages.
  if (!(has("<|return|>") && has("<|call|>")) && !(has("<|flush|>") && has("<|calls|>"))) add("<|end|>");
  for (const Token token : endings) vocabulary.treat_as_control(token);

  // This one keeps its type, since Qwen's tokenizer takes it for ordinary text.
  if (!vocabulary.covers_html()) add("</s>");
  return endings;
}

}  // namespace quern::tokenizer
