// Finds each row's largest logits, so that only those go to the host.
#pragma once

#include "backends/gpu/kernels/math.h"

namespace quern::gpu {

// Each thread finds the best of its share. The k-th best of those is a bar that the best k all clear, and few others.
struct Select {
  static constexpr int kRoom = 4 * kBlockThreads;

  using Args = SelectArgs;
  struct Shared {
    Likely bests[kBlockThreads];
    Likely found[kRoom];
    Likely bar;
    int count;  // above kRoom if the host must look for itself
  };

  QUERN_DEVICE static bool likelier(Likely a, Likely b) {
    return a.logit != b.logit ? a.logit > b.logit : a.token < b.token;
  }

  QUERN_DEVICE static int rank_of(Likely one, const Likely* all, int count) {
    int rank = 0;
    for (int i = 0; i < count; ++i) rank += likelier(all[i], one) ? 1 : 0;
    return rank;
  }

  // Rows are aligned and padded, so they are read four at a time.
  template <class Visit>
  QUERN_DEVICE static void for_each_own(const float* logits, int vocabulary, const Visit& visit) {
    for (int first = 4 * thread(); first < vocabulary; first += 4 * kBlockThreads) {
      const Words<4> four = load_words<4>(logits + first);
      QUERN_UNROLL
      for (int i = 0; i < 4; ++i) {
        if (first + i < vocabulary) visit(Likely{__uint_as_float(four.at[i]), first + i});
      }
    }
  }

  QUERN_DEVICE static void run(const Args& args, Shared& shared) {
    const int row = blockIdx.x;
    if (row >= *args.batch.count) return;
    const int wanted = *args.count;
    const float* logits = row_of(args.logits, row);
    Likely best = {kLowest, args.vocabulary + thread()};
    int size = 0;
    for_each_own(logits, args.vocabulary, [&](Likely one) {
      size = larger(size, size_bits(one.logit));
      if (one.logit > best.logit) best = one;
    });
    shared.bests[thread()] = best;
    if (thread() == 0) shared.count = 0;
    __syncthreads();
    if (size >= size_bits(kLowest)) atomicAdd(&shared.count, kRoom + 1);
    if (rank_of(best, shared.bests, kBlockThreads) == wanted - 1) shared.bar = best;
    __syncthreads();

    const Likely bar = shared.bar;
    if (!likelier(bar, best)) {
      for_each_own(logits, args.vocabulary, [&](Likely one) {
        if (likelier(bar, one)) return;
        const int place = atomicAdd(&shared.count, 1);
        if (place < kRoom) shared.found[place] = one;
      });
    }
    __syncthreads();
    Likely* out = args.out + row * wanted;
    if (shared.count > kRoom) {
      if (thread() == 0) out[0] = {0, -1};
      return;
    }
    for (int i = thread(); i < shared.count; i += kBlockThreads) {
      const int rank = rank_of(shared.found[i], shared.found, shared.count);
      if (rank < wanted) out[rank] = shared.found[i];
    }
  }
};

}  // namespace quern::gpu
