// Prompts with tiles whose features are random, for a language model without its projector.
#pragma once

#include "engine/harness.h"
#include "models/vision/vision_model.h"

namespace quern::test {

inline const std::vector<std::string> kPictureFamilies = {"llama", "gemma3", "gemma4", "lfm2", "qwen3vl", "qwen35"};

class PictureModel : public Loaded {
 public:
  explicit PictureModel(const std::string& name) : Loaded(name) {
    using Style = pictures::Tiling::Style;
    VisionModel vision = {.deep_layers = name == "qwen3vl" ? 1 : 0};
    vision.tiling = {.style = name == "llama"    ? Style::kSmolVlm
                              : name == "gemma3" ? Style::kGemma3
                              : name == "gemma4" ? Style::kGemma4
                              : name == "lfm2"   ? Style::kLfm2
                                                 : Style::kQwen,
                     .token_side = 1,
                     .max_tokens = 70};
    features_ = vision.projector.embedding.width = program().embedding.width * (1 + vision.deep_layers);
    gguf::Metadata keys;
    keys.set(name + ".rope.dimension_sections", std::vector<int32_t>{3, 3, 2, 0});
    add_picture_inputs(vision, keys, program());
  }

  // Tiles of one seed are alike.
  PromptTile tile(int position, int columns, int rows, uint8_t seed) const {
    return {position, columns, rows, {1, 2, 3, 4, 5, seed}, [count = columns * rows * features_, seed] {
              std::mt19937 random(seed);
              std::vector<float> features(count);
              for (float& feature : features) feature = static_cast<float>(random() % 2001) / 1000 - 1;
              return features;
            }};
  }

  // Asks for the last `kRows` rows of logits of a prompt with three tiles.
  static constexpr int kRows = 6;
  Request asking(Rows& rows, uint8_t last_seed = 3, int length = 140) const {
    Request request = Runner::asking(first(random_tokens(200), length), kRows, rows);
    request.tiles = {tile(5, 7, 10, 1), tile(75, 3, 2, 2), tile(90, 9, 4, last_seed)};
    return request;
  }

 private:
  int features_;
};

}  // namespace quern::test
