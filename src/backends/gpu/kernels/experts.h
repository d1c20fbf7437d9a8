// What comes before and after the experts' products: choosing them, and adding up their results.
#pragma once

#include "backends/gpu/kernels/math.h"

namespace quern::gpu {

// A warp for each token. Tokens join an expert's list in any order, which no result depends on.
struct Route {
  using Args = RouteArgs;
  struct Shared {
    float merits[kWarps][kMaxExperts];
    float group_merits[kWarps][kMaxExpertGroups];
  };

  // Ties go to the lower index. An expert that has been taken is marked with kLowest.
  QUERN_DEVICE static int best_of(const float* merits, int experts) {
    float best = kLowest;
    int index = experts;
    for (int e = lane(); e < experts; e += kWarpLanes) {
      if (merits[e] <= best) continue;
      best = merits[e];
      index = e;
    }
    return -largest_of_lanes(best == largest_of_lanes(best) ? -index : -experts);
  }

  // The sum of the `count` largest. Each pass takes all the copies of the next smaller number.
  QUERN_DEVICE static float sum_of_best(const float* merits, int size, int count) {
    float sum = 0;
    for (float below = INFINITY; count > 0;) {
      float best = kLowest;
      int copies = 1;
      for (int i = 0; i < size; ++i) {
        if (merits[i] >= below || merits[i] < best) continue;
        copies = merits[i] == best ? copies + 1 : 1;
        best = merits[i];
      }
      sum = fmaf(smaller(copies, count), best, sum);
      count -= copies;
      below = best;
    }
    return sum;
  }

  // Marks the experts of all the other groups as taken.
  QUERN_DEVICE static void keep_best_groups(const Args& args, float* merits, float* group_merits) {
    const int size = args.lists.experts / args.groups;
    sync_warp();
    for (int group = lane(); group < args.groups; group += kWarpLanes)
      group_merits[group] = fmaxf(sum_of_best(merits + group * size, size, args.group_best), kLowest);
    sync_warp();
    for (int e = lane(); e < args.lists.experts; e += kWarpLanes) {
      const float own = group_merits[e / size];
      int better = 0;
      for (int other = 0; other < args.groups; ++other)
        better += (other < e / size ? group_merits[other] >= own : group_merits[other] > own) ? 1 : 0;
      if (better >= args.chosen_groups) merits[e] = kLowest;
    }
  }

  QUERN_DEVICE static void enlist(const Args& args, int expert, int pair) {
    const ExpertLists& lists = args.lists;
    const int place = atomicAdd(lists.counts + expert, 1);
    lists.pairs[expert * lists.capacity + place] = pair;
    if (place % args.tile_tokens == 0) lists.tiles[atomicAdd(lists.counts + lists.experts, 1)] = {expert, place};
    if (place == 0) atomicAdd(args.experts_read, 1);
  }

  QUERN_DEVICE static void run(const Args& args, Shared& shared) {
    const int row = blockIdx.x * kWarps + warp();
    if (row >= args.batch->count) return;
    wait_for_inputs();
    const int experts = args.lists.experts;
    const float* router = row_of(args.router, row);
    float largest = kLowest;
    for (int e = lane(); e < experts; e += kWarpLanes) largest = fmaxf(largest, router[e]);
    largest = largest_of_lanes(largest);
    float total = 0;
    for (int e = lane(); e < experts; e += kWarpLanes) total += expf(router[e] - largest);
    total = sum_of_lanes(total);
    const auto score = [&](int e) {
      if (args.scores == Args::kSoftmax) return expf(router[e] - largest) / total;
      return args.scores == Args::kSigmoid ? sigmoid(router[e]) : sqrtf(softplus(router[e]));
    };

    // Merits are kept above kLowest even if NaN, so that choices differ.
    float* merits = shared.merits[warp()];
    for (int e = lane(); e < experts; e += kWarpLanes) {
      const float merit = args.chooses_by_logits ? router[e] : score(e);
      merits[e] = fmaxf(merit + (args.choice_bias != nullptr ? args.choice_bias[e] : 0), kLowest / 2);
    }
    if (args.chosen_groups < args.groups) keep_best_groups(args, merits, shared.group_merits[warp()]);
    float* weights = args.weights + row * args.chosen;
    float chosen_total = 0;
    for (int choice = 0; choice < args.chosen; ++choice) {
      const int expert = best_of(merits, experts);
      chosen_total += score(expert);
      if (lane() == expert % kWarpLanes) merits[expert] = kLowest;
      if (lane() != choice % kWarpLanes) continue;
      weights[choice] = score(expert);
      enlist(args, expert, row * args.chosen + choice);
    }
    const float factor = args.scale / (args.renormalize ? fmaxf(chosen_total, args.least_total) : 1);
    for (int choice = lane(); choice < args.chosen; choice += kWarpLanes) weights[choice] *= factor;
  }
};

// The grid is (rows, width / kBlockThreads). It also empties the lists for the next op.
struct Mix {
  using Args = MixArgs;
  struct Shared {};

  QUERN_DEVICE static void run(const Args& args, Shared& /*shared*/) {
    wait_for_inputs();
    if (blockIdx.x == 0 && blockIdx.y == 0) {
      for (int i = thread(); i <= args.lists.experts; i += kBlockThreads) args.lists.counts[i] = 0;
    }
    const int row = blockIdx.x;
    const int column = blockIdx.y * kBlockThreads + thread();
    if (row >= args.batch->count || column >= args.width) return;
    float sum = 0;
    for (int pair = row * args.chosen; pair < (row + 1) * args.chosen; ++pair)
      sum = fmaf(args.weights[pair], row_of(args.products, pair)[column], sum);
    float& out = row_of(args.out, row)[column];
    out = args.add ? out + sum : sum;
  }
};

}  // namespace quern::gpu
