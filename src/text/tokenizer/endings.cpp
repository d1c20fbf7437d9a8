#include "text/tokenizer/endings.h"

#include <algorithm>
#include <array>

namespace quern::tokenizer {
namespace {

constexpr std::string_view kEndingTexts[] = {
    // The end of a text.
    "<|endoftext|>", "<|end_of_text|>", "<eos>", "[EOS]", "<\uFF5Cend\u2581of\u2581sentence\uFF5C>",
    // The end of a turn.
    "<|eot_id|>", "<|eot|>", "<|im_end|>", "<|ifm|im_end|>", "<end_of_turn>", "<end_of_utterance>", "<turn|>", "<EOT>",
    "[EOT]", "[e~[", "<|return|>", "<|flush|>", "<|content_model_end_sampling|>",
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
  // In Harmony, Solar's dialect of it and Muse, these end only one of a reply's messages, even if the file names them.
  if ((has("<|return|>") && has("<|call|>")) || (has("<|flush|>") && has("<|calls|>"))) {
    std::erase(endings, vocabulary.find("<|end|>"));
  } else {
    add("<|end|>");
  }
  if (has("<|start|>") && has("<|message|>")) {
    std::erase(endings, vocabulary.find("<|eom|>"));
  } else {
    add("<|eom|>");
  }
  // GLM has no token for the end of its turn: it begins the next.
  if (has("<|observation|>")) std::ranges::for_each(std::array{"<|user|>", "<|observation|>"}, add);
  if (has("\u3008|EOS|\u3009")) std::ranges::for_each(std::array{"\u3008|EOS|\u3009", "</assistant>"}, add);  // Laguna
  for (const Token token : endings) vocabulary.treat_as_control(token);

  // This one keeps its type, since Qwen's tokenizer takes it for ordinary text. In Beam's it is only a tag.
  if (!vocabulary.covers_html() && !has("<rfl:parameter name=\"")) add("</s>");
  return endings;
}

}  // namespace quern::tokenizer
