#include "program/cut.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <span>
#include <utility>

namespace quern {
namespace {

template <class SomeOp>
auto* cache_of(SomeOp& op) {
  if (auto* store = std::get_if<StoreKv>(&op)) return &store->cache;
  auto* attention = std::get_if<Attention>(&op);
  return attention != nullptr ? &attention->cache : nullptr;
}

std::set<int> buffers_of(std::span<const Op> ops) {
  std::set<int> buffers;
  for (const Op& op : ops) {
    for (const Value& value : values_of(op)) buffers.insert(value.buffer);
  }
  return buffers;
}

void keep_own_caches(Program& half) {
  const std::vector<KvCache> all = std::exchange(half.caches, {});
  std::map<int, int> numbers;
  for (Op& op : half.ops) {
    int* cache = cache_of(op);
    if (cache == nullptr) continue;
    const auto [entry, added] = numbers.emplace(*cache, numbers.size());
    if (added) half.caches.push_back(all[*cache]);
    *cache = entry->second;
  }
}

// The last op that uses a cache of op `at`, or that op itself.
size_t last_sharer(const Program& program, size_t at) {
  const int* cache = cache_of(program.ops[at]);
  for (size_t op = program.ops.size() - 1; cache != nullptr && op > at; --op) {
    const int* other = cache_of(program.ops[op]);
    if (other != nullptr && *other == *cache) return op;
  }
  return at;
}

}  // namespace

Halves cut(const Program& program, size_t at) {
  const std::span<const Op> ops = program.ops;
  const std::set<int> later = buffers_of(ops.subspan(at));
  std::vector<Value> crossing;
  int width = 0;
  for (const int buffer : buffers_of(ops.first(at))) {
    if (!later.contains(buffer)) continue;
    crossing.push_back({buffer, program.buffer_widths[buffer]});
    width += crossing.back().width;
  }

  Halves halves = {program, program};
  auto& [first, second] = halves;
  first.ops.resize(at);
  first.draft_block.reset();
  first.logits = first.embedding = first.add_value(width);
  second.ops.clear();
  second.input = second.add_value(width);
  int offset = 0;
  for (const Value& value : crossing) {
    first.ops.emplace_back(Combine{.in = value, .out = first.embedding.slice(offset, value.width)});
    second.ops.emplace_back(Combine{.in = second.input->slice(offset, value.width), .out = value});
    offset += value.width;
  }
  first.ops.emplace_back(Combine{.in = first.embedding, .out = first.logits});  // a head, which never runs
  if (second.draft_block) second.draft_block->first_op += second.ops.size() - at;
  second.ops.insert(second.ops.end(), ops.begin() + at, ops.end());
  keep_own_caches(first);
  keep_own_caches(second);
  return halves;
}

// A layer begins with the first op whose weights GGUF names as its own.
std::vector<size_t> layer_cuts(const Program& program) {
  const size_t end = program.draft_block ? program.draft_block->first_op : program.ops.size() - 1;
  std::vector<size_t> cuts;
  size_t shared_until = 0;
  size_t layers = 0;
  for (size_t op = 0; op < end; ++op) {
    const std::vector<Tensor> matrices = matrices_of(program.ops[op]);
    if (!matrices.empty() && matrices[0].name.starts_with(fmt::format("blk.{}.", layers))) {
      if (op > shared_until) cuts.resize(layers, op);
      ++layers;
    }
    shared_until = std::max(shared_until, last_sharer(program, op));
  }
  cuts.resize(layers, end);
  return cuts;
}

}  // namespace quern
