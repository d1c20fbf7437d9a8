// Chooses a token's experts. Tokens join an expert's list in any order, which no result depends on.
#include "activations.slangh"
#include "team.slangh"

// An expert that cannot be chosen any more is marked with kLowest. The others stay above it, even if NaN.
groupshared float merits[kMaxExperts];
groupshared float group_merits[kMaxExpertGroups];

int count_in(int* counter) { return ((Atomic<int>*)counter).add(1); }

// The sum of the `count` largest. Each pass takes all the copies of the next smaller number.
float sum_of_best(int first, int size, int count) {
  float sum = 0;
  for (float below = -kLowest; count > 0;) {
    float best = kLowest;
    int copies = 1;
    for (int e = first; e < first + size; ++e) {
      if (merits[e] >= below || merits[e] < best) continue;
      copies = merits[e] == best ? copies + 1 : 1;
      best = merits[e];
    }
    sum += min(copies, count) * best;
    count -= copies;
    below = best;
  }
  return max(sum, kLowest);
}

void keep_best_groups(RouteArgs* args, int thread) {
  const int size = args.lists.experts / args.groups;
  GroupMemoryBarrierWithGroupSync();
  if (thread < args.groups) group_merits[thread] = sum_of_best(thread * size, size, args.group_best);
  GroupMemoryBarrierWithGroupSync();
  for (int e = thread; e < args.lists.experts; e += kWarpLanes) {
    const float own = group_merits[e / size];
    int better = 0;
    for (int other = 0; other < args.groups; ++other)
      better += (other < e / size ? group_merits[other] >= own : group_merits[other] > own) ? 1 : 0;
    if (better >= args.chosen_groups) merits[e] = kLowest;
  }
}

// Ties go to the lower index.
int best_of(int experts, Team team) {
  float best = kLowest;
  int index = experts;
  for (int e = team.rank; e < experts; e += team.size) {
    if (merits[e] <= best) continue;
    best = merits[e];
    index = e;
  }
  return -int(team.largest(best == team.largest(best) ? -index : -experts));
}

void enlist(RouteArgs* args, int expert, int pair) {
  const ExpertLists lists = args.lists;
  const int place = count_in(lists.counts + expert);
  lists.pairs[expert * lists.capacity + place] = pair;
  if (place % args.tile_tokens == 0) lists.tiles[count_in(lists.counts + lists.experts)] = {expert, place};
  if (place == 0) count_in(args.experts_read);
}

// `softmax` has the largest logit and the total of the weights.
float score_of(RouteArgs* args, float logit, float2 softmax) {
  if (args.scores == RouteArgs::kSoftmax) return exp(logit - softmax.x) / softmax.y;
  return args.scores == RouteArgs::kSigmoid ? sigmoid(logit) : sqrt(softplus(logit));
}

[numthreads(kWarpLanes, 1, 1)]
void main(int3 block: SV_GroupID, int thread: SV_GroupIndex) {
  RouteArgs* args = (RouteArgs*)constants.arguments;
  if (block.x >= args.batch.count) return;
  const Team team = {thread, kWarpLanes};
  const int experts = args.lists.experts;
  float* router = row_of(args.router, block.x);
  float2 softmax = {kLowest, 0};
  for (int e = thread; e < experts; e += kWarpLanes) softmax.x = max(softmax.x, router[e]);
  softmax.x = team.largest(softmax.x);
  for (int e = thread; e < experts; e += kWarpLanes) softmax.y += exp(router[e] - softmax.x);
  softmax.y = team.sum(softmax.y);

  for (int e = thread; e < experts; e += kWarpLanes) {
    const float merit = (args.chooses_by_logits ? router[e] : score_of(args, router[e], softmax)) + or_else(args.choice_bias, e, 0.0);
    merits[e] = is_finite(merit) ? clamp(merit, kLowest / 2, -kLowest / 2) : kLowest / 2;
  }
  if (args.chosen_groups < args.groups) keep_best_groups(args, thread);
  float* weights = args.weights + block.x * args.chosen;
  float chosen_total = 0;
  for (int choice = 0; choice < args.chosen; ++choice) {
    const int expert = best_of(experts, team);
    const float score = score_of(args, router[expert], softmax);
    chosen_total += score;
    if (thread == expert % kWarpLanes) merits[expert] = kLowest;
    if (thread == choice % kWarpLanes) {
      weights[choice] = score;
      enlist(args, expert, block.x * args.chosen + choice);
    }
  }
  const float factor = args.scale / (args.renormalize ? max(chosen_total, args.least_total) : 1);
  for (int choice = thread; choice < args.chosen; choice += kWarpLanes) weights[choice] *= factor;
}
