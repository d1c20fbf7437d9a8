#include "library/tiny_chat_model.h"

#include "support/tiny_encoders.h"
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

std::string tiny_adapter() {
  static const TempFolder folder;
  recipes::Maker m(WeightType::kF32);
  for (const auto& [key, text] :
       {std::pair{"general.architecture", "lfm2"}, {"general.type", "adapter"}, {"adapter.type", "lora"}})
    m.model.metadata.set(key, std::string(text));
  m.numbers("blk.0.ffn_down.weight.lora_a", {recipes::kHidden, 2}, 0, 1);
  m.numbers("blk.0.ffn_down.weight.lora_b", {2, recipes::kWidth}, 0, 1);
  m.model.write(folder / "adapter.gguf");
  return folder / "adapter.gguf";
}

std::string tiny_bert(bool reranks) {
  static const TempFolder folder;
  TinyModel model = make_tiny_encoder("bert");
  std::vector<std::string> tokens = {"[UNK]", "[CLS]", "[SEP]"};
  for (char letter = 'a'; letter <= 'z'; ++letter)
    tokens.insert(tokens.end(), {{letter}, std::string("\u2581") + letter});
  tokens.resize(kTinyVocabulary, "unused");
  model.metadata.set("tokenizer.ggml.tokens", tokens);
  model.metadata.set("tokenizer.ggml.model", std::string("bert"));
  model.set("longest_input", uint32_t{16});
  if (reranks) {
    recipes::Maker m(WeightType::kF32);
    m.matrix("cls", recipes::kWidth, recipes::kWidth);
    m.matrix("cls.output", recipes::kWidth, 1);
    model.tensors.merge(m.model.tensors);
  }
  const std::string path = folder / (reranks ? "reranker.gguf" : "embedder.gguf");
  model.write(path);
  return path;
}

}  // namespace quern::test
