// A projector file (llama.cpp's mmproj), which turns a tile of a picture into tokens for a language model.
#pragma once

#include <array>
#include <list>

#include "gguf/reader.h"
#include "pictures/tiling.h"
#include "program/program.h"

namespace quern {

// The tower's learned positions.
struct PositionTable {
  enum class Kind {
    kResized,         // a square of patches, which is resized as a picture is
    kCornersAligned,  // the same, but interpolated between its corners
    kColumnsAndRows,  // a table for columns above one for rows; a patch gets the sum
  };

  Kind kind = Kind::kResized;
  Tensor table;
  int side = 0;
};

// Its tensors point into the file, which must outlive it.
struct VisionModel {
  std::string kind;  // as the file names it
  pictures::Tiling tiling;
  int patch_side = 0;
  int merged_side = 0;  // a token is made of a square of this many patches each way

  // A patch's input is [colour][y][x] of (byte / 255 - mean) / deviation, and then its position's embedding. The
  // tower's embedding is its last hidden state, and then those of the `deep_layers` that it taps.
  std::array<float, pictures::kColors> mean = {};
  std::array<float, pictures::kColors> deviation = {};
  PositionTable positions;
  Program tower;
  int deep_layers = 0;

  // For each of those states, a token's input holds its patches side by side, or else their average. The projector's
  // embedding holds the token's own, and then what is added after each of the language model's first `deep_layers`.
  bool averages = false;
  std::vector<float> average_scale;  // if set, an average becomes average * scale + offset
  std::vector<float> average_offset;
  Program projector;

  std::list<std::vector<uint8_t>> rearranged;  // the bytes of tensors that the file holds in another order

  int tower_width() const { return tower.embedding.width / (1 + deep_layers); }
  int text_width() const { return projector.embedding.width / (1 + deep_layers); }
};

// 0 leaves the model's own.
struct PictureTokenLimits {
  int least = 0;
  int most = 0;
};
inline constexpr int kMaxTileTokens = 1 << 14;

bool is_projector(const gguf::File& file);
VisionModel build_vision_model(const gguf::File& file, PictureTokenLimits limits = {});

// Makes a language model's program take the tiles of `vision`. Its results for text stay the same. Fails if the two do
// not belong together. It comes before any drafter is added.
void add_picture_inputs(const VisionModel& vision, const gguf::Metadata& metadata, Program& program);

}  // namespace quern
