// The parts that families are put together from. Each adds its keys or its tensors to the plan.
#pragma once

#include "base/json.h"
#include "convert/plan.h"

namespace quern::convert {

struct Layer {
  int64_t index;
  int64_t width;
  std::string to;    // how its names start in the GGUF file
  std::string from;  // and in the checkpoint

  // The same, with the checkpoint's names those of one of the layer's modules.
  Layer within(const std::string& module) const { return {index, width, to, from + module}; }
};

// The depth, the width and the embeddings.
std::vector<Layer> plan_stack(const Json& config, Plan& plan, const std::string& embeddings = "embed_tokens");
// GGUF counts an MTP head as one more layer. Returns that layer, whose names in the checkpoint start with `from`.
Layer plan_mtp_layer(const Layer& last, std::string from, Plan& plan);

// Accepts settings that cannot change the result in this family.
void pass_over(const Json& config, std::initializer_list<std::string_view> names);

// Which layers have full attention; the others are of the type `other`. Without layer_types, every `period`th has.
// `full_alias` is another name for the type "full_attention".
std::vector<bool> full_attention_layers(const Json& config, std::string_view other, int64_t period,
                                        std::string_view full_alias = "full_attention");
// The number P for which `full` holds in exactly every Pth layer, or 0 if there is none.
int64_t period_of(const std::vector<bool>& full);

// Sets the window, and marks the layers that have it, if there are any.
void set_windows(const std::vector<bool>& windowed, const Json& config, Plan& plan);
// The same by layer_types, without which every `period`th layer has no window.
void set_windows(const Json& config, int64_t period, Plan& plan);

struct Heads {
  int64_t queries;
  int64_t keys;
  int64_t size;
};

Heads read_heads(const Json& config);
void set_heads(const Heads& heads, Plan& plan);
// For a model in which only the layers in `attending` have attention. GGUF marks the others with no key heads.
void set_key_heads(const std::vector<bool>& attending, int64_t keys, Plan& plan);

// GGUF's NAME.weight from the checkpoint's SOURCE.weight, both within the layer.
void add_norm(const Layer& layer, const std::string& name, const std::string& source, int64_t size, Plan& plan,
              float plus = 0);
void add_projection(const Layer& layer, const std::string& name, const std::string& source, int64_t inputs,
                    int64_t outputs, Plan& plan, const Transform& transform = {});

// What a checkpoint calls the matrices of a gated feed-forward network.
struct FfnNames {
  const char* gate = "gate_proj";  // null if there is no gate
  const char* up = "up_proj";
  const char* down = "down_proj";
};
inline constexpr FfnNames kNumberedFfn = {"w1", "w3", "w2"};

struct Ffn {
  std::string source = "mlp.";  // within the layer
  int64_t size = 0;
  FfnNames names;
  bool bias = false;
  bool shared_expert = false;
};

void add_ffn(const Layer& layer, const Ffn& ffn, Plan& plan);

// LFM's mixer.
void add_short_convolution(const Layer& layer, int64_t taps, Plan& plan);

// A recurrence's decay rates, which checkpoints store as logarithms and GGUF negated.
std::vector<float> decay_rates(std::vector<float> logarithms);

}  // namespace quern::convert
