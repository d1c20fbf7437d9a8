#include "backends/gpu/shaders/module/dispatches.h"

#include <cstring>
#include <stdexcept>

namespace quern::gpu {
namespace {

constexpr int kWarps = kBlockThreads / kShaderWarpLanes;

// About a third of a second on a weak integrated GPU.
constexpr int64_t kSubmissionMultiplyAdds = int64_t{1} << 36;

// As in attention.slang.
enum AttentionVariant { kPrefill, kDecodeSplits, kMergeSplits };

struct Translated {
  size_t argument_bytes;
  std::vector<Dispatch> list;
};

// In the order of the constants in unpack.slangh.
std::vector<int> specialization_of(LayoutId id) {
  const Layout& layout = kLayouts[id];
  return {layout.bits,        static_cast<int>(layout.scales),
          layout.group,       layout.table,
          layout.mins,        layout.scale_columns,
          layout.entry,       layout.left_aligned,
          layout.high_bits,   layout.top_bits,
          layout.low_parts,   layout.low_words,
          layout.scale_words, layout.tops_offset,
          layout.high_offset, layout.scales_offset,
          layout.chunk_bytes};
}

template <class Args>
const Args& arguments_of(const Launch& launch) {
  return *static_cast<const Args*>(launch.arguments);
}

template <class Args>
Translated single(std::string_view shader, Grid grid, int threads = kBlockThreads) {
  return {sizeof(Args), {{{shader, {}, threads}, grid}}};
}

// Each job may have another layout, and so gets a dispatch of its own.
Translated matmul_jobs(const Launch& launch, std::optional<MatrixShape> matrices) {
  const auto& args = arguments_of<MatmulArgs>(launch);
  const bool few = launch.kernel == Kernel::kMatvec;
  Translated all = {sizeof args};
  for (int job = 0, first = 0; first < launch.grid.y; first = args.end_blocks[job++]) {
    const JobArgs& own = args.jobs[job];
    const LayoutId layout = own.operands[0].matrix.layout;
    Pipeline pipeline = {few ? "matvec" : "matmul", specialization_of(layout)};
    std::vector<int>& constants = pipeline.specialization;
    if (few) {
      constants.push_back(args.tile_tokens == 1 ? 1 : kMatvecTokens);
    } else if (matrices && kLayouts[layout].bits <= 8) {
      // An instruction adds floats in an order of its own, so those would get other bits than from the matvec.
      pipeline.shader = "matmul_matrices";
      constants.insert(constants.end(), {matrices->rows, matrices->tokens, matrices->depth, matrices->lanes});
    }
    const int64_t weights = int64_t{own.heads} * own.operand_count * own.rows * own.chunks * kChunkColumns;
    all.list.push_back({pipeline,
                        {launch.grid.x, args.end_blocks[job] - first},
                        job,
                        0,
                        job > 0,
                        weights * launch.grid.x * args.tile_tokens});
  }
  return all;
}

Translated decode_attention(Grid grid, int slice) {
  return {sizeof(AttentionArgs),
          {{{"attention"}, grid, kDecodeSplits, slice}, {{"attention"}, grid, kMergeSplits, slice}}};
}

// Its work grows with the context, so it ends a submission.
Translated prefill_attention(Grid grid, int slice) {
  return {sizeof(AttentionArgs),
          {{{"attention"}, {grid.x * kWarps, grid.y, grid.z}, kPrefill, slice, false, kSubmissionMultiplyAdds}}};
}

// Where the planner gives each warp a piece of work, the shader has a block for each.
Translated translate(const Launch& launch, std::optional<MatrixShape> matrices) {
  const Grid grid = launch.grid;
  switch (launch.kernel) {
    case Kernel::kQuantize: return single<QuantizeArgs>("quantize", grid);
    case Kernel::kReduce: throw std::logic_error("the shaders have no split-K matmul");
    case Kernel::kLookup:
      return {sizeof(LookupArgs),
              {{{"lookup", specialization_of(arguments_of<LookupArgs>(launch).table.layout)}, grid}}};
    case Kernel::kElementwise: return single<ElementwiseArgs>("elementwise", grid);
    case Kernel::kBlend: return single<BlendArgs>("blend", grid);
    case Kernel::kGather: return single<GatherArgs>("gather", grid);
    case Kernel::kHeads: return single<HeadsArgs>("heads", {grid.x, grid.y * kWarps}, kShaderWarpLanes);
    case Kernel::kDecodeAttention64: return decode_attention(grid, 64);
    case Kernel::kDecodeAttention128:
    case Kernel::kDecodeLatent: return decode_attention(grid, 128);
    case Kernel::kPrefillAttention64: return prefill_attention(grid, 64);
    case Kernel::kPrefillAttention128:
    case Kernel::kPrefillLatent: return prefill_attention(grid, 128);
    case Kernel::kCausalConv1d: {
      const int channels = arguments_of<CausalConv1dArgs>(launch).channels;
      return single<CausalConv1dArgs>("convolution", {grid.x, (channels + kShaderWarpLanes - 1) / kShaderWarpLanes},
                                      kShaderWarpLanes);
    }
    case Kernel::kDeltaRule: return single<DeltaRuleArgs>("delta_rule", grid, kMaxStateRows);
    case Kernel::kSelectiveScan: return single<SelectiveScanArgs>("selective_scan", grid, kMaxStateRows);
    case Kernel::kRoute: return single<RouteArgs>("route", {grid.x * kWarps}, kShaderWarpLanes);
    case Kernel::kMix: return single<MixArgs>("mix", grid);
    case Kernel::kGroupBests: return single<TopKArgs>("group_bests", {grid.x, grid.y * kWarps}, kShaderWarpLanes);
    case Kernel::kTopK: return single<TopKArgs>("top_k", grid);
    default: return matmul_jobs(launch, matrices);
  }
}

}  // namespace

bool MatrixShape::is_usable() const {
  constexpr int kTileRows = kWarps * kBandRows;
  const auto is_side = [](int size) { return size == 8 || size == 16; };
  return is_side(rows) && is_side(tokens) && (is_side(depth) || depth == kStepColumns) && rows * tokens <= 8 * lanes &&
         kBlockThreads / lanes >= kTileRows / rows;
}

Dispatches dispatches_of(std::span<const Launch> launches, std::optional<MatrixShape> matrices) {
  constexpr size_t kAlignment = 16;
  Dispatches all;
  int64_t multiply_adds = kSubmissionMultiplyAdds;
  for (const Launch& launch : launches) {
    const auto [bytes, list] = translate(launch, matrices);
    const size_t offset = all.arguments.size();
    all.arguments.resize(offset + (bytes + kAlignment - 1) / kAlignment * kAlignment);
    std::memcpy(&all.arguments[offset], launch.arguments, bytes);
    if (multiply_adds >= kSubmissionMultiplyAdds) {
      all.submissions.emplace_back();
      multiply_adds = 0;
    }
    for (const Dispatch& dispatch : list) {
      all.submissions.back().emplace_back(dispatch).arguments_offset = offset;
      multiply_adds += dispatch.multiply_adds;
    }
  }
  return all;
}

}  // namespace quern::gpu
