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
    const int64_t count = std::min(std::ssize(some), table.columns() - start);
    decode_weights(table.type, table.row(row) + type.bytes(start), std::span(some).first(count));
    for (; column < std::min(start + count, first + std::ssize(out)); ++column)
      out[column - first] += scale * some[column - start];
  }
}

}  // namespace

StepTables::Arrays::Arrays(const Capacity& capacity, Arena& arena)
    : counts(arena.take<int>(3)),
      rows{arena.take<RowInfo>(capacity.step_tokens), arena.take<RowInfo>(capacity.step_outputs)},
      spans(arena.take<SpanInfo>(capacity.sequences)),
      snapshots(arena.take<SnapshotInfo>(capacity.step_tokens + capacity.sequences)),
      pages(arena.take<uint8_t*>(2 * ceil_div(capacity.context, kPageTokens) * capacity.sequences)) {}

int64_t StepTables::bytes(const Capacity& capacity) {
  Arena arena;
  const Arrays counted(capacity, arena);
  return arena.bytes();
}

StepTables::Arrays StepTables::arrays_in(const Memory& memory, const Capacity& capacity) {
  Arena arena(memory.at());
  return {capacity, arena};
}

StepTables::StepTables(Device& device, const Plan& plan, ThreadPool& pool)
    : device_(device),
      plan_(plan),
      pool_(pool),
      host_memory_(device, bytes(plan.capacity), true, "a step's tables"),
      device_memory_(device, bytes(plan.capacity), false, "a step's tables"),
      host_rows_(device, sizeof(float) * plan.host.rows.stride * plan.capacity.step_tokens, true, "embeddings"),
      host_(arrays_in(host_memory_, plan.capacity)),
      device_side_(arrays_in(device_memory_, plan.capacity)) {}

Bucket StepTables::bucket(bool wanted) const {
  const Capacity& capacity = plan_.capacity;
  const int most = wanted ? capacity.step_outputs : capacity.step_tokens;
  const int size = rows(wanted) == 0 ? 0 : std::min<int>(std::bit_ceil<unsigned>(rows(wanted)), most);
  const int index = wanted ? 1 : 0;
  return {{device_side_.counts + index, device_side_.rows[index], device_side_.pages},
          device_side_.spans,
          size,
          std::min(size, capacity.sequences)};
}

void StepTables::send(const Step& step, std::span<Pieces> pieces, size_t first_op) {
  const auto address = [&](Pool pool, int32_t id) { return pieces[static_cast<int>(pool)].address(id); };
  int pages = 0;
  int snapshots = 0;
  int* counts = host_.counts;
  counts[0] = counts[1] = 0;
  counts[2] = step.likeliest;
  std::fill_n(host_.spans, plan_.capacity.sequences, SpanInfo{});
  for (size_t index = 0; index < step.spans.size(); ++index) {
    const Span& span = step.spans[index];
    host_.spans[index] = {counts[0],
                          span.tokens,
                          span.position,
                          static_cast<int>(span.snapshots.size()),
                          device_side_.snapshots + snapshots,
                          address(Pool::kSlots, span.slot)};
    for (const Snapshot& snapshot : span.snapshots)
      host_.snapshots[snapshots++] = {snapshot.tokens, address(Pool::kSlots, snapshot.slot)};
    RowInfo row = {span.position};
    for (const Pool pool : {Pool::kPages, Pool::kWindowPages}) {
      row.tables[static_cast<int>(pool)] = pages;
      for (const int32_t page : pool == Pool::kPages ? span.pages : span.window_pages)
        host_.pages[pages++] = address(pool, page);
    }
    for (int i = 0; i < span.tokens; ++i, ++row.position) {
      row.source = counts[0]++;
      host_.rows[0][row.source] = row;
      if (i >= span.tokens - span.outputs) host_.rows[1][counts[1]++] = row;
    }
  }
  device_.copy(device_memory_.at(), host_memory_.at(),
               reinterpret_cast<uint8_t*>(host_.pages + pages) - host_memory_.at());
  fill_host_rows(step, first_op);
  device_.copy(plan_.host.rows.data, host_rows_.at(), sizeof(float) * plan_.host.rows.stride * counts[0]);
}

// Tables of embeddings stay in the file: a step needs only a few rows, and some tables are larger than all the rest.
void StepTables::fill_host_rows(const Step& step, size_t first_op) {
  const Program& program = plan_.program;
  pool_.for_each(rows(false), [&](int64_t row, int /*thread*/) {
    float* out = host_rows_.at<float>() + row * plan_.host.rows.stride;
    if (!step.inputs.empty()) std::copy_n(step.inputs[row], program.input->width, out + plan_.host.input_column);
    if (!step.draft_inputs.empty())
      std::copy_n(step.draft_inputs[row], program.draft_block->previous.width, out + plan_.host.draft_column);
    for (const auto& [index, column] : plan_.host.embed_columns) {
      const bool wanted = index >= plan_.first_stateless;
      if (index < first_op || row >= rows(wanted)) continue;
      const auto& op = std::get<Embed>(program.ops[index]);
      const RowInfo& info = host_.rows[wanted ? 1 : 0][row];
      const std::span<float> sum(out + column, op.out.width);
      std::ranges::fill(sum, 0);
      add_row(op.table, step.tokens[info.source], op.first_column, op.scale, sum);
      if (op.positions) add_row(*op.positions, info.position, 0, 1, sum);
    }
  });
}

}  // namespace quern::gpu
