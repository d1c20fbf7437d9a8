#include <limits>

#include "formats/encode/groups.h"

namespace quern::encode {
namespace {

// Four groups' values: scale * level + offset.
struct Line {
  Lanes scale = {};
  Lanes offset = {};
};

// The best of the lines offered, lane by lane.
struct Best {
  Line line;
  Lanes error = all(std::numeric_limits<float>::max());

  void offer(const Line& other, Lanes other_error) {
    const WholeLanes better = other_error < error;
    line = {better ? other.scale : line.scale, better ? other.offset : line.offset};
    error = lesser(other_error, error);
  }
};

class Search {
 public:
  Search(const OffsetGrid& grid, const OffsetSweep& sweep, const Quads& quads)
      : grid_(grid), sweep_(sweep), highest_(grid.highest), quads_(quads) {}

  Fit run() {
    for (int index = 0; index < quads_.size(); ++index) lines_[index] = free_line(quads_[index]);
    if (has_units()) {
      make_whole();
      refit_units();
      for (int index = 0; index < quads_.size(); ++index) lines_[index] = best_near(quads_[index], lines_[index]);
      refit_units();
    }
    for (int index = 0; index < quads_.size(); ++index) {
      if (!has_units()) lines_[index] = {as_half(lines_[index].scale), as_half(lines_[index].offset)};
      store(fit_.scales, index, lines_[index].scale);
      store(fit_.offsets, index, lines_[index].offset);
      const Line line = in_units(lines_[index]);
      const Lanes inverse = ratio(all(1), line.scale);
      store_codes(fit_, index, quads_[index], [&](Lanes weights) {
        return __builtin_convertvector(level_at((weights - line.offset) * inverse), WholeLanes);
      });
    }
    return fit_;
  }

 private:
  // Such a format has one sign for all of a block's offsets, so none may be positive.
  bool has_units() const { return grid_.max_scale != 0; }
  Line in_units(const Line& whole) const { return {fit_.unit * whole.scale, fit_.offset_unit * whole.offset}; }
  Lanes level_at(Lanes place) const { return rounded(clamped(place, 0, highest_)); }
  Lanes storable(Lanes value) const { return rounded(clamped(value, 0, grid_.max_scale)); }

  // Inlined so that each caller pays only for the sums that it reads.
  [[gnu::always_inline]] Sums measure(const Quad& quad, const Line& line) const {
    const Lanes inverse = ratio(all(1), line.scale);
    Sums sums;
    for (int i = 0; i < quad.size; ++i) {
      const Lanes above = quad.weights[i] - line.offset;
      const Lanes level = level_at(above * inverse);
      const Lanes miss = above - line.scale * level;
      const Lanes costly_miss = quad.costs[i] * miss;
      const Lanes costly_level = quad.costs[i] * level;
      sums.miss_miss += costly_miss * miss;
      sums.miss_level += costly_miss * level;
      sums.level_level += costly_level * level;
      sums.miss += costly_miss;
      sums.level += costly_level;
    }
    return sums;
  }

  // `line` only picks the codes. What is offered is the best line through them.
  void offer_refitted(const Quad& quad, const Line& line, Best& best) const {
    const Sums sums = measure(quad, line);
    const Lanes mean_level = ratio(sums.level, quad.total_cost);
    const Lanes spread = sums.level_level - mean_level * sums.level;
    // With nearly all of the cost on one level, `spread` is only rounding error.
    Lanes tilt = spread > 1e-4F * sums.level_level ? ratio(sums.miss_level - mean_level * sums.miss, spread) : all(0);
    Lanes shift = ratio(sums.miss, quad.total_cost) - tilt * mean_level;
    if (has_units()) {
      const WholeLanes positive = line.offset + shift > all(0);
      shift = positive ? -line.offset : shift;
      tilt = positive ? ratio(sums.miss_level - shift * sums.level, sums.level_level) : tilt;
    }
    const Lanes gain = tilt * (2 * (sums.miss_level - shift * sums.level) - tilt * sums.level_level) +
                       shift * (2 * sums.miss - shift * quad.total_cost);
    best.offer({line.scale + tilt, line.offset + shift}, sums.miss_miss - gain);
  }

  Line free_line(const Quad& quad) const {
    const Lanes least = has_units() ? lesser(quad.least, all(0)) : quad.least;
    const float stride = (sweep_.outside + sweep_.inside) / (sweep_.tries - 1);
    Best best;
    for (int low = 0; low < sweep_.tries; ++low) {
      for (int high = 0; high < sweep_.tries; ++high) {
        const float below = stride * low - sweep_.outside;
        const float above = stride * high - sweep_.outside;
        const Lanes scale = (quad.most - least) / (highest_ + below + above);
        offer_refitted(quad, {scale, least + below * scale}, best);
      }
    }
    return best.line;
  }

  // Picks the units, and turns each free line into the best whole numbers near it.
  void make_whole() {
    float scale = 0;
    float offset = 0;
    for (int index = 0; index < quads_.size(); ++index) {
      for (int lane = 0; lane < kLanes; ++lane) {
        scale = std::max(scale, lines_[index].scale[lane]);
        offset = std::min(offset, lines_[index].offset[lane]);
      }
    }
    fit_.unit = as_unit(scale / grid_.max_scale);
    fit_.offset_unit = as_unit(offset / grid_.max_scale);
    for (int index = 0; index < quads_.size(); ++index) {
      const Line line = {ratio(lines_[index].scale, all(fit_.unit)),
                         ratio(lines_[index].offset, all(fit_.offset_unit))};
      lines_[index] = best_near(quads_[index], line);
    }
  }

  // Tries whole scales next to `start`. The offsets tried with each are those that keep the grid's middle
  // nearly in place, since any other would move every value the same way.
  Line best_near(const Quad& quad, const Line& start) const {
    const Lanes offset_per_scale = ratio(all(-fit_.unit * highest_ / 2), all(fit_.offset_unit));
    Best best;
    for (const float scale_step : {0.0F, -1.0F, 1.0F}) {
      const Lanes scale = storable(start.scale + scale_step);
      const Lanes offset = start.offset + (scale - start.scale) * offset_per_scale;
      for (const float offset_step : {0.0F, -1.0F, 1.0F}) {
        const Line whole = {scale, storable(offset + offset_step)};
        best.offer(whole, measure(quad, in_units(whole)).miss_miss);
      }
    }
    return best.line;
  }

  // Least squares for both units, with the codes and the whole numbers as they stand.
  void refit_units() {
    double scale_scale = 0;
    double scale_offset = 0;
    double offset_offset = 0;
    double scale_miss = 0;
    double offset_miss = 0;
    for (int index = 0; index < quads_.size(); ++index) {
      const auto [scale, offset] = lines_[index];
      const Sums sums = measure(quads_[index], in_units(lines_[index]));
      scale_scale += total(scale * scale * sums.level_level);
      scale_offset += total(scale * offset * sums.level);
      offset_offset += total(offset * offset * quads_[index].total_cost);
      scale_miss += total(scale * sums.miss_level);
      offset_miss += total(offset * sums.miss);
    }
    const double determinant = scale_scale * offset_offset - scale_offset * scale_offset;
    if (determinant <= 1e-4 * scale_scale * offset_offset) return;
    fit_.unit = as_half(fit_.unit + (scale_miss * offset_offset - offset_miss * scale_offset) / determinant);
    fit_.offset_unit =
        as_half(fit_.offset_unit + (offset_miss * scale_scale - scale_miss * scale_offset) / determinant);
  }

  const OffsetGrid& grid_;
  const OffsetSweep& sweep_;
  const float highest_;
  const Quads& quads_;
  Line lines_[kMaxGroups / kLanes];
  Fit fit_;
};

}  // namespace

Fit search(const OffsetGrid& grid, const OffsetSweep& sweep, std::span<const float> weights, const float* costs) {
  const Quads quads(grid.group, weights, costs);
  return Search(grid, sweep, quads).run();
}

}  // namespace quern::encode
