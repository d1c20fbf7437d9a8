// Gets heads ready for attention: keys and values go to their pages, and queries to F16. A block takes each head.
#include "cache.slangh"
#include "team.slangh"

groupshared float features[kMaxHeadWidth];

struct SharedRow : IRow {
  float at(int index) { return features[index]; }
};

void normalize_head(HeadArgs* given, Team team, int head) {
  const Scaling scaling = scaling_of(SharedRow(), given.width, given.norm, team, head);
  for (int i = team.rank; i < given.width; i += team.size) features[i] = scaling.of(features[i], i);
  GroupMemoryBarrierWithGroupSync();
}

void rotate_head(HeadArgs* given, Team team, int position) {
  for (int pair = team.rank; pair < given.pairs; pair += team.size) {
    // Whole turns overflow away, and the top half of the rest is a signed share of one.
    const float angle = int(uint64_t(position) * given.turns[pair] >> 32) * (6.28318531 / 4294967296.0);
    const float2 turn = float2(cos(angle), sin(angle)) * given.magnitude;
    const int first = given.first_rotated + (given.adjacent ? 2 * pair : pair);
    const int second = given.adjacent ? first + 1 : first + given.pairs;
    const float x = features[first];
    const float y = features[second];
    features[first] = x * turn.x - y * turn.y;
    features[second] = x * turn.y + y * turn.x;
  }
  GroupMemoryBarrierWithGroupSync();
}

float scale_at(PositionScaleArgs scale, int position) {
  if (scale.growth == 0) return 1;
  const int moved = position + scale.offset;
  const int periods = moved / scale.period;
  return 1 + scale.growth * log(scale.smooth && periods > 0 ? float(moved) / scale.period : float(1 + periods));
}

// Infinity, which only a damaged model gives, becomes NaN. Held in range, it would go unnoticed.
uint to_finite_halves(float2 pair) {
  return is_finite(pair.x) && is_finite(pair.y) ? to_halves(clamp(pair, -65504, 65504)) : 0x7E007E00;
}

uint4 to_finite_halves(float4 early, float4 late) {
  return {to_finite_halves(early.xy), to_finite_halves(early.zw), to_finite_halves(late.xy), to_finite_halves(late.zw)};
}

float4 four_from(int i) { return {features[i], features[i + 1], features[i + 2], features[i + 3]}; }

// A quad takes each block.
void store(CachedHead head, int position, int octet) {
  const float4 early = four_from(8 * octet);
  const float4 late = four_from(8 * octet + 4);
  if (!head.bytes) {
    *(uint4*)head.octet_at(position, octet) = to_finite_halves(early, late);
    return;
  }
  const float scale = asfloat(largest_of_quad(max(size_bits(early), size_bits(late)))) / 127;
  const float factor = inverse_or_zero(scale);
  *(uint2*)head.octet_at(position, octet) = {to_bytes(int4(round(early * factor))), to_bytes(int4(round(late * factor)))};
  if (octet % kBlockOctets == 0) *head.scale_at(position, octet) = uint16_t(to_finite_halves(float2(scale, 0)));
}

[numthreads(kWarpLanes, 1, 1)]
void main(int3 block: SV_GroupID, int thread: SV_GroupIndex) {
  HeadsArgs* args = (HeadsArgs*)constants.arguments;
  const int stored = args.key_heads + args.value_heads;
  if (block.x >= args.batch.count || block.y >= stored + args.queries.heads) return;
  const int kind = block.y < args.key_heads ? 0 : block.y < stored ? 1 : 2;
  const int head = block.y - (kind == 2 ? stored : kind * args.key_heads);
  HeadArgs* given = __getAddress(args.given[kind]);
  CacheArgs* cache = __getAddress(args.cache[kind % 2]);
  RowInfo* info = args.batch.rows + block.x;
  const int octets = cache.blocks * kBlockOctets;

  const Team team = {thread, kWarpLanes};
  for (int i = thread; i < 8 * octets; i += kWarpLanes)
    features[i] = i < given.width ? row_of(given.in_, block.x)[head * given.width + i] : 0;
  if (!given.rope_first) normalize_head(given, team, head);
  GroupMemoryBarrierWithGroupSync();
  rotate_head(given, team, info.position);
  if (given.rope_first) normalize_head(given, team, head);

  if (kind < 2) {
    const uint64_t page = args.batch.pages[info.tables[args.table] + info.position / kPagePositions];
    for (int octet = thread; octet < octets; octet += kWarpLanes)
      store(CachedHead(cache, kind == 0, page, head), info.position % kPagePositions, octet);
    return;
  }
  const float scale = args.query_scale * kLog2E * scale_at(args.position_scale, info.position);
  uint4* place = (uint4*)args.queries.data + (block.x * args.queries.heads + head) * octets;
  for (int octet = thread; octet < octets; octet += kWarpLanes)
    place[octet] = to_finite_halves(four_from(8 * octet) * scale, four_from(8 * octet + 4) * scale);
}
