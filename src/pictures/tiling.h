// How each family scales a picture, cuts it into tiles for its vision encoder, and frames those in a prompt.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "pictures/resize.h"

namespace quern::pictures {

struct Tiling {
  enum class Style { kSmolVlm, kGemma3, kGemma4, kQwen, kLfm2 };

  Style style = Style::kSmolVlm;
  Filter filter = Filter::kBilinear;
  int token_side = 0;  // in pixels, as are the next two
  int tile_side = 0;   // of the tiles whose size is fixed; 0 if there are none
  int long_side = 0;   // SmolVLM scales every picture to this first; 0 for one tile
  int min_tokens = 0;  // of a tile that keeps the picture's shape
  int max_tokens = 0;
  // LFM2 also cuts up a picture of over `tolerance` times `max_tokens`.
  int min_tiles = 1;
  int max_tiles = 1;
  float tolerance = 0;

  // Follows the user's limits on a picture's tokens, as far as the style can. 0 leaves one as it is.
  void limit_tokens(int least, int most);
  int most_tile_tokens() const;

  // The marker that stands for each tile in Layout::markers. A tile's tokens follow it, or else are copies of it.
  struct Anchor {
    std::string_view marker;
    bool opens;
  };
  Anchor anchor() const;
};

struct Layout {
  // A scaled copy of the picture.
  struct View {
    Size size;
    Size tile;                   // it is cut row by row into tiles of this size, or not at all if that is 0
    bool from_previous = false;  // it is scaled from the view before it, and not from the picture
  };

  std::vector<View> views;
  std::string markers;

  std::vector<Size> tiles() const;
};

Layout plan_layout(const Tiling& tiling, Size picture);
std::vector<Image> cut_tiles(const Image& picture, const Layout& layout, Filter filter);

}  // namespace quern::pictures
