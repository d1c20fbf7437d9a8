// The pictures in a prompt, as the engine sees them.
#pragma once

#include <array>
#include <functional>
#include <list>
#include <memory>
#include <vector>

#include "base/token.h"
#include "engine/owner.h"
#include "program/tile.h"

namespace quern {

using TileFeatures = std::shared_ptr<const std::vector<float>>;

struct PromptTile {
  using Digest = std::array<uint8_t, 32>;

  int position = 0;
  int columns = 0;
  int rows = 0;
  Digest digest = {};  // cryptographic, of all that its features depend on
  // Gives the features of its tokens. It runs between steps, and only if a step needs them.
  std::function<std::vector<float>()> encode;
};

// Fails unless they lie in order, and before `end`.
std::vector<Tile> place_tiles(std::span<const PromptTile> tiles, int end);

// All pictures have the same tokens. In the result, those of each tile are negative numbers from its digest.
std::vector<Token> with_tile_digests(std::vector<Token> tokens, std::span<const PromptTile> tiles);

// The features of the tiles that were used last, for a picture that comes again after other text.
class TileCache {
 public:
  static constexpr int64_t kMaxBytes = 128 << 20;

  // Encodes the tile, unless `may_reuse` and it is kept.
  TileFeatures features(const Owner& owner, const PromptTile& tile, bool may_reuse);
  int64_t encoded() const { return encoded_; }
  void clear() {
    entries_.clear();
    bytes_ = 0;
  }

 private:
  struct Entry {
    std::pair<Owner, PromptTile::Digest> key;
    TileFeatures features;
  };
  static constexpr size_t kMaxEntries = 1024;

  std::list<Entry> entries_;  // the latest first
  int64_t bytes_ = 0;
  int64_t encoded_ = 0;
};

}  // namespace quern
