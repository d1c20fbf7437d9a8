#include "library/tiny_chat_model.h"

#include "support/tiny_models.h"
#include "text/chat/chat_template.h"
#include "tokenizer/vocabularies.h"

namespace quern::test {

std::string tiny_chat_model() {
  static const TempFolder folder;
  VocabularyBuilder vocabulary("gpt2");
  vocabulary.set("pre", std::string("gpt-2")).set("add_bos_token", false).add({"<|im_start|>", "<|im_end|>"}, kControl);
  TinyModel model = make_tiny_model("lfm2");
  const gguf::Metadata keys = vocabulary.metadata();
  for (const auto& [key, value] : keys.entries()) model.metadata.set(key, value);
  model.metadata.set("tokenizer.chat_template", std::string(*named_chat_template("chatml")));

  // Every token can be read, but the head has rows only for ASCII letters.
  const int64_t tokens = std::ssize(vocabulary.tokens);
  TinyModel::Weights& table = model.tensors.at("token_embd.weight");
  const int64_t width = table.shape[0];
  for (int64_t i = std::ssize(table.values); i < tokens * width; ++i)
    table.values.push_back(table.values[i - kTinyVocabulary * width]);
  table.shape[1] = tokens;
  TinyModel::Weights& head = model.tensors["output.weight"] = table;
  for (int64_t i = 0; i < tokens * width; ++i) head.values[i] *= i / width >= 'A' && i / width <= 'z' ? 100 : 0;
  model.write(folder / "model.gguf");
  return folder / "model.gguf";
}

}  // namespace quern::test
