#include "backends/gpu/step_tables.h"

#include <algorithm>

namespace quern::gpu {
namespace {

// out += scale * a table's row, from column `first` on.
void add_row(const Tensor& table, int64_t row, int first, float scale, std::span<float> out) {
  const TypeInfo& type = type_info(table.type);
  std::array<float, 256> some = {};  // a whole number of blocks of any type
  for (int64_t column = first; column < first + std::ssize(out);) {
    const int64_t start = column / std::ssize(some) * std::ssize(some);
    const int64_t count = std::min<int64_t>(std::ssize(some), table.columns() - start);
    decode_weights(table.type, table.row(row) + type.bytes(start), std::span(some).first(count));
    for (; column < std::min<int64_t>(start + count, first + std::ssize(out)); ++column)
      out[column - first] += scale * some[column - start];
  }
}

}  // namespace

int64_t StepTables::bytes(const Plan& plan) {
  const Capacity& capacity = plan.capacity;
  // The splits and runs of all rows, and again of the wanted ones.
  const int64_t for_attention = 2 * (2 * plan.max_splits() * sizeof(KvSplit) + capacity.step_tokens * sizeof(QueryRun));
  return 2 * sizeof(Batch) + for_attention + 2 * capacity.step_tokens * sizeof(RowInfo) +
         capacity.sequences * (sizeof(SpanInfo) + 2 * ceil_div(capacity.context, kPageTokens) * sizeof(uint8_t*)) +
         (capacity.step_tokens + capacity.sequences) * sizeof(SnapshotInfo) + kAlignment;
}

StepTables::StepTables(Device& device, const Plan& plan, ThreadPool& pool)
    : device_(device),
      plan_(plan),
      pool_(pool),
      host_memory_(device, bytes(plan), true, "a step's tables"),
      device_memory_(device, bytes(plan), false, "a step's tables"),
      host_rows_(device, sizeof(float) * plan.host.rows.stride * plan.capacity.step_tokens, true, "embeddings") {}

Bucket StepTables::bucket_for(bool wanted, int rows, int spans) const {
  const Capacity& capacity = plan_.capacity;
  const auto rounded = [](int count, int most) {
    return count == 0 ? 0 : std::min<int>(std::bit_ceil<unsigned>(count), most);
  };
  return {device_memory_.at<Batch>() + (wanted ? 1 : 0),
          rounded(rows, wanted ? capacity.step_outputs : capacity.step_tokens),
          wanted ? 0 : rounded(spans, capacity.sequences)};
}

Bucket StepTables::bucket(bool wanted) const {
  const Batch& sent = batch(wanted);
  Bucket bucket = bucket_for(wanted, sent.count, sent.spans.count);
  bucket.has_splits = sent.splits[0].count > 0;
  bucket.has_runs = sent.runs.count > 0;
  return bucket;
}

Bucket StepTables::decode_bucket(bool wanted, int sequences) const {
  Bucket bucket = bucket_for(wanted, sequences, sequences);
  bucket.has_splits = true;
  return bucket;
}

template <class Entry>
List<Entry> StepTables::append(const std::vector<Entry>& entries) {
  const int64_t offset = round_up(used_, alignof(Entry));
  std::ranges::copy(entries, host_memory_.at<Entry>(offset));
  used_ = offset + entries.size() * sizeof(Entry);
  return {device_memory_.at<Entry>(offset), static_cast<int>(entries.size())};
}

// A long span's rows share each page in the prefill kernel. The decode kernel spreads a single row over the device.
void StepTables::list_attention(const Step& step, bool wanted) {
  constexpr int kLeastRunTokens = 16;
  const std::vector<RowInfo>& rows = rows_[wanted ? 1 : 0];
  std::vector<KvSplit> splits[2];
  std::vector<QueryRun> runs;
  int first_row = 0;
  for (const Span& span : step.spans) {
    const int tokens = wanted ? span.outputs : span.tokens;
    const int end = first_row + tokens;
    const int64_t max_more = tokens * ceil_div(span.position + span.tokens, kSplitPositions);
    if (tokens >= kLeastRunTokens || std::ssize(splits[0]) + max_more > plan_.max_splits()) {
      for (int row = first_row; row < end; row += kQueryRunTokens)
        runs.push_back({row, std::min(end - row, kQueryRunTokens)});
      first_row = end;
    }
    for (; first_row < end; ++first_row) {
      const RowInfo& row = rows[first_row];
      for (int table = 0; table < (plan_.program.window > 0 ? 2 : 1); ++table) {
        const int first = table == 0 ? 0 : std::max(row.position + 1 - plan_.program.window, 0) / kSplitPositions;
        const int count = row.position / kSplitPositions + 1 - first;
        const int entry = std::ssize(splits[table]);
        for (int i = 0; i < count; ++i)
          splits[table].push_back({first_row, row.position, row.tables[table], first + i, entry, count});
      }
    }
  }
  // The longest start first.
  std::ranges::reverse(runs);
  Batch& sent = batch(wanted);
  sent.splits[0] = append(splits[0]);
  sent.splits[1] = append(splits[1]);
  sent.runs = append(runs);
}

void StepTables::send(const Step& step, StateMemory& state, size_t first_op) {
  used_ = 2 * sizeof(Batch);
  rows_[0].clear();
  rows_[1].clear();
  std::vector<uint8_t*> pages;
  std::vector<SpanInfo> spans;
  for (const Span& span : step.spans) {
    std::vector<SnapshotInfo> snapshots;
    snapshots.reserve(span.snapshots.size());
    for (const auto [tokens, slot] : span.snapshots) snapshots.push_back({tokens, state.address(Pool::kSlots, slot)});
    spans.push_back({static_cast<int>(rows_[0].size()), span.tokens, span.position, static_cast<int>(snapshots.size()),
                     append(snapshots).at, state.address(Pool::kSlots, span.slot)});
    RowInfo row = {span.position};
    for (const Pool pool : {Pool::kPages, Pool::kWindowPages}) {
      row.tables[static_cast<int>(pool)] = std::ssize(pages);
      for (const int32_t page : pool == Pool::kPages ? span.pages : span.window_pages)
        pages.push_back(state.address(pool, page));
    }
    for (int i = 0; i < span.tokens; ++i, ++row.position) {
      row.source = std::ssize(rows_[0]);
      row.token = step.tokens[row.source];
      rows_[0].push_back(row);
      if (i >= span.tokens - span.outputs) rows_[1].push_back(row);
    }
  }
  const Batch common = {.top_k = step.top_k, .pages = append(pages).at, .spans = append(spans)};
  for (const bool wanted : {false, true}) {
    const List<RowInfo> rows = append(rows_[wanted ? 1 : 0]);
    Batch& sent = batch(wanted) = common;
    sent.count = rows.count;
    sent.rows = rows.at;
    list_attention(step, wanted);
  }
  device_.copy(device_memory_.at(), host_memory_.at(), used_, Direction::kToDevice);
  if (plan_.host.rows.stride == 0) return;
  fill_host_rows(step, first_op);
  device_.copy(plan_.host.rows.data, host_rows_.at(), sizeof(float) * plan_.host.rows.stride * rows(false),
               Direction::kToDevice);
}

// Other tables than the head's stay in the file: a step needs only a few rows, and some tables are larger than all the
// rest.
void StepTables::fill_host_rows(const Step& step, size_t first_op) {
  const Program& program = plan_.program;
  pool_.for_each(rows(false), [&](int64_t row, int /*thread*/) {
    float* out = host_rows_.at<float>() + row * plan_.host.rows.stride;
    if (!step.inputs.empty()) std::copy_n(step.inputs[row], program.input->width, out + plan_.host.input_column);
    if (!step.draft_inputs.empty())
      std::copy_n(step.draft_inputs[row], plan_.passes[Passes::kDraft].previous->width, out + plan_.host.draft_column);
    for (const auto& [index, column] : plan_.host.embed_columns) {
      const bool wanted = index >= plan_.first_stateless;
      if (index < first_op || row >= rows(wanted)) continue;
      const auto& op = std::get<Embed>(program.ops[index]);
      const RowInfo& info = rows_[wanted ? 1 : 0][row];
      const std::span<float> sum(out + column, op.out.width);
      std::ranges::fill(sum, 0);
      add_row(op.table, info.token, op.first_column, op.scale, sum);
      if (op.positions) add_row(*op.positions, info.position, 0, 1, sum);
    }
  });
  for (const auto& [index, column] : plan_.host.splice_columns) {
    const auto& op = std::get<Splice>(program.ops[index]);
    float* out = host_rows_.at<float>() + column;
    for (const Span& span : step.spans) {
      const int end = span.position + span.tokens;
      const int first = end - (index >= plan_.first_stateless ? span.outputs : span.tokens);
      for (int position = first; index >= first_op && position < end; ++position, out += plan_.host.rows.stride) {
        const Tile* tile = tile_at(span.tiles, position);
        std::fill_n(out, op.out.width, 0.0F);
        if (tile != nullptr) std::copy_n(tile->features_at(position) + op.first_feature, op.out.width, out);
        out[op.out.width] = tile == nullptr || op.add ? 1 : 0;
      }
    }
  }
}

}  // namespace quern::gpu
