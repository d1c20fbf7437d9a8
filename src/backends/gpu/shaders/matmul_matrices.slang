// The tiled matmul on matrix instructions, for weights of at most 8 bits. They give each group's exact total, which a
// lane then scales as the other matmuls do, so the bits are the same.
//
// A subgroup keeps to one strip of rows, and takes turns with the others of that strip at the tiles of tokens.
#include "matrices.slangh"

static const int kThreadSums = kRows * kTokens / kBlockThreads;
static const int kMaxLaneTotals = 8;
static const int kMaxStepMatrices = kStepColumns / 8;
static const int kHalfStep = kStepColumns / 2;

// `words` holds a line for each token, and then one for each row. Four words of padding spread them over the banks.
static const int kTokenWords = 2 * kStepColumns / kWordValues + 4;
static const int kWeightsStart = kTokens * kTokenWords;

// Where one instruction spans both of a step's groups, zeros lie between them, and each is loaded with the zeros.
int gap() { return has_two_groups() && kMatrixDepth > kHalfStep ? kHalfStep : 0; }
int row_words() { return 2 * (kStepColumns + gap()) / kWordValues + 4; }
int weights_at(int row, int step, int value) {
  return kWeightsStart + row * row_words() + (step * (kStepColumns + gap()) + value) / kWordValues;
}
int inputs_at(int token, int step, int value) { return token * kTokenWords + (step * kStepColumns + value) / kWordValues; }

int step_matrices() { return gap() > 0 ? 2 : kStepColumns / kMatrixDepth; }
int matrix_spacing() { return gap() > 0 ? kHalfStep : kMatrixDepth; }
int lane_totals() { return kMatrixRows * kMatrixTokens / kLanes; }
int tile_spacing() { return kBlockThreads / kLanes / (kRows / kMatrixRows) * kMatrixTokens; }

void stage(Stager own, Piece piece, int chunk, int step) {
  own.stage_scales(chunk, step);
  const uint4 weights = own.weight_bytes(piece, step);
  [unroll]
  for (int i = 0; i < 4; ++i)
    store_values(weights_at(own.line, i / 2, i % 2 * (kHalfStep + gap()) + 4 * own.part), weights[i]);
  if (!own.has_inputs) return;
  const uint4 inputs = own.input_bytes(chunk, step);
  [unroll]
  for (int i = 0; i < 4; ++i) store_values(inputs_at(own.line, i / 2, i % 2 * kHalfStep + 4 * own.part), inputs[i]);
}

// Which totals a lane holds: those of the subgroup's first tile, and the same of each later one.
struct Places {
  int first_row;
  int first_token;
  int in_tile[kMaxLaneTotals];

  // Each device deals a matrix to its lanes in its own way, which loading one of indices shows.
  __init(int thread) {
    const int subgroup = WaveReadLaneFirst(thread / kLanes);  // which tells the compiler that all lanes agree
    first_row = subgroup % (kRows / kMatrixRows) * kMatrixRows;
    first_token = subgroup / (kRows / kMatrixRows) * kMatrixTokens;
    words[thread] = word_of(Total(thread));
    GroupMemoryBarrierWithGroupSync();
    Totals indices;
    load(indices, 0, kMatrixTokens);
    in_tile = {};
    [unroll]
    for (int i = 0; i < lane_totals(); ++i) in_tile[i] = int(own_total(indices, i));
    GroupMemoryBarrierWithGroupSync();
  }

  int row(int i) { return first_row + int(uint(in_tile[i]) / kMatrixTokens); }
  int token(int tile, int i) { return first_token + tile * tile_spacing() + int(uint(in_tile[i]) % kMatrixTokens); }
};

void add_steps(inout float sums[kThreadSums], Places places, int tokens) {
  Weights weights[2][kMaxStepMatrices];
  [unroll]
  for (int i = 0; i < 2 * step_matrices(); ++i)
    load(weights[i % 2][i / 2], weights_at(places.first_row, i % 2, i / 2 * matrix_spacing()), row_words());
  [unroll]
  for (int tile = 0; tile < kThreadSums / lane_totals(); ++tile) {
    const int first_token = places.first_token + tile * tile_spacing();
    if (first_token < tokens) {
      Totals totals[4] = {no_totals(), no_totals(), no_totals(), no_totals()};
      [unroll]
      for (int i = 0; i < 2 * step_matrices(); ++i) {
        const int value = i / 2 * matrix_spacing();
        Tokens inputs;
        load(inputs, inputs_at(first_token, i % 2, gap() > 0 ? 0 : value), kTokenWords);
        add_product(totals[i % 2 * 2 + (has_two_groups() ? value / kHalfStep : 0)], weights[i % 2][i / 2], inputs);
      }
      [unroll]
      for (int i = 0; i < lane_totals(); ++i) {
        const float4 own = {float(own_total(totals[0], i)), float(own_total(totals[1], i)),
                            float(own_total(totals[2], i)), float(own_total(totals[3], i))};
        sums[tile * lane_totals() + i] += scaled_steps(own, places.row(i), places.token(tile, i));
      }
    }
  }
}

[numthreads(kBlockThreads, 1, 1)]
void main(int3 block: SV_GroupID, int thread: SV_GroupIndex) {
  const BlockWork work = BlockWork(block);
  if (work.tokens <= 0) return;
  work.share_levels(thread);
  const Stager own = Stager(work, thread);
  const Places places = Places(thread);
  for (int step = 0; step < 2 && gap() > 0; ++step) store_values(weights_at(own.line, step, kHalfStep + 4 * own.part), 0);

  const int chunks = work.job.chunks;
  const int segment_chunks = work.job.segment_chunks;
  float totals[kThreadSums] = {};
  for (int begin = 0; begin < chunks; begin += segment_chunks) {
    float sums[kThreadSums] = {};
    for (int chunk = begin; chunk < min(begin + segment_chunks, chunks); ++chunk) {
      const Piece piece = own.piece_of(chunk);
      for (int step = 0; step < kSteps; step += 2) {
        stage(own, piece, chunk, step);
        GroupMemoryBarrierWithGroupSync();
        add_steps(sums, places, work.tokens);
        GroupMemoryBarrierWithGroupSync();
      }
    }
    [unroll]
    for (int i = 0; i < kThreadSums; ++i) totals[i] += sums[i];
  }

  // Two operands' totals meet in shared memory, and neighbouring threads then write neighbouring results.
  const int stride = kRows + 1;
  [unroll]
  for (int i = 0; i < kThreadSums; ++i)
    words[places.token(i / lane_totals(), i % lane_totals()) * stride + places.row(i % lane_totals())] = asuint(totals[i]);
  GroupMemoryBarrierWithGroupSync();
  for (int i = thread; i < work.tokens * own.block_rows; i += kBlockThreads) {
    const int token = i / own.block_rows;
    const int at = token * stride + i % own.block_rows;
    work.finish(token, work.block * own.block_rows + i % own.block_rows,
                float2(asfloat(words[at]), asfloat(words[at + kRows - own.block_rows])));
  }
}
