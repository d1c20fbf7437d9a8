#include "program/cut.h"

#include <algorithm>
#include <map>
#include <set>
#include <span>
#include <utility>

#include "base/error.h"

namespace quern {
namespace {

const int* cache_of(const Op& op) { return traits_of(op).state.cache; }

// `side` is OpTraits::reads or OpTraits::writes.
std::set<int> buffers_of(std::span<const Op> ops, std::vector<Value> OpTraits::* side) {
  std::set<int> buffers;
  for (const Op& op : ops) {
    const OpTraits all = traits_of(op);
    for (const Value& value : all.*side) buffers.insert(value.buffer);
  }
  return buffers;
}

}  // namespace

void keep_own_caches(Program& part) {
  const std::vector<KvCache> all = std::exchange(part.caches, {});
  std::map<int, int> numbers;
  for (Op& op : part.ops) {
    int* cache = const_cast<int*>(cache_of(op));  // a field of `op`, which is not const
    if (cache == nullptr) continue;
    const auto [entry, added] = numbers.emplace(*cache, numbers.size());
    if (added) part.caches.push_back(all[*cache]);
    *cache = entry->second;
  }
}

Halves cut(const Program& program, size_t at) {
  const std::span<const Op> ops = program.ops;
  const std::set<int> later = buffers_of(ops.subspan(at), &OpTraits::reads);
  std::vector<Value> crossing;
  int width = 0;
  for (const int buffer : buffers_of(ops.first(at), &OpTraits::writes)) {
    if (!later.contains(buffer)) continue;
    crossing.push_back({buffer, program.buffer_widths[buffer]});
    width += crossing.back().width;
  }

  Halves halves = {program, program};
  auto& [first, second] = halves;
  first.ops.resize(at);
  std::erase_if(first.layer_starts, [&](size_t start) { return start >= at; });
  first.mtp_head.reset();
  first.drafter.reset();
  first.logits = first.embedding = first.add_value(width);
  second.ops.clear();
  second.layer_starts.clear();
  second.input = second.add_value(width);
  int offset = 0;
  for (const Value& value : crossing) {
    first.ops.emplace_back(Elementwise{.in = value, .out = first.embedding.slice(offset, value.width)});
    second.ops.emplace_back(Elementwise{.in = second.input->slice(offset, value.width), .out = value});
    offset += value.width;
  }
  first.ops.emplace_back(Elementwise{.in = first.embedding, .out = first.logits});  // a head, which never runs
  if (second.mtp_head) second.mtp_head->first_op += second.ops.size() - at;
  if (second.drafter) second.drafter->first_op += second.ops.size() - at;
  second.ops.insert(second.ops.end(), ops.begin() + at, ops.end());
  keep_own_caches(first);
  keep_own_caches(second);
  return halves;
}

std::vector<size_t> layer_cuts(const Program& program) {
  const size_t end = program.mtp_head  ? program.mtp_head->first_op
                     : program.drafter ? program.drafter->first_op
                                       : program.ops.size() - 1;
  std::vector<size_t> last_use(program.caches.size());
  for (size_t op = 0; op < program.ops.size(); ++op) {
    if (const int* cache = cache_of(program.ops[op])) last_use[*cache] = op;
  }
  std::vector<size_t> cuts;
  size_t shared_until = 0;
  size_t layers = 0;
  for (size_t op = 0; op < end; ++op) {
    if (std::ranges::binary_search(program.layer_starts, op)) {
      if (op > shared_until) cuts.resize(layers, op);
      ++layers;
    }
    if (const int* cache = cache_of(program.ops[op])) shared_until = std::max(shared_until, last_use[*cache]);
  }
  const size_t last_cut = cuts.empty() ? 0 : cuts.back();
  cuts.resize(layers, shared_until >= end ? last_cut : end);
  return cuts;
}

Program part_of(const Program& program, int index, int count) {
  std::vector<size_t> cuts = layer_cuts(program);
  cuts.erase(std::ranges::unique(cuts).begin(), cuts.end());
  if (std::ssize(cuts) + 1 < count) fail("this model can be cut into at most {} parts, not {}", cuts.size() + 1, count);
  std::vector<int64_t> bytes_before = {0};
  for (const Op& op : program.ops) {
    bytes_before.push_back(bytes_before.back());
    for (const Tensor& matrix : matrices_of(op)) bytes_before.back() += matrix.bytes();
  }

  // Each part in turn takes what is nearest to its share of the rest, and leaves a cut for each later one.
  size_t begin = 0;
  size_t end = 0;
  auto unused = cuts.begin();
  for (int left = count; left >= count - index; --left) {
    begin = std::exchange(end, program.ops.size());
    if (left == 1) break;
    const int64_t goal = bytes_before[begin] + (bytes_before.back() - bytes_before[begin]) / left;
    unused = std::ranges::min_element(unused, cuts.end() - (left - 2), {},
                                      [&](size_t op) { return std::abs(bytes_before[op] - goal); });
    end = *unused++;
  }
  const Program front = end < program.ops.size() ? cut(program, end).first : program;
  return begin > 0 ? cut(front, begin).second : front;
}

}  // namespace quern
