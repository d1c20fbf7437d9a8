#include "convert/projector.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace quern::convert {
namespace {

constexpr int64_t kColors = 3;

// A vision transformer in the checkpoint.
struct Tower {
  std::string start;  // of its tensors' names
  int64_t width;
  int64_t hidden;
  int64_t layers;
  int64_t heads;
  int64_t patch;

  int64_t pixels() const { return kColors * patch * patch; }
};

// The first of `starts` under which there is a tensor `name`.
std::string find_start(const Plan& plan, std::initializer_list<std::string> starts, const std::string& name) {
  for (const std::string& start : starts) {
    if (plan.has(start + name)) return start;
  }
  fail("the checkpoint has no tensor {}{}", *starts.begin(), name);
}

Tower read_tower(const Json& vision, std::string start, Plan& plan) {
  const Tower tower = {std::move(start),
                       vision["hidden_size"].count(),
                       vision["intermediate_size"].count(),
                       vision["num_hidden_layers"].otherwise(vision["depth"]).count(),
                       vision["num_heads"].otherwise(vision["num_attention_heads"]).count(),
                       vision["patch_size"].count()};
  vision["hidden_act"].otherwise(vision["hidden_activation"]).require_text("gelu_pytorch_tanh");
  plan.account_for(tower.start);
  plan.set("use_gelu", true);
  plan.set_count("vision.embedding_length", tower.width);
  plan.set_count("vision.feed_forward_length", tower.hidden);
  plan.set_count("vision.block_count", tower.layers);
  plan.set_count("vision.attention.head_count", tower.heads);
  plan.set_count("vision.patch_size", tower.patch);
  plan.set("vision.attention.layer_norm_epsilon",
           vision["layer_norm_eps"].otherwise(vision["rms_norm_eps"]).positive_or(1e-6F));
  return tower;
}

void add_layer_norm(const std::string& name, const std::string& source, int64_t width, Plan& plan) {
  for (const char* part : {".weight", ".bias"}) plan.add_vector(name + part, source + part, width);
}

// GGUF has a patch's pixels as [colour][y][x]. `order` gives the stored column of each.
void add_patch_kernel(const std::string& name, const StoredTensor& stored, const Tower& tower, Order order,
                      Plan& plan) {
  const int64_t stored_columns = stored.bytes.size() / type_info(*stored.type).bytes(tower.width);
  plan.add_stack(name,
                 {{.stored = &stored,
                   .columns = tower.pixels(),
                   .rows = tower.width,
                   .row_step = stored_columns,
                   .column_order = std::move(order)}},
                 {.keep_f32 = true});
  plan.reshape_last({tower.patch, tower.patch, kColors, tower.width});
}

// From a linear layer, whose inputs are [y][x][colour].
void add_linear_patches(const std::string& source, const Tower& tower, Plan& plan) {
  const int64_t area = tower.patch * tower.patch;
  add_patch_kernel(
      "v.patch_embd.weight", plan.take(source, {tower.width, tower.pixels()}), tower,
      [area](int64_t column) { return column % area * kColors + column / area; }, plan);
}

// `dropped` layers at the end are left out.
Tower add_siglip(const Json& vision, Plan& plan, int64_t dropped = 0) {
  const std::string patches = "embeddings.patch_embedding";
  const Tower tower = read_tower(vision,
                                 find_start(plan,
                                            {"model.vision_model.", "model.vision_tower.vision_model.",
                                             "model.vision_tower.", "vision_tower.vision_model.", "vision_tower."},
                                            patches + ".weight"),
                                 plan);
  const std::string& start = tower.start;
  const int64_t width = tower.width;
  const Json positions = vision["num_patches"];
  const int64_t side =
      positions ? std::llround(std::sqrt(positions.count())) : vision["image_size"].count() / tower.patch;
  plan.set_count("vision.image_size", side * tower.patch);
  plan.set_count("vision.block_count", tower.layers - dropped);
  if (const std::string kernel = start + patches + ".weight"; positions) {
    add_linear_patches(kernel, tower, plan);
  } else {
    add_patch_kernel("v.patch_embd.weight", plan.take(kernel, {width, kColors, tower.patch, tower.patch}), tower, {},
                     plan);
  }
  plan.add_vector("v.patch_embd.bias", start + patches + ".bias", width);
  plan.add_matrix("v.position_embd.weight", start + "embeddings.position_embedding.weight", width, side * side,
                  {.keep_f32 = true});
  for (int64_t index = 0; index < tower.layers; ++index) {
    const std::string from = fmt::format("{}encoder.layers.{}.", start, index);
    const std::string to = fmt::format("v.blk.{}.", index);
    if (index >= tower.layers - dropped) {
      plan.ignore_starting(from);
      continue;
    }
    add_layer_norm(to + "ln1", from + "layer_norm1", width, plan);
    for (const char* name : {"q", "k", "v", "out"})
      plan.add_linear(fmt::format("{}attn_{}", to, name), fmt::format("{}self_attn.{}_proj", from, name), width, width,
                      true);
    add_layer_norm(to + "ln2", from + "layer_norm2", width, plan);
    plan.add_linear(to + "ffn_up", from + "mlp.fc1", width, tower.hidden, true);
    plan.add_linear(to + "ffn_down", from + "mlp.fc2", tower.hidden, width, true);
  }
  add_layer_norm("v.post_ln", start + "post_layernorm", width, plan);
  plan.ignore_starting(start + "head.");
  return tower;
}

int64_t text_width(const Json& config) { return config["text_config"]["hidden_size"].count(); }

int64_t read_merge(const Json& side, int64_t usual, Plan& plan) {
  plan.set_count("vision.projector.scale_factor", side.count_or(usual));
  if (side.count_or(usual) > 16) side.reject("must be at most 16");
  return side.count_or(usual);
}

void plan_smolvlm(const Json& config, const Json& processor, Plan& plan) {
  const Tower tower =
      add_siglip(config["vision_config"].with_defaults(R"({"hidden_size": 1152, "intermediate_size": 3072,
    "num_hidden_layers": 12, "num_attention_heads": 16, "image_size": 224, "patch_size": 32})"),
                 plan);
  const int64_t side = read_merge(config["scale_factor"], 2, plan);
  if (processor["do_image_splitting"].flag_or(true))
    plan.set_count("vision.preproc_image_size", processor["size"]["longest_edge"].count_or(4 * 364));
  plan.add_linear("mm.model.fc", "model.connector.modality_projection.proj", tower.width * side * side,
                  text_width(config));
}

void plan_gemma3(const Json& config, const Json& /*processor*/, Plan& plan) {
  const Tower tower = add_siglip(config["vision_config"], plan);
  const int64_t tokens = std::llround(std::sqrt(config["mm_tokens_per_image"].count_or(256)));
  plan.set_count("vision.projector.scale_factor", plan.count("vision.image_size") / tower.patch / tokens);
  const std::string norm = "multi_modal_projector.mm_soft_emb_norm.weight";
  const std::string start = find_start(plan, {"model.", ""}, norm);
  plan.add_vector("mm.soft_emb_norm.weight", start + norm, tower.width, {.plus = 1});
  plan.add_matrix("mm.input_projection.weight", start + "multi_modal_projector.mm_input_projection_weight",
                  text_width(config), tower.width, {.keep_f32 = true});
}

void add_clipped(const std::string& name, const std::string& source, int64_t inputs, int64_t outputs, Plan& plan) {
  plan.add_linear(name, source + ".linear", inputs, outputs);
  for (const char* bound : {".input_min", ".input_max", ".output_min", ".output_max"}) {
    if (plan.has(source + bound)) plan.add_bound(name + bound, source + bound);
  }
}

void plan_gemma4(const Json& config, const Json& processor, Plan& plan) {
  const Json vision = config["vision_config"];
  const Tower tower = read_tower(vision, "model.vision_tower.", plan);
  const int64_t width = tower.width;
  const int64_t head = vision["head_dim"].count_or(width / tower.heads);
  const int64_t keys = vision["num_key_value_heads"].count_or(tower.heads);
  vision["rope_parameters"]["rope_theta"].require_real(100);
  const int64_t side = read_merge(vision["pooling_kernel_size"], 3, plan) * tower.patch;
  plan.set_count("vision.image_size", 224);  // llama.cpp wants one
  plan.set_count("vision.image_max_pixels", processor["max_soft_tokens"].count_or(280) * side * side);
  plan.set_count("vision.attention.head_count_kv", keys);
  plan.set_count("vision.attention.key_length", head);

  add_linear_patches(tower.start + "patch_embedder.input_proj.weight", tower, plan);
  const int64_t positions = vision["position_embedding_size"].count();
  const StoredTensor& tables =
      plan.take(tower.start + "patch_embedder.position_embedding_table", {2, positions, width});
  plan.add_stack("v.position_embd.weight",
                 {{&tables, width, positions}, {&tables, width, positions, width * positions}}, {.keep_f32 = true});
  for (int64_t index = 0; index < tower.layers; ++index) {
    const std::string from = fmt::format("{}encoder.layers.{}.", tower.start, index);
    const std::string to = fmt::format("v.blk.{}.", index);
    plan.add_vector(to + "ln1.weight", from + "input_layernorm.weight", width);
    add_clipped(to + "attn_q", from + "self_attn.q_proj", width, tower.heads * head, plan);
    add_clipped(to + "attn_k", from + "self_attn.k_proj", width, keys * head, plan);
    add_clipped(to + "attn_v", from + "self_attn.v_proj", width, keys * head, plan);
    add_clipped(to + "attn_out", from + "self_attn.o_proj", tower.heads * head, width, plan);
    plan.add_vector(to + "attn_q_norm.weight", from + "self_attn.q_norm.weight", head);
    plan.add_vector(to + "attn_k_norm.weight", from + "self_attn.k_norm.weight", head);
    plan.add_vector(to + "attn_post_norm.weight", from + "post_attention_layernorm.weight", width);
    plan.add_vector(to + "ln2.weight", from + "pre_feedforward_layernorm.weight", width);
    add_clipped(to + "ffn_gate", from + "mlp.gate_proj", width, tower.hidden, plan);
    add_clipped(to + "ffn_up", from + "mlp.up_proj", width, tower.hidden, plan);
    add_clipped(to + "ffn_down", from + "mlp.down_proj", tower.hidden, width, plan);
    plan.add_vector(to + "ffn_post_norm.weight", from + "post_feedforward_layernorm.weight", width);
  }
  if (vision["standardize"].flag_or(false)) {
    for (const std::string name : {"std_bias", "std_scale"}) plan.add_vector("v." + name, tower.start + name, width);
  }
  plan.add_linear("mm.input_projection", "model.embed_vision.embedding_projection", width, text_width(config));
}

void plan_qwen(const Json& config, const Json& processor, Plan& plan) {
  const Json vision = config["vision_config"];
  const Tower tower = read_tower(vision, "model.visual.", plan);
  const std::string& start = tower.start;
  const int64_t width = tower.width;
  vision["spatial_merge_size"].require_real(2);
  const int64_t positions = vision["num_position_embeddings"].count();
  plan.set_count("vision.spatial_merge_size", 2);
  plan.set_count("vision.image_size", std::llround(std::sqrt(positions)) * tower.patch);
  // The published limit is 16,384 tokens, which would take a CPU hours. llama.cpp stops at a quarter of that too.
  const int64_t most = 4096 * 4 * tower.patch * tower.patch;
  const Json largest = processor["max_pixels"].otherwise(processor["size"]["longest_edge"]);
  plan.set_count("vision.image_max_pixels", largest ? std::clamp<int64_t>(largest.integer(), 1, most) : most);
  if (const Json least = processor["min_pixels"].otherwise(processor["size"]["shortest_edge"]))
    plan.set_count("vision.image_min_pixels", least.count());

  // The kernel is [colour][frame][y][x].
  const StoredTensor& kernel =
      plan.take(start + "patch_embed.proj.weight", {width, kColors, 2, tower.patch, tower.patch});
  for (const int64_t frame : {0, 1}) {
    add_patch_kernel(
        frame == 0 ? "v.patch_embd.weight" : "v.patch_embd.weight.1", kernel, tower,
        [frame, area = tower.patch * tower.patch](int64_t column) { return column + (column / area + frame) * area; },
        plan);
  }
  plan.add_vector("v.patch_embd.bias", start + "patch_embed.proj.bias", width);
  plan.add_matrix("v.position_embd.weight", start + "pos_embed.weight", width, positions, {.keep_f32 = true});
  for (int64_t index = 0; index < tower.layers; ++index) {
    const std::string from = fmt::format("{}blocks.{}.", start, index);
    const std::string to = fmt::format("v.blk.{}.", index);
    add_layer_norm(to + "ln1", from + "norm1", width, plan);
    plan.add_linear(to + "attn_qkv", from + "attn.qkv", width, 3 * width, true);
    plan.add_linear(to + "attn_out", from + "attn.proj", width, width, true);
    add_layer_norm(to + "ln2", from + "norm2", width, plan);
    plan.add_linear(to + "ffn_up", from + "mlp.linear_fc1", width, tower.hidden, true);
    plan.add_linear(to + "ffn_down", from + "mlp.linear_fc2", tower.hidden, width, true);
  }

  const auto add_merger = [&](const std::string& first, const std::string& second, const std::string& from) {
    plan.add_linear(first, from + "linear_fc1", 4 * width, 4 * width, true);
    plan.add_linear(second, from + "linear_fc2", 4 * width, text_width(config), true);
  };
  add_layer_norm("v.post_ln", start + "merger.norm", width, plan);
  add_merger("mm.0", "mm.2", start + "merger.");
  std::vector<bool> is_tapped(tower.layers);
  for (int index = 0; const Json& tap : vision["deepstack_visual_indexes"].items()) {
    const int64_t layer = tap.integer();
    if (layer < 0 || layer >= tower.layers || is_tapped[layer]) tap.reject("is not one more of the layers");
    is_tapped[layer] = true;
    const std::string from = fmt::format("{}deepstack_merger_list.{}.", start, index++);
    const std::string to = fmt::format("v.deepstack.{}.", layer);
    add_layer_norm(to + "norm", from + "norm", 4 * width, plan);
    add_merger(to + "fc1", to + "fc2", from);
  }
  plan.set("vision.is_deepstack_layers", std::move(is_tapped));
}

void plan_lfm2(const Json& config, const Json& processor, Plan& plan) {
  const Json last_layer = config["vision_feature_layer"];
  if (last_layer && last_layer.integer() >= 0) last_layer.reject("must count from the end");
  const Tower tower = add_siglip(config["vision_config"].with_defaults(R"({"num_patches": 256, "patch_size": 16})"),
                                 plan, last_layer ? -(last_layer.integer() + 1) : 0);
  const int64_t side = read_merge(config["downsample_factor"], 2, plan);
  const int64_t token_pixels = side * side * tower.patch * tower.patch;
  const bool splits = processor["do_image_splitting"].flag_or(true);
  const int64_t filter = processor["resample"].count_or(2);  // Pillow's number
  if (filter > 3) processor["resample"].reject("must be 1, 2 or 3");
  processor["use_thumbnail"].require_flag(true);
  plan.set("vision.image_resize_algo", std::string(filter == 1 ? "lanczos" : filter == 2 ? "bilinear" : "bicubic"));
  plan.set_count("vision.image_min_pixels", processor["min_image_tokens"].count_or(64) * token_pixels);
  plan.set_count("vision.image_max_pixels", processor["max_image_tokens"].count_or(256) * token_pixels);
  plan.set_count("vision.preproc_min_tiles", splits ? processor["min_tiles"].count_or(2) : 1);
  plan.set_count("vision.preproc_max_tiles", splits ? processor["max_tiles"].count_or(10) : 1);
  plan.set_count("vision.preproc_tile_size", processor["tile_size"].count_or(512));
  plan.set("vision.preproc_max_pixels_tolerance", processor["max_pixels_tolerance"].positive_or(2));

  const std::string from = "model.multi_modal_projector.";
  const int64_t merged = tower.width * side * side;
  const int64_t hidden = config["projector_hidden_size"].count_or(2560);
  const bool bias = config["projector_bias"].flag_or(true);
  config["projector_hidden_act"].require_text("gelu");
  if (config["projector_use_layernorm"].flag_or(true))
    add_layer_norm("mm.input_norm", from + "layer_norm", merged, plan);
  plan.add_linear("mm.1", from + "linear_1", merged, hidden, bias);
  plan.add_linear("mm.2", from + "linear_2", hidden, text_width(config), bias);
}

struct Kind {
  std::string_view model_type;
  std::string_view projector_type;
  void (*plan)(const Json& config, const Json& processor, Plan& plan);
};
constexpr Kind kKinds[] = {{"gemma3", "gemma3", plan_gemma3},         {"gemma4", "gemma4v", plan_gemma4},
                           {"idefics3", "idefics3", plan_smolvlm},    {"lfm2_vl", "lfm2", plan_lfm2},
                           {"qwen3_5", "qwen3vl_merger", plan_qwen},  {"qwen3_5_moe", "qwen3vl_merger", plan_qwen},
                           {"qwen3_vl", "qwen3vl_merger", plan_qwen}, {"qwen3_vl_moe", "qwen3vl_merger", plan_qwen},
                           {"smolvlm", "idefics3", plan_smolvlm}};

const Kind* kind_of(const Json& config) {
  const auto* found = std::ranges::find(kKinds, config["model_type"].text(), &Kind::model_type);
  return found != std::end(kKinds) && config["vision_config"] ? found : nullptr;
}

std::vector<float> read_colors(const Json& given, float usual) {
  std::vector<float> values;
  for (const Json& value : given.items()) values.push_back(value.single());
  return given ? values : std::vector<float>(kColors, usual);
}

}  // namespace

bool has_vision_tower(const Json& config) { return kind_of(config) != nullptr; }

void plan_projector(const Json& config, const Json& processor, Plan& plan) {
  const Kind* kind = kind_of(config);
  if (kind == nullptr)
    fail("a model of type \"{}\" has no vision tower that is supported", config["model_type"].text());
  const bool normalizes = processor["do_normalize"].flag_or(kind->plan != plan_gemma4);
  plan.metadata().set("general.type", std::string("mmproj"));
  plan.set("has_vision_encoder", true);
  plan.set("projector_type", std::string(kind->projector_type));
  plan.set_count("vision.projection_dim", text_width(config));
  plan.set("vision.image_mean",
           normalizes ? read_colors(processor["image_mean"], 0.5F) : std::vector<float>(kColors, 0));
  plan.set("vision.image_std", normalizes ? read_colors(processor["image_std"], 0.5F) : std::vector<float>(kColors, 1));
  kind->plan(config, processor, plan);
}

}  // namespace quern::convert
