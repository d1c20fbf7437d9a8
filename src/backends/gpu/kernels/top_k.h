// Finds each row's largest logits, so that only those go to the host.
//
// The first kernel finds the best of each group of a row. The k-th best of those is a bar that the row's best k all
// clear, and few others; so the second looks at only k groups.
#pragma once

#include "backends/gpu/kernels/math.h"

namespace quern::gpu {

// A logit and its token as one number, which is larger for a larger logit, and among equal ones for an earlier token.
struct Rank {
  static constexpr uint64_t kNotFinite = ~uint64_t{0};

  QUERN_DEVICE static uint64_t of(float logit, int token) {
    const auto bits = static_cast<uint32_t>(__float_as_int(logit + 0.0F));
    if (size_bits(logit) >= size_bits(INFINITY)) return kNotFinite;
    return uint64_t{bits >> 31 != 0 ? ~bits : bits | 1U << 31} << 32 | ~static_cast<uint32_t>(token);
  }
  QUERN_DEVICE static int token(uint64_t rank) { return static_cast<int>(~static_cast<uint32_t>(rank)); }

  QUERN_DEVICE static int place_among(uint64_t rank, const uint64_t* all, int count) {
    int place = 0;
    for (int i = 0; i < count; ++i) place += all[i] > rank ? 1 : 0;
    return place;
  }
};

// The grid is (rows, kLogitGroups / warps).
struct GroupBests {
  using Args = TopKArgs;
  struct Shared {};

  QUERN_DEVICE static void run(const Args& args, Shared& /*shared*/) {
    const int row = blockIdx.x;
    if (row >= args.batch->count) return;
    wait_for_inputs();
    const int group = blockIdx.y * kWarps + warp();
    const int end = smaller((group + 1) * args.group_size, args.vocabulary);
    uint64_t best = group;  // below every logit, and different in each empty group
    for (int first = group * args.group_size + 4 * lane(); first < end; first += 4 * kWarpLanes) {
      const Four four = load_four(row_of(args.logits, row) + first, end - first);
      QUERN_UNROLL
      for (int i = 0; i < 4; ++i) {
        if (first + i < end) best = larger(best, Rank::of(four.at[i], first + i));
      }
    }
    QUERN_UNROLL
    for (int mask = 1; mask < kWarpLanes; mask *= 2) {
      const uint32_t high = exchange(static_cast<int>(best >> 32), mask);
      const uint32_t low = exchange(static_cast<int>(best), mask);
      best = larger(best, uint64_t{high} << 32 | low);
    }
    if (lane() == 0) args.group_bests[row * kLogitGroups + group] = best;
  }
};

struct TopK {
  static constexpr int kRoom = 4 * kBlockThreads;
  static constexpr int kLoads = 5;

  using Args = TopKArgs;
  struct alignas(16) Shared {
    uint64_t bests[kLogitGroups];
    uint64_t found[kRoom];
    int groups[kMaxTopK];  // from the best down
    int count;             // above kRoom if the host must look for itself
  };

  QUERN_DEVICE static void collect(const Args& args, const float* logits, int k, Shared& shared) {
    const uint64_t bar = shared.bests[shared.groups[k - 1]];
    const int fours = args.group_size / 4;
    for (int start = thread(); start < k * fours; start += kLoads * kBlockThreads) {
      int firsts[kLoads];
      Four loaded[kLoads];
      QUERN_UNROLL
      for (int n = 0; n < kLoads; ++n) {
        const int index = start + n * kBlockThreads;
        firsts[n] =
            index < k * fours ? shared.groups[index / fours] * args.group_size + index % fours * 4 : args.vocabulary;
        loaded[n] = load_four(logits + firsts[n], args.vocabulary - firsts[n]);
      }
      QUERN_UNROLL
      for (int n = 0; n < 4 * kLoads; ++n) {
        const int token = firsts[n / 4] + n % 4;
        const uint64_t rank = Rank::of(loaded[n / 4].at[n % 4], token);
        if (token >= args.vocabulary || rank < bar) continue;
        const int place = atomicAdd(&shared.count, 1);
        if (place < kRoom) shared.found[place] = rank;
      }
    }
  }

  QUERN_DEVICE static void run(const Args& args, Shared& shared) {
    const int row = blockIdx.x;
    if (row >= args.batch->count) return;
    const int k = args.batch->top_k;
    const float* logits = row_of(args.logits, row);
    if (thread() == 0) shared.count = 0;
    wait_for_inputs();
    const uint64_t best = shared.bests[thread()] = args.group_bests[row * kLogitGroups + thread()];
    __syncthreads();
    const int place = Rank::place_among(best, shared.bests, kLogitGroups);
    if (best == Rank::kNotFinite) {
      atomicAdd(&shared.count, kRoom + 1);
    } else if (place < k) {
      shared.groups[place] = thread();
    }
    __syncthreads();
    const bool finite = shared.count == 0;
    __syncthreads();
    if (finite) collect(args, logits, k, shared);
    __syncthreads();

    Likely* out = args.out + row * k;
    if (shared.count > kRoom) {
      if (thread() == 0) out[0] = {0, -1};
      return;
    }
    for (int i = thread(); i < shared.count; i += kBlockThreads) {
      const int token = Rank::token(shared.found[i]);
      const float logit = logits[token];
      const int at = Rank::place_among(shared.found[i], shared.found, shared.count);
      if (at < k) out[at] = {logit, token};
    }
  }
};

}  // namespace quern::gpu
