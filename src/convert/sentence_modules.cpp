#include "convert/sentence_modules.h"

#include "base/error.h"
#include "convert/checkpoint_files.h"

namespace quern::convert {
namespace {

// GGUF and the folders number the dense layers from 2, after the model and its pooling.
constexpr int kFirstDense = 2;
constexpr int kMaxDense = 2;

std::string dense_folder(int index) { return fmt::format("{}_Dense", kFirstDense + index); }

// Returns the width of its output.
int64_t add_dense(const std::filesystem::path& folder, int index, int64_t width, Plan& plan) {
  const Json config = Json::read(folder / dense_folder(index) / "config.json");
  const std::string name = fmt::format("dense_{}", kFirstDense + index);
  const int64_t outputs = config["out_features"].count();
  config["in_features"].require_real(static_cast<double>(width));
  config["use_residual"].require_flag(false);
  plan.add_linear(name, dense_folder(index) + ".linear", width, outputs, config["bias"].flag_or(true));
  plan.set_count(name + "_feat_in", width);
  plan.set_count(name + "_feat_out", outputs);
  const Json activation = config["activation_function"];
  if (activation.text_or(".Tanh").ends_with(".Tanh")) {
    plan.set(name + "_activation", std::string("tanh"));
  } else if (!activation.text().ends_with(".Identity")) {
    activation.reject("must be Tanh or Identity");
  }
  return outputs;
}

}  // namespace

SentenceModules::SentenceModules(std::filesystem::path folder) : folder_(std::move(folder)) {
  const Json modules = Json::read_optional(folder_ / "modules.json");
  normalizes_ = !modules;
  for (const Json& module : modules.items()) {
    const std::string type = module["type"].text();
    if (type.ends_with(".Pooling")) {
      module["path"].require_text(std::filesystem::path(kPoolingFile).parent_path().string());
    } else if (type.ends_with(".Dense") && dense_layers_ < kMaxDense && !normalizes_) {
      module["path"].require_text(dense_folder(dense_layers_++));
    } else if (type.ends_with(".Normalize")) {
      normalizes_ = true;
    } else if (!type.ends_with(".Transformer") && !type.ends_with(".LogitScore")) {
      module["type"].reject(
          fmt::format("is {}, which is not supported{}", type, type.ends_with(".Dense") ? " there" : ""));
    }
  }
  read_pooling();
}

// Older files have a flag for each mode, and newer ones its name.
void SentenceModules::read_pooling() {
  for (const auto& [key, value] : Json::read_optional(folder_ / kPoolingFile).members()) {
    if (!key.starts_with("pooling_mode") || value.is_off()) continue;
    const std::string mode = key == "pooling_mode" ? value.text() : key;
    const PoolingType type = mode == "mean" || mode == "pooling_mode_mean_tokens" ? kMeanPooling
                             : mode == "cls" || mode == "pooling_mode_cls_token"  ? kFirstPooling
                             : mode.ends_with("lasttoken")                        ? kLastPooling
                                                                                  : kNoPooling;
    if (pooling_ != kNoPooling || type == kNoPooling)
      value.reject("is not supported; pooling must be by just one of the mean, the first token and the last");
    pooling_ = type;
  }
}

void SentenceModules::add_weights(Safetensors& weights) const {
  for (int index = 0; index < dense_layers_; ++index)
    weights.add_file(folder_ / dense_folder(index) / "model.safetensors", dense_folder(index) + ".");
}

void SentenceModules::add_to(Plan& plan) const {
  if (pooling_ == kFirstPooling && !plan.is_encoder())
    fail("{} asks for the first token, which in a decoder has seen nothing of the text", kPoolingFile);
  if (pooling_ != kNoPooling) plan.set("pooling_type", uint32_t{pooling_});
  int64_t width = plan.count("embedding_length");
  for (int index = 0; index < dense_layers_; ++index) width = add_dense(folder_, index, width, plan);
  if (!plan.is_encoder()) return;
  if (!normalizes_) plan.set("normalize_embeddings", false);
  add_input_settings(plan);
}

void SentenceModules::add_input_settings(Plan& plan) const {
  const Json settings = Json::read_optional(folder_ / kSentenceFile);
  if (settings["do_lower_case"].flag_or(false) && plan.metadata().flag("tokenizer.ggml.normalizer.lowercase") != true)
    settings["do_lower_case"].reject("is supported only with a tokenizer that lowers the case itself");
  if (const Json prompts = Json::read_optional(folder_ / kPromptsFile); prompts["default_prompt_name"]) {
    if (!prompts["prompts"][prompts["default_prompt_name"].text()].is_off())
      prompts["default_prompt_name"].reject("is not supported; remove it, and put that prompt before each text");
  }
  // Tokenizers without a limit state one of 1e30.
  const Json limit =
      settings["max_seq_length"].otherwise(Json::read_optional(folder_ / "tokenizer_config.json")["model_max_length"]);
  if (limit && limit.real() < static_cast<double>(plan.count("context_length")))
    plan.set_count("longest_input", limit.count());
}

}  // namespace quern::convert
