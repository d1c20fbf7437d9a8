#include "convert/peft.h"

#include <cmath>
#include <list>
#include <regex>

#include "base/error.h"
#include "base/json.h"
#include "base/strings.h"
#include "convert/orders.h"

namespace quern::convert {
namespace {

// The families whose matrices are known to be the checkpoint's, but for the order of their rows.
const Names kAdjacentRope = {"granite", "granitehybrid", "granitemoe", "llama", "mistral3", "muse-glimmer", "smollm3"};
const Names kOtherFamilies = {"gemma",   "gemma2",    "gemma3",   "gemma4",  "gpt-oss",   "gpt2",    "lfm2",
                              "lfm2moe", "olmo2",     "phi3",     "qwen2",   "qwen2moe",  "qwen2vl", "qwen3",
                              "qwen35",  "qwen35moe", "qwen3moe", "qwen3vl", "qwen3vlmoe"};

// By a module's name within its layer, or by the last word of one that is in no layer.
const std::map<std::string_view, std::string_view> kModules = {
    {"embed_tokens", "token_embd"},
    {"wte", "token_embd"},
    {"lm_head", "output"},
    {"self_attn.q_proj", "attn_q"},
    {"self_attn.k_proj", "attn_k"},
    {"self_attn.v_proj", "attn_v"},
    {"self_attn.qkv_proj", "attn_qkv"},
    {"self_attn.o_proj", "attn_output"},
    {"self_attn.out_proj", "attn_output"},
    {"mlp.gate_proj", "ffn_gate"},
    {"mlp.up_proj", "ffn_up"},
    {"mlp.gate_up_proj", "ffn_up"},
    {"mlp.down_proj", "ffn_down"},
    {"mlp.shared_expert.gate_proj", "ffn_gate_shexp"},
    {"mlp.shared_expert.up_proj", "ffn_up_shexp"},
    {"mlp.shared_expert.down_proj", "ffn_down_shexp"},
    {"attn.c_attn", "attn_qkv"},
    {"attn.c_proj", "attn_output"},
    {"mlp.c_fc", "ffn_up"},
    {"mlp.c_proj", "ffn_down"},
    {"feed_forward.w1", "ffn_gate"},
    {"feed_forward.w3", "ffn_up"},
    {"feed_forward.w2", "ffn_down"},
    {"conv.in_proj", "shortconv.in_proj"},
    {"conv.out_proj", "shortconv.out_proj"},
    {"linear_attn.in_proj_qkv", "attn_qkv"},
    {"linear_attn.in_proj_z", "attn_gate"},
    {"linear_attn.in_proj_a", "ssm_alpha"},
    {"linear_attn.in_proj_b", "ssm_beta"},
    {"linear_attn.out_proj", "ssm_out"},
};

// A checkpoint's module, in GGUF's terms.
struct Target {
  std::string tensor;
  int layer = -1;
  std::string_view matrix;  // the name within the layer
};

Target target_of(const std::string& module) {
  static const std::regex in_layer(R"(\.(?:layers|h)\.(\d{1,4})\.(.*))");
  std::smatch match;
  const bool has_layer = std::regex_search(module, match, in_layer);
  const auto found = kModules.find(has_layer ? match.str(2) : module.substr(module.rfind('.') + 1));
  if (found == kModules.end()) fail("it changes {}, which is not supported", module);
  const int layer = has_layer ? std::stoi(match.str(1)) : -1;
  return {fmt::format("{}{}.weight", has_layer ? fmt::format("blk.{}.", layer) : "", found->second), layer,
          found->second};
}

class PeftReader {
 public:
  PeftReader(const std::filesystem::path& folder, const gguf::File& model)
      : model_(model),
        family_(model.metadata().text("general.architecture").value_or("")),
        config_(Json::read(folder / kPeftConfig)) {
    config_["peft_type"].require_text("LORA");
    for (const char* name : {"use_dora", "use_qalora", "alora_invocation_tokens", "layer_replication"}) {
      if (!config_[name].is_off()) config_[name].reject("is not supported");
    }
    if (!contains(kAdjacentRope, family_) && !contains(kOtherFamilies, family_))
      fail("a PEFT folder cannot be read for the family {}; convert the adapter to GGUF", family_);
    weights_.add_file(folder / kPeftWeights);
  }

  Adapter read() {
    constexpr size_t kLongestName = 256;
    static const std::regex half(R"((.*)\.lora_(?:([AB])\.weight|embedding_([AB])))");
    Adapter adapter = {{.storage = storage_}};
    for (const auto& [name, tensor] : weights_.tensors()) {
      // Text never passes through a tower. Beside a table's change, PEFT also saves the table as it was.
      if (name.find("vision") != name.npos || name.find("visual") != name.npos || name.ends_with(".base_layer.weight"))
        continue;
      std::smatch match;
      if (name.size() > kLongestName || !std::regex_match(name, match, half))
        fail("tensor {} is not half of a LoRA pair; merge the adapter into its model", name);
      const bool is_table = match[3].matched;
      const auto other = [&](char letter) {
        return matrix(is_table ? fmt::format("{}.lora_embedding_{}", match.str(1), letter)
                               : fmt::format("{}.lora_{}.weight", match.str(1), letter));
      };
      const Target target = target_of(match.str(1));
      if (!adapter.changes.contains(target.tensor))
        adapter.changes[target.tensor] = read_change(match.str(1), target, other('A'), other('B'), is_table);
    }
    return adapter;
  }

 private:
  Slice matrix(const std::string& name) const {
    const StoredTensor* stored = weights_.find(name);
    if (stored == nullptr) fail("it lacks the tensor {}", name);
    if (!stored->type || stored->shape.size() != 2 || stored->bytes.empty())
      fail("tensor {} is not a matrix of floats", name);
    return {.stored = stored, .columns = stored->shape[1], .rows = stored->shape[0]};
  }

  LowRank read_change(const std::string& module, const Target& target, Slice a, Slice b, bool is_table) {
    const auto rank = static_cast<float>(a.rows);
    if (is_table) a = {a.stored, a.rows, a.columns, 0, 1, a.columns};
    // One of another size is refused later, with both sizes.
    const Tensor* whole = model_.find(target.tensor);
    if (whole != nullptr && whole->columns() == a.columns && whole->rows() == b.rows) reorder(target, a, b);
    return {0, keep(a), keep(b), alpha_of(module) / (config_["use_rslora"].flag_or(false) ? std::sqrt(rank) : rank)};
  }

  int64_t size(std::string_view key, int layer) const {
    const auto sizes = model_.metadata().integers(fmt::format("{}.{}", family_, key));
    return !sizes || sizes->empty() ? 0 : (*sizes)[std::min<size_t>(layer, sizes->size() - 1)];
  }

  // What the family's converter does to the matrix itself.
  void reorder(const Target& target, Slice& a, Slice& b) const {
    const std::string_view name = target.matrix;
    if (contains(kAdjacentRope, family_) && (name == "attn_q" || name == "attn_k")) {
      const Tensor* queries = model_.find(fmt::format("blk.{}.attn_q.weight", target.layer));
      const int64_t heads = size("attention.head_count", target.layer);
      const int64_t head = queries != nullptr && heads > 0 ? queries->rows() / heads : 0;
      if (head > 0 && b.rows % head == 0) b.row_order = interleaved(head);
    }
    if (!family_.starts_with("qwen35")) return;
    const int64_t keys = size("ssm.group_count", 0);
    const int64_t values = size("ssm.time_step_rank", 0);
    const int64_t width = size("ssm.state_size", 0);
    const auto order = [&](int64_t count, int64_t each, int64_t start = 0) {
      return keys > 0 && count == start + values * each ? interleaved_values(keys, values, each, start) : Order();
    };
    if (name == "attn_qkv") b.row_order = order(b.rows, width, 2 * keys * width);
    if (name == "attn_gate") b.row_order = order(b.rows, width);
    if (name == "ssm_alpha" || name == "ssm_beta") b.row_order = order(b.rows, 1);
    if (name == "ssm_out") a.column_order = order(a.columns, width);
  }

  // PEFT matches each key, as a pattern, with the end of the module's name. The longest key is the most particular.
  float alpha_of(std::string_view module) const {
    take_prefix(module, "base_model.model.");
    float alpha = config_["lora_alpha"].positive_or(8);
    size_t longest = 0;
    for (const auto& [key, value] : config_["alpha_pattern"].members()) {
      if (key.find_first_of("*+?|()[]{}\\$") != key.npos) value.reject("is a pattern; name its modules in full");
      const bool matches =
          key.starts_with('^') ? module == key.substr(1) : module == key || module.ends_with("." + key);
      if (!matches || key.size() <= longest) continue;
      alpha = value.positive();
      longest = key.size();
    }
    return alpha;
  }

  Tensor keep(const Slice& slice) {
    std::vector<uint8_t>& bytes = storage_->emplace_back();
    stream_slice(slice, WeightType::kF16,
                 [&](std::span<const uint8_t> row) { bytes.insert(bytes.end(), row.begin(), row.end()); });
    return {slice.stored->name, WeightType::kF16, {slice.columns, slice.rows, 1, 1}, bytes.data()};
  }

  const gguf::File& model_;
  std::string family_;
  Json config_;
  Safetensors weights_;
  std::shared_ptr<std::list<std::vector<uint8_t>>> storage_ = std::make_shared<std::list<std::vector<uint8_t>>>();
};

}  // namespace

Adapter read_peft_adapter(const std::filesystem::path& folder, const gguf::File& model) {
  return PeftReader(folder, model).read();
}

}  // namespace quern::convert
