// Finds a row's largest logits, in the groups whose bests are the largest.
#include "rank.slangh"

static const int kRoom = 4 * kBlockThreads;

groupshared uint64_t bests[kLogitGroups];
groupshared uint64_t found[kRoom];
groupshared int groups[kMaxTopK];     // from the best down
groupshared Atomic<int> found_count;  // above kRoom if the host must look for itself

void collect(TopKArgs* args, float* logits, int k, int thread) {
  const uint64_t bar = bests[groups[k - 1]];
  for (int i = thread; i < k * args.group_size; i += kBlockThreads) {
    const int token = groups[i / args.group_size] * args.group_size + i % args.group_size;
    const uint64_t rank = token < args.vocabulary ? rank_of(logits[token], token) : 0;
    if (token >= args.vocabulary || rank < bar) continue;
    const int place = found_count.add(1);
    if (place < kRoom) found[place] = rank;
  }
}

[numthreads(kBlockThreads, 1, 1)]
void main(int3 block: SV_GroupID, int thread: SV_GroupIndex) {
  TopKArgs* args = (TopKArgs*)constants.arguments;
  if (block.x >= args.batch.count) return;
  const int k = args.batch.top_k;
  float* logits = row_of(args.logits, block.x);
  if (thread == 0) found_count.store(0);
  const uint64_t best = bests[thread] = args.group_bests[block.x * kLogitGroups + thread];
  GroupMemoryBarrierWithGroupSync();
  int place = 0;
  for (int i = 0; i < kLogitGroups; ++i) place += bests[i] > best ? 1 : 0;
  if (best == kNotFinite) {
    found_count.add(kRoom + 1);
  } else if (place < k) {
    groups[place] = thread;
  }
  GroupMemoryBarrierWithGroupSync();
  const bool finite = found_count.load() == 0;
  GroupMemoryBarrierWithGroupSync();
  if (finite) collect(args, logits, k, thread);
  GroupMemoryBarrierWithGroupSync();

  Likely* results = args.out_ + block.x * k;
  const int count = found_count.load();
  if (count > kRoom) {
    if (thread == 0) results[0] = {0, -1};
    return;
  }
  for (int i = thread; i < count; i += kBlockThreads) {
    int at = 0;
    for (int other = 0; other < count; ++other) at += found[other] > found[i] ? 1 : 0;
    if (at < k) results[at] = {logits[token_of(found[i])], token_of(found[i])};
  }
}
