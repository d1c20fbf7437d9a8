#include <limits>

#include "formats/decode.h"
#include "formats/encode/groups.h"

namespace quern::encode {
namespace {

// Levels take a weight divided by its scale.
struct EvenLevels {
  float lowest;
  float highest;

  Lanes level(Lanes place) const { return rounded(clamped(place, lowest, highest)); }
  WholeLanes code(Lanes place) const { return __builtin_convertvector(level(place) - lowest, WholeLanes); }
};

// The borders between IQ4's levels are all multiples of a half, so a table at that spacing is exact.
struct Iq4Levels {
  static constexpr float lowest = decode::kIq4Levels.front();
  static constexpr float highest = decode::kIq4Levels.back();
  static constexpr int kCells = 2 * (highest - lowest) + 1;

  static constexpr auto kCodes = [] {
    std::array<uint8_t, kCells> codes = {};
    for (int cell = 0, code = 0; cell < kCells; ++cell) {
      if (code < 15 && cell + 2 * lowest >= decode::kIq4Levels[code] + decode::kIq4Levels[code + 1]) ++code;
      codes[cell] = code;
    }
    return codes;
  }();
  static constexpr auto kLevels = [] {
    std::array<float, kCells> levels = {};
    for (int cell = 0; cell < kCells; ++cell) levels[cell] = decode::kIq4Levels[kCodes[cell]];
    return levels;
  }();

  template <class Result, class Table>
  static Result look_up(const Table& table, Lanes place) {
    const auto cell = __builtin_convertvector((clamped(place, lowest, highest) - lowest) * 2, WholeLanes);
    return Result{table[cell[0]], table[cell[1]], table[cell[2]], table[cell[3]]};
  }
  Lanes level(Lanes place) const { return look_up<Lanes>(kLevels, place); }
  WholeLanes code(Lanes place) const { return look_up<WholeLanes>(kCodes, place); }
};

template <class Levels>
class Search {
 public:
  Search(const SignedGrid& grid, const SignedSweep& sweep, const Levels& levels, const Quads& quads)
      : grid_(grid), sweep_(sweep), levels_(levels), quads_(quads) {}

  Fit run() {
    grid_.scale_range == 0 ? fit_free_scales() : fit_whole_scales();
    for (int index = 0; index < quads_.size(); ++index) {
      const Lanes inverse = ratio(all(1), fit_.unit * scales_[index]);
      store(fit_.scales, index, scales_[index]);
      store_codes(fit_, index, quads_[index], [&](Lanes weights) { return levels_.code(weights * inverse); });
    }
    return fit_;
  }

 private:
  static Lanes peak(const Quad& quad) { return quad.most > -quad.least ? quad.most : quad.least; }

  [[gnu::always_inline]] Sums measure(const Quad& quad, Lanes scale) const {
    const Lanes inverse = ratio(all(1), scale);
    Sums sums;
    for (int i = 0; i < quad.size; ++i) {
      const Lanes level = levels_.level(quad.weights[i] * inverse);
      const Lanes miss = quad.weights[i] - scale * level;
      const Lanes costly_level = quad.costs[i] * level;
      sums.miss_miss += quad.costs[i] * miss * miss;
      sums.miss_level += costly_level * miss;
      sums.level_level += costly_level * level;
    }
    return sums;
  }

  template <class Try>
  void for_each_scale(const Quad& quad, const Try& try_scale) const {
    const float step = (sweep_.farthest - sweep_.nearest) / (sweep_.tries - 1);
    for (int i = 0; i < sweep_.tries; ++i) {
      const float reach = sweep_.nearest + step * i;
      try_scale(peak(quad) / (reach * levels_.lowest));
      if (sweep_.both_signs) try_scale(peak(quad) / (reach * levels_.highest));
    }
  }

  // A scale that is tried only picks the codes. It is judged by the best scale for those codes, which replaces it.
  void fit_free_scales() {
    for (int index = 0; index < quads_.size(); ++index) {
      const Quad& quad = quads_[index];
      Lanes best = {};
      Lanes min_error = all(std::numeric_limits<float>::max());
      for_each_scale(quad, [&](Lanes scale) {
        const Sums sums = measure(quad, scale);
        const Lanes change = ratio(sums.miss_level, sums.level_level);
        const Lanes error = sums.miss_miss - change * sums.miss_level;
        best = error < min_error ? scale + change : best;
        min_error = lesser(error, min_error);
      });
      scales_[index] = as_half(best);
    }
  }

  // Rounding a scale afterwards would spoil the codes that it was chosen for, so only storable scales are tried.
  void fit_whole_scales() {
    const float range = grid_.scale_range;
    float block_peak = 0;
    for (int index = 0; index < quads_.size(); ++index) {
      const Lanes peaks = peak(quads_[index]);
      for (int lane = 0; lane < kLanes; ++lane) {
        if (std::abs(peaks[lane]) > std::abs(block_peak)) block_peak = peaks[lane];
      }
    }
    // The widest group gets room for a coarser scale than its peak needs, since that is often the better one.
    const float unit = as_unit(block_peak / (levels_.lowest * -range * 0.9F));
    Lanes along = {};
    Lanes length = {};
    for (int index = 0; index < quads_.size(); ++index) {
      const Quad& quad = quads_[index];
      Lanes best = {};
      Lanes min_error = all(std::numeric_limits<float>::max());
      for_each_scale(quad, [&](Lanes scale) {
        const Lanes whole = rounded(clamped(ratio(scale, all(unit)), -range, range - 1));
        const Lanes error = measure(quad, unit * whole).miss_miss;
        best = error < min_error ? whole : best;
        min_error = lesser(error, min_error);
      });
      scales_[index] = best;
      const Sums sums = measure(quad, unit * best);
      along += best * sums.miss_level;
      length += best * best * sums.level_level;
    }
    // Least squares for the unit, with the codes and the whole numbers as they stand.
    fit_.unit = total(length) > 0 ? as_half(unit + total(along) / total(length)) : unit;
  }

  const SignedGrid& grid_;
  const SignedSweep& sweep_;
  const Levels levels_;
  const Quads& quads_;
  Lanes scales_[kMaxGroups / kLanes] = {};
  Fit fit_;
};

}  // namespace

Fit search(const SignedGrid& grid, const SignedSweep& sweep, std::span<const float> weights, const float* costs) {
  const Quads quads(grid.group, weights, costs);
  if (grid.iq4) return Search(grid, sweep, Iq4Levels{}, quads).run();
  const float lowest = grid.lowest;
  return Search(grid, sweep, EvenLevels{lowest, -lowest - 1}, quads).run();
}

}  // namespace quern::encode
