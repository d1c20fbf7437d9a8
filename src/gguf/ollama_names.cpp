#include "gguf/ollama_names.h"

#include <algorithm>

#include "base/strings.h"

namespace quern::gguf {
namespace {

constexpr const char* kArchitecture = "general.architecture";
constexpr const char* kPreTokenizer = "tokenizer.ggml.pre";

class Translator {
 public:
  Translator(Metadata& metadata, std::vector<Tensor>& tensors, std::string family)
      : metadata_(metadata), tensors_(tensors), family_(std::move(family)) {}

  void translate() {
    if (family_ == "gptoss") {
      gpt_oss();
    } else if (family_ == "glm4moelite") {
      glm();
    } else if (family_ == "olmo3") {
      rename_family("olmo2");
    } else if (family_ == "qwen25vl") {
      rename_family("qwen2vl");
    } else if (family_ == "gemma3" && has_tensor("dense.0.weight")) {
      embedding_gemma();
    } else if (family_ == "mistral3") {
      mistral();
    } else if (family_ == "laguna") {
      rename_key("rope.swa.dimension_count", "rope.dimension_count_swa");
      rename_key("rope.swa.freq_base", "rope.freq_base_swa");
      rename_tensors(".attn_g.weight", ".attn_gate.weight");
    } else if (family_ == "nemotron_h_moe") {
      rename_tensors(".ffn_latent_in.weight", ".ffn_latent_down.weight");
      rename_tensors(".ffn_latent_out.weight", ".ffn_latent_up.weight");
    } else if (family_ == "lfm2" && has_tensor("output_norm.weight")) {
      name_pre_tokenizer("lfm2");
    } else if (family_ == "llama" && has_llama3_tokens()) {
      name_pre_tokenizer("llama-bpe");
    }
  }

 private:
  void gpt_oss() {
    rename_family("gpt-oss");
    if (metadata_.find(key("rope.scaling.type")) == nullptr)
      metadata_.set(key("rope.scaling.type"), std::string("yarn"));
    metadata_.set(kPreTokenizer, std::string("gpt-4o"));
    rename_tensors(".attn_out.weight", ".attn_output.weight");
    rename_tensors(".attn_out.bias", ".attn_output.bias");
    rename_tensors(".attn_sinks", ".attn_sinks.weight");
    rename_tensors(".ffn_norm.weight", ".post_attention_norm.weight");
  }

  // Its head sizes are those outside the latent space.
  void glm() {
    rename_family("deepseek2");
    metadata_.set(kPreTokenizer, std::string("glm4"));
    const auto rank = metadata_.integer(key("attention.kv_lora_rank"));
    const auto rotated = metadata_.integer(key("rope.dimension_count"));
    if (!rank || !rotated) return;
    for (const char* name : {"attention.key_length_mla", "attention.value_length_mla"}) metadata_.erase(key(name));
    rename_key("attention.key_length", "attention.key_length_mla");
    rename_key("attention.value_length", "attention.value_length_mla");
    metadata_.set(key("attention.key_length"), static_cast<uint32_t>(*rank) + static_cast<uint32_t>(*rotated));
    metadata_.set(key("attention.value_length"), static_cast<uint32_t>(*rank));
    metadata_.set(key("attention.head_count_kv"), uint32_t{1});
  }

  void embedding_gemma() {
    rename_family("gemma-embedding");
    metadata_.erase(key("attention.causal"));
    rename_tensors("dense.0.weight", "dense_2.weight");
    rename_tensors("dense.1.weight", "dense_3.weight");
    for (Tensor& tensor : tensors_) {
      if (tensor.name == "norm.weight") tensor.name = "output_norm.weight";
    }
  }

  void mistral() {
    rename_key("rope.scaling.mscale_all_dim", "rope.scaling.yarn_log_multiplier");
    rename_key("rope.scaling_beta", "attention.temperature_scale");
    // Both belong to the vision tower.
    for (const char* name : {"image_token_index", "spatial_merge_size"}) metadata_.erase(key(name));
    if (metadata_.find(key("vision.block_count")) != nullptr) name_pre_tokenizer("tekken");
  }

  std::string key(std::string_view name) const { return fmt::format("{}.{}", family_, name); }

  bool has_tensor(std::string_view name) const { return std::ranges::count(tensors_, name, &Tensor::name) > 0; }

  bool has_llama3_tokens() const {
    constexpr size_t kEndOfTurn = 128009;
    const auto* tokens = std::get_if<Names>(metadata_.find("tokenizer.ggml.tokens"));
    return tokens != nullptr && tokens->size() > kEndOfTurn && (*tokens)[kEndOfTurn] == "<|eot_id|>";
  }

  void name_pre_tokenizer(const char* name) {
    if (metadata_.text(kPreTokenizer).value_or("default") == "default") metadata_.set(kPreTokenizer, std::string(name));
  }

  void move_key(const std::string& from, const std::string& to) {
    const Value* value = metadata_.find(from);
    if (value == nullptr) return;
    if (metadata_.find(to) == nullptr) metadata_.set(to, *value);
    metadata_.erase(from);
  }
  void rename_key(std::string_view from, std::string_view to) { move_key(key(from), key(to)); }

  void rename_family(const std::string& family) {
    Names names;
    for (const auto& [name, value] : metadata_.entries()) {
      if (name.starts_with(key(""))) names.push_back(name);
    }
    for (const std::string& name : names) move_key(name, family + name.substr(family_.size()));
    metadata_.set(kArchitecture, family_ = family);
  }

  void rename_tensors(std::string_view ending, std::string_view new_ending) {
    for (Tensor& tensor : tensors_) {
      if (tensor.name.ends_with(ending))
        tensor.name.replace(tensor.name.size() - ending.size(), ending.size(), new_ending);
    }
  }

  Metadata& metadata_;
  std::vector<Tensor>& tensors_;
  std::string family_;
};

}  // namespace

void translate_ollama_names(Metadata& metadata, std::vector<Tensor>& tensors) {
  if (const auto* family = std::get_if<std::string>(metadata.find(kArchitecture)))
    Translator(metadata, tensors, *family).translate();
}

}  // namespace quern::gguf
