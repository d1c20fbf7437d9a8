#include "pictures/tiling.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/bits.h"

namespace quern::pictures {
namespace {

using Style = Tiling::Style;

// A number of tokens each way, as pixels. A very thin picture keeps one token of width, and gives up some length.
Size in_pixels(const Tiling& tiling, double across, double down) {
  int columns = std::max(static_cast<int>(across), 1);
  int rows = std::max(static_cast<int>(down), 1);
  int& shorter = columns < rows ? columns : rows;
  int& longer = columns < rows ? rows : columns;
  shorter = std::min(shorter, tiling.max_tokens);
  longer = std::min(longer, tiling.max_tokens / shorter);
  return {columns * tiling.token_side, rows * tiling.token_side};
}

// Halves round to even, as in Python.
double nearest_tokens(const Tiling& tiling, int pixels) {
  return std::nearbyint(static_cast<double>(pixels) / tiling.token_side);
}

// The nearest size in whole tokens, or if that is out of range the nearest that is within it.
Size fit(const Tiling& tiling, Size picture) {
  const double side = tiling.token_side;
  const double area = picture.area();
  const double least = tiling.style == Style::kLfm2 ? 1 : 0;
  const double across = std::max(nearest_tokens(tiling, picture.width), least);
  const double down = std::max(nearest_tokens(tiling, picture.height), least);
  if (across * down > tiling.max_tokens) {
    const double excess = std::sqrt(area / (tiling.max_tokens * side * side));
    return in_pixels(tiling, picture.width / excess / side, picture.height / excess / side);
  }
  if (across * down >= tiling.min_tokens) return in_pixels(tiling, across, down);
  const double growth = std::sqrt(tiling.min_tokens * side * side / area);
  return in_pixels(tiling, std::ceil(picture.width * growth / side), std::ceil(picture.height * growth / side));
}

// The largest size within the limit, even for a small picture.
Size fill(const Tiling& tiling, Size picture) {
  const double side = tiling.token_side;
  const double growth = std::sqrt(tiling.max_tokens * side * side / picture.area());
  const double across = std::floor(growth * picture.width / side);
  const double down = std::floor(growth * picture.height / side);
  const int length = std::max(picture.width, picture.height) / std::min(picture.width, picture.height);
  return in_pixels(tiling, down == 0 ? length : across, across == 0 ? length : down);
}

// The other side keeps the shape, and is then rounded up to a multiple of `step`.
Size with_long_side(Size size, int side, int step) {
  const double shape = static_cast<double>(size.width) / size.height;
  const auto rounded = [step](double length) { return static_cast<int>(round_up(static_cast<int>(length), step)); };
  return size.width >= size.height ? Size{side, std::max(rounded(side / shape), 1)}
                                   : Size{std::max(rounded(side * shape), 1), side};
}

Layout smolvlm_layout(const Tiling& tiling, Size picture) {
  const int side = tiling.tile_side;
  const Size tile = {side, side};
  const std::string whole = "<fake_token_around_image><global-img><image><fake_token_around_image>";
  if (tiling.long_side == 0) return {{{tile, tile}}, whole};
  const Size scaled = with_long_side(picture, tiling.long_side, 2);
  const Size stretched = with_long_side(scaled, round_up(tiling.long_side, side), side);
  const Size grid = {std::max(stretched.width / side, 1), std::max(stretched.height / side, 1)};
  Layout layout = {{{scaled}, {{grid.width * side, grid.height * side}, tile, true}}};
  if (grid.area() > 1) {
    for (int row = 1; row <= grid.height; ++row) {
      for (int column = 1; column <= grid.width; ++column)
        layout.markers += fmt::format("<fake_token_around_image><row_{}_col_{}><image>", row, column);
      layout.markers += '\n';
    }
    layout.markers += '\n';
    layout.views.push_back({tile, tile, true});
  }
  layout.markers += whole;
  return layout;
}

// The grid nearest to the picture's shape. Of equal ones, it is the largest that the picture would half fill.
Size nearest_grid(const Tiling& tiling, Size picture) {
  const double shape = static_cast<double>(picture.width) / picture.height;
  Size best = {1, 1};
  double least_error = std::numeric_limits<double>::infinity();
  for (int tiles = tiling.min_tiles; tiles <= tiling.max_tiles; ++tiles) {
    const bool half_filled = 2 * picture.area() > int64_t{tiles} * tiling.tile_side * tiling.tile_side;
    for (int columns = 1; columns <= tiles; ++columns) {
      if (tiles % columns != 0) continue;
      const int rows = tiles / columns;
      const double error = std::abs(shape - static_cast<double>(columns) / rows);
      if (error < least_error || (error == least_error && half_filled)) best = {columns, rows};
      least_error = std::min(least_error, error);
    }
  }
  return best;
}

Layout lfm2_layout(const Tiling& tiling, Size picture) {
  const double tokens =
      std::max(nearest_tokens(tiling, picture.width), 0.5) * std::max(nearest_tokens(tiling, picture.height), 0.5);
  const Size grid = tokens > tiling.max_tokens * tiling.tolerance ? nearest_grid(tiling, picture) : Size{1, 1};
  const int side = tiling.tile_side;
  Layout layout = {.markers = "<|image_start|>"};
  if (grid.area() > 1) {
    layout.views.push_back({{grid.width * side, grid.height * side}, {side, side}});
    for (int tile = 0; tile < grid.area(); ++tile)
      layout.markers += fmt::format("<|img_row_{}_col_{}|><image>", tile / grid.width + 1, tile % grid.width + 1);
    layout.markers += "<|img_thumbnail|>";
  }
  const Size fitted = fit(tiling, picture);
  layout.views.push_back({fitted, fitted});
  layout.markers += "<image><|image_end|>";
  return layout;
}

Layout one_tile(Size size, std::string markers) { return {{{size, size}}, std::move(markers)}; }

}  // namespace

void Tiling::limit_tokens(int least, int most) {
  if (style == Style::kSmolVlm && most > 0) {
    // A square of tiles, and one more for the whole picture.
    const int tiles = most / most_tile_tokens() - 1;
    long_side = std::min(long_side, tile_side * static_cast<int>(std::sqrt(std::max(tiles, 1))));
  }
  if (max_tokens == 0) return;
  max_tokens = most > 0 ? most : std::max(max_tokens, least);
  min_tokens = std::min(least > 0 ? least : min_tokens, max_tokens);
}

int Tiling::most_tile_tokens() const { return std::max(max_tokens, tile_side / token_side * (tile_side / token_side)); }

Tiling::Anchor Tiling::anchor() const {
  switch (style) {
    case Style::kGemma3: return {"<start_of_image>", true};
    case Style::kGemma4: return {"<|image>", true};
    case Style::kQwen: return {"<|image_pad|>", false};
    default: return {"<image>", false};
  }
}

std::vector<Size> Layout::tiles() const {
  std::vector<Size> all;
  for (const View& view : views) {
    if (view.tile.area() > 0) all.insert(all.end(), view.size.area() / view.tile.area(), view.tile);
  }
  return all;
}

Layout plan_layout(const Tiling& tiling, Size picture) {
  switch (tiling.style) {
    case Style::kSmolVlm: return smolvlm_layout(tiling, picture);
    case Style::kGemma3:
      return one_tile({tiling.tile_side, tiling.tile_side}, "\n\n<start_of_image><end_of_image>\n\n");
    case Style::kGemma4: return one_tile(fill(tiling, picture), "<|image><image|>");
    case Style::kQwen: return one_tile(fit(tiling, picture), "<|vision_start|><|image_pad|><|vision_end|>");
    default: return lfm2_layout(tiling, picture);
  }
}

std::vector<Image> cut_tiles(const Image& picture, const Layout& layout, Filter filter) {
  std::vector<Image> tiles;
  Image scaled;
  for (const auto& [size, tile, from_previous] : layout.views) {
    scaled = resize(from_previous ? scaled : picture, size, filter);
    for (int top = 0; tile.area() > 0 && top < size.height; top += tile.height) {
      for (int left = 0; left < size.width; left += tile.width) {
        Image& cut = tiles.emplace_back(tile);
        for (int y = 0; y < tile.height; ++y) std::copy_n(scaled.at(left, top + y), tile.width * kColors, cut.at(0, y));
      }
    }
  }
  return tiles;
}

}  // namespace quern::pictures
