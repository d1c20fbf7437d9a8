// How keys and values are rounded to 4 bits, on any back end that can.
//
// A head first goes through a Hadamard transform, which spreads its few large features over all of them. Each block is
// then a scale in F16 times whole levels from -8 to 7. The levels are those that lie closest to the block in direction,
// among a few tries. The scale leaves the error at right angles to the block, so that rounding does not shrink the
// scores of the queries that point its way.
#pragma once

#include "formats/weight_type.h"

namespace quern {

struct KvCache;

inline constexpr int kKvBlock = 32;  // features that share a scale, in Q8_0 too

// The tries: where the feature of the largest size falls, before it is rounded and clamped.
inline constexpr float kExtremeLevels[] = {-7.0F, -7.3F, -7.6F, -7.9F, -8.2F, -8.5F, -8.8F, -9.1F};

// An Indexer's keys stay in F16 whatever is asked, since they are small and decide what attention sees at all.
WeightType stored_key_type(const KvCache& cache, WeightType asked);

// The transforms' blocks: the largest power of two that fits. Values that lie in the keys share theirs.
int key_hadamard_block(const KvCache& cache);
int value_hadamard_block(const KvCache& cache);

}  // namespace quern
