#include "engine/prompt_tiles.h"

#include <limits>

#include "base/bits.h"
#include "base/error.h"

namespace quern {

std::vector<Tile> place_tiles(std::span<const PromptTile> tiles, int end) {
  std::vector<Tile> placed;
  for (const PromptTile& tile : tiles) {
    const int first_free = placed.empty() ? 0 : placed.back().end();
    if (tile.columns < 1 || tile.rows < 1 || tile.position < first_free ||
        tile.position + int64_t{tile.columns} * tile.rows > end)
      fail("a picture must lie within the prompt, before the tokens whose logits are wanted");
    placed.push_back({tile.position, tile.columns, tile.rows, coordinates_of(placed, tile.position)[0]});
  }
  return placed;
}

std::vector<Token> with_tile_digests(std::vector<Token> tokens, std::span<const PromptTile> tiles) {
  for (const PromptTile& tile : tiles) {
    for (int i = 0; i < tile.columns * tile.rows; ++i) {
      const auto part = read_as<Token>(&tile.digest[i * sizeof(Token) % tile.digest.size()]);
      tokens[tile.position + i] = part | std::numeric_limits<Token>::min();
    }
  }
  return tokens;
}

TileFeatures TileCache::features(const Owner& owner, const PromptTile& tile, bool may_reuse) {
  const auto bytes_of = [](const Entry& entry) { return std::span(*entry.features).size_bytes(); };
  const std::pair key(owner, tile.digest);
  const auto found = std::ranges::find(entries_, key, &Entry::key);
  if (found != entries_.end() && may_reuse) {
    entries_.splice(entries_.begin(), entries_, found);
    return found->features;
  }
  auto features = std::make_shared<const std::vector<float>>(tile.encode());
  ++encoded_;
  if (found == entries_.end()) bytes_ += bytes_of(entries_.emplace_front(Entry{key, features}));
  for (; bytes_ > kMaxBytes || entries_.size() > kMaxEntries; entries_.pop_back()) bytes_ -= bytes_of(entries_.back());
  return features;
}

}  // namespace quern
