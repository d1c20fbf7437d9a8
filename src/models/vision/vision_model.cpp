// Each family's settings, and its projector.
#include "models/vision/vision_model.h"

#include <cmath>
#include <cstring>

#include "base/error.h"
#include "base/strings.h"
#include "models/vision/towers.h"

namespace quern {
namespace models {
namespace {

using pictures::Filter;
using Style = pictures::Tiling::Style;

constexpr Range kPatchSide = {1, 64};
constexpr Range kMergedSide = {1, 16};
constexpr Range kPictureSide = {1, 1 << 13};
constexpr Range kTiles = {1, 64};
constexpr Activation kExact = {Activation::kGeluErf};

struct Parts {
  Builder tower;
  Builder projector;  // its tensors have their whole names
  VisionModel& vision;
  Activation activation;  // of the tower

  const Keys& keys() const { return tower.keys(); }
};

void set_style(const Parts& parts, Style style, Filter filter, std::string_view merge_key, int usual_merge) {
  VisionModel& vision = parts.vision;
  vision.merged_side = parts.keys().size(merge_key, kMergedSide, usual_merge);
  vision.tiling = {style, filter, vision.patch_side * vision.merged_side};
}

void read_tile_side(const Parts& parts, std::string_view key, std::optional<int> fallback = {}) {
  pictures::Tiling& tiling = parts.vision.tiling;
  tiling.tile_side = parts.keys().size(key, kPictureSide, fallback);
  if (tiling.tile_side % tiling.token_side != 0)
    parts.keys().reject(key, fmt::format("it must be a multiple of a token's {} pixels", tiling.token_side));
}

void read_token_range(const Parts& parts, int least, int most) {
  pictures::Tiling& tiling = parts.vision.tiling;
  const int pixels = tiling.token_side * tiling.token_side;
  const auto tokens = [&](std::string_view key, int usual) {
    return parts.keys().has(key) ? std::clamp(parts.keys().size(key, kPositions) / pixels, 1, kMaxTileTokens) : usual;
  };
  tiling.max_tokens = tokens("image_max_pixels", most);
  tiling.min_tokens = std::min(tokens("image_min_pixels", least), tiling.max_tokens);
}

void read_square_positions(const Parts& parts, PositionTable::Kind kind) {
  const int rows = parts.tower.rows("position_embd");
  const auto side = static_cast<int>(std::sqrt(rows));
  parts.vision.positions = {kind, parts.tower.matrix("position_embd", parts.tower.width(), side * side), side};
}

// Returns the part of it that comes from the tower's last layer.
Value add_input(const Parts& parts) {
  const VisionModel& vision = parts.vision;
  const int64_t width = int64_t{parts.tower.width()} * (vision.averages ? 1 : vision.merged_side * vision.merged_side);
  if (width * (1 + vision.deep_layers) > kWidth.high) fail("the projector's input is too wide");
  Program& program = parts.projector.program();
  program.input = parts.projector.value(width * (1 + vision.deep_layers));
  return program.input->slice(0, width);
}

// Writes part `index` of the embedding.
void add_output(const Parts& parts, Value in, std::optional<Norm> norm, Product product, int index = 0) {
  Program& program = parts.projector.program();
  const auto width = static_cast<int>(product.weight.rows());
  if (index == 0) program.embedding = parts.projector.value(width * (1 + parts.vision.deep_layers));
  parts.projector.add(
      Linear{in, norm, {{std::move(product), {}, 0, false, program.embedding.slice(index * width, width)}}});
}

Product matrix_of(const Builder& projector, std::string_view name, Value in, Activation activation = {}) {
  return projector.product(name, in.width, projector.rows(name), activation);
}

void add_two_layers(const Parts& parts, Value in, std::optional<Norm> norm, std::string_view first,
                    std::string_view second, int index = 0) {
  const Builder& projector = parts.projector;
  Linear linear = {in, norm};
  const Value hidden = projector.project(linear, matrix_of(projector, first, in, kExact));
  projector.add(std::move(linear));
  const int width = index == 0 ? projector.rows(second) : parts.vision.text_width();
  add_output(parts, hidden, std::nullopt, projector.product(second, hidden.width, width), index);
}

Norm layer_norm(const Builder& projector, const std::string& name, int width, float epsilon) {
  return {projector.vector(name + ".weight", width), projector.vector(name + ".bias", width), epsilon, true};
}

void build_smolvlm(const Parts& parts) {
  set_style(parts, Style::kSmolVlm, Filter::kLanczos, "projector.scale_factor", 2);
  read_tile_side(parts, "image_size");
  pictures::Tiling& tiling = parts.vision.tiling;
  tiling.long_side = parts.keys().size("preproc_image_size", {0, std::min(kPictureSide.high, 8 * tiling.tile_side)}, 0);
  read_square_positions(parts, PositionTable::Kind::kResized);
  build_siglip_tower(parts.tower, parts.vision, parts.activation, false);
  const Value in = add_input(parts);
  add_output(parts, in, std::nullopt, matrix_of(parts.projector, "mm.model.fc", in));
}

void build_gemma3(const Parts& parts) {
  set_style(parts, Style::kGemma3, Filter::kBilinear, "projector.scale_factor", 4);
  read_tile_side(parts, "image_size");
  read_square_positions(parts, PositionTable::Kind::kResized);
  build_siglip_tower(parts.tower, parts.vision, parts.activation, false);
  parts.vision.averages = true;
  const Value in = add_input(parts);

  // The matrix is stored transposed.
  constexpr std::string_view kName = "mm.input_projection.weight";
  const int rows = parts.keys().size("projection_dim", kWidth);
  const std::vector<float> stored = parts.projector.floats(kName, {rows, in.width});
  uint8_t* bytes = parts.vision.rearranged.emplace_back(stored.size() * sizeof(float)).data();
  for (size_t i = 0; i < stored.size(); ++i)
    std::memcpy(bytes + (i % rows * in.width + i / rows) * sizeof(float), &stored[i], sizeof(float));
  add_output(parts, in, parts.projector.rms_norm("mm.soft_emb_norm"),
             {{std::string(kName), WeightType::kF32, {in.width, rows, 1, 1}, bytes}});
}

void build_gemma4(const Parts& parts) {
  VisionModel& vision = parts.vision;
  set_style(parts, Style::kGemma4, Filter::kBicubic, "projector.scale_factor", 3);
  read_token_range(parts, 1, 280);
  // The tower takes 2 x - 1.
  for (int color = 0; color < pictures::kColors; ++color) vision.mean[color] += vision.deviation[color] /= 2;
  const int width = parts.tower.width();
  const int side = parts.tower.rows("position_embd");
  vision.positions = {PositionTable::Kind::kColumnsAndRows,
                      parts.tower.tensor("position_embd.weight", {width, side, 2, 1}), side};
  build_gemma4_tower(parts.tower, vision);

  vision.averages = true;
  const bool standardizes = parts.tower.has("std_scale");
  vision.average_scale = standardizes ? parts.tower.floats("std_scale", {width}) : std::vector<float>(width, 1);
  vision.average_offset = standardizes ? parts.tower.floats("std_bias", {width}) : std::vector<float>(width);
  for (int i = 0; i < width; ++i) {
    vision.average_offset[i] *= -vision.average_scale[i];
    vision.average_scale[i] *= std::sqrt(static_cast<float>(width));
  }
  const Value in = add_input(parts);
  add_output(parts, in, Norm{.epsilon = parts.tower.epsilon()}, matrix_of(parts.projector, "mm.input_projection", in));
}

void build_qwen(const Parts& parts) {
  set_style(parts, Style::kQwen, Filter::kBicubic, "spatial_merge_size", 2);
  read_token_range(parts, 8, 4096);
  read_square_positions(parts, PositionTable::Kind::kCornersAligned);
  build_siglip_tower(parts.tower, parts.vision, parts.activation, true);
  const Value in = add_input(parts);
  add_two_layers(parts, in, std::nullopt, "mm.0", "mm.2");
  for (int index = 1; const int layer : deep_layers_of(parts.tower)) {
    const std::string name = fmt::format("v.deepstack.{}.", layer);
    add_two_layers(parts, in.slice(index * in.width, in.width),
                   layer_norm(parts.projector, name + "norm", in.width, parts.tower.epsilon()), name + "fc1",
                   name + "fc2", index);
    ++index;
  }
}

void build_lfm2(const Parts& parts) {
  const Keys& keys = parts.keys();
  const std::string_view filter = keys.text("image_resize_algo", "bilinear");
  if (filter != "bilinear" && filter != "bicubic" && filter != "lanczos")
    keys.reject("image_resize_algo", "it must be bilinear, bicubic or lanczos");
  set_style(parts, Style::kLfm2,
            filter == "bilinear"  ? Filter::kBilinear
            : filter == "bicubic" ? Filter::kBicubic
                                  : Filter::kLanczos,
            "projector.scale_factor", 2);
  read_tile_side(parts, "preproc_tile_size", 512);
  read_token_range(parts, 64, 256);
  pictures::Tiling& tiling = parts.vision.tiling;
  tiling.min_tiles = keys.size("preproc_min_tiles", kTiles, 2);
  tiling.max_tiles = keys.size("preproc_max_tiles", kTiles, 10);
  tiling.tolerance = keys.positive("preproc_max_pixels_tolerance", 2);
  read_square_positions(parts, PositionTable::Kind::kResized);
  build_siglip_tower(parts.tower, parts.vision, parts.activation, false);
  const Value in = add_input(parts);
  std::optional<Norm> norm;
  if (parts.projector.has("mm.input_norm.weight")) norm = layer_norm(parts.projector, "mm.input_norm", in.width, 1e-5F);
  add_two_layers(parts, in, norm, "mm.1", "mm.2");
}

struct Kind {
  std::string_view name;
  void (*build)(const Parts& parts);
};
constexpr Kind kKinds[] = {{"gemma3", build_gemma3},
                           {"gemma4v", build_gemma4},
                           {"idefics3", build_smolvlm},
                           {"lfm2", build_lfm2},
                           {"qwen3vl_merger", build_qwen}};

const Kind& kind_of(const gguf::Metadata& metadata) {
  if (metadata.flag("clip.has_vision_encoder") == false) fail("it has no vision encoder, and sound is not supported");
  const std::string_view name =
      metadata.text("clip.vision.projector_type").value_or(metadata.text("clip.projector_type").value_or("mlp"));
  Names known;
  for (const Kind& kind : kKinds) {
    if (kind.name == name) return kind;
    known.emplace_back(kind.name);
  }
  fail("projectors of the type {} are not supported; those that are: {}", gguf::describe(std::string(name)),
       joined(known));
}

std::array<float, pictures::kColors> read_colors(const gguf::Metadata& metadata, const Keys& keys, std::string_view key,
                                                 float least) {
  const std::vector<float>* values = metadata.reals(fmt::format("clip.vision.{}", key));
  const auto is_sound = [least](float value) { return value >= least && value <= 1; };
  if (values == nullptr || values->size() != pictures::kColors || !std::ranges::all_of(*values, is_sound))
    keys.reject(key, "it must have a number between 0 and 1 for each of three colours");
  return {(*values)[0], (*values)[1], (*values)[2]};
}

void refuse_unused(const gguf::File& file, const Builder& tower) {
  for (const Tensor& tensor : file.tensors()) {
    std::string_view name = tensor.name;
    if (tower.has_used(tensor) || name.starts_with("a.") || name.starts_with("mm.a.")) continue;
    // A model may take its features from a layer before the last.
    if (take_prefix(name, "v.blk.") && parse_integer<int>(name.substr(0, name.find('.'))) >= tower.layers()) continue;
    fail("tensor {} has no place in this projector as Quern runs it, and without it the results could be wrong",
         tensor.name);
  }
}

}  // namespace
}  // namespace models

bool is_projector(const gguf::File& file) { return file.metadata().text("general.architecture") == "clip"; }

VisionModel build_vision_model(const gguf::File& file, PictureTokenLimits limits) {
  using namespace models;
  if (!is_projector(file)) fail("it is no projector; such a file's name usually starts with mmproj");
  const gguf::Metadata& metadata = file.metadata();
  const Kind& kind = kind_of(metadata);
  const gguf::Metadata no_overrides;
  const Keys keys(metadata, no_overrides, "clip.vision");
  VisionModel vision = {.kind = std::string(kind.name),
                        .patch_side = keys.size("patch_size", kPatchSide),
                        .mean = read_colors(metadata, keys, "image_mean", 0),
                        .deviation = read_colors(metadata, keys, "image_std", 1e-3F)};
  const Builder whole(file, keys, vision.tower, 1e-6F, 1);
  const Activation activation =
      metadata.flag("clip.use_silu") == true ? Activation{Activation::kSilu} : Activation{Activation::kGelu};
  kind.build({whole.within("v."), whole.into(vision.projector), vision, activation});
  Program& projector = vision.projector;
  projector.logits = projector.add_value(1);
  projector.ops.emplace_back(
      Elementwise{.in = projector.embedding.slice(0, 1), .out = projector.logits});  // never runs
  refuse_unused(file, whole);

  pictures::Tiling& tiling = vision.tiling;
  if (limits.most > 0 && limits.least > limits.most)
    fail("a picture cannot have at least {} tokens and at most {}", limits.least, limits.most);
  tiling.limit_tokens(limits.least, limits.most);
  // The thinnest picture must stay within the tables.
  if (vision.positions.kind == PositionTable::Kind::kColumnsAndRows)
    tiling.max_tokens = std::min(tiling.max_tokens, vision.positions.side / vision.merged_side);
  const int tokens = tiling.most_tile_tokens();
  if (tokens < 1 || tokens > kMaxTileTokens)
    fail("a tile would have {} tokens; 1 to {} are allowed", tokens, kMaxTileTokens);
  return vision;
}

}  // namespace quern
