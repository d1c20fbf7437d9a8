#include "text/tokenizer/merger.h"

#include <algorithm>
#include <functional>

namespace quern::tokenizer {
namespace {

constexpr uint32_t kNone = std::numeric_limits<uint32_t>::max();

// Up to this many symbols, scanning for each merge beats a heap despite its quadratic cost.
constexpr size_t kLongestScanned = 48;

}  // namespace

void Merger::merge(std::string_view word, std::vector<Symbol>& symbols) {
  const auto count = static_cast<uint32_t>(symbols.size());
  if (count < 2) return;
  word_ = word.data();
  if (links_.size() < count) links_.resize(count);
  for (uint32_t i = 0; i + 1 < count; ++i) {
    const Merge* noted = rules_.of_bytes(word[symbols[i].begin], word[symbols[i + 1].begin]);
    links_[i] = {i - 1, i + 1, noted != nullptr ? *noted : between(symbols[i], symbols[i + 1])};
  }
  links_[0].previous = kNone;
  links_[count - 1] = {count - 2, kNone, {}};

  if (count <= kLongestScanned) {
    merge_by_scanning(symbols);
  } else {
    merge_by_queue(symbols);
  }

  size_t kept = 0;
  for (uint32_t i = 0; i != kNone; i = links_[i].next) symbols[kept++] = symbols[i];
  symbols.resize(kept);
}

// Makes one symbol of `left` and the next, and renews the merges on both sides. Returns the symbol before.
uint32_t Merger::join(std::span<Symbol> symbols, uint32_t left) {
  Link& link = links_[left];
  Link& gone = links_[link.next];
  symbols[left].end = symbols[link.next].end;
  symbols[left].token = link.merge.token;
  link.next = gone.next;
  link.merge = gone.merge = {};
  if (link.previous != kNone) rules_.prefetch(symbols[link.previous].token, symbols[left].token);
  if (link.next != kNone) {
    links_[link.next].previous = left;
    link.merge = between(symbols[left], symbols[link.next]);
  }
  if (link.previous != kNone) links_[link.previous].merge = between(symbols[link.previous], symbols[left]);
  return link.previous;
}

void Merger::merge_by_scanning(std::span<Symbol> symbols) {
  while (true) {
    uint64_t best = std::numeric_limits<uint64_t>::max();
    for (uint32_t i = 0; i < symbols.size(); ++i) best = std::min(best, uint64_t{links_[i].merge.rank} << 32 | i);
    if (best >> 32 == Merge::kNever) return;
    join(symbols, static_cast<uint32_t>(best));
  }
}

void Merger::merge_by_queue(std::span<Symbol> symbols) {
  const auto offer = [this](uint32_t left) {
    if (left == kNone || links_[left].merge.rank == Merge::kNever) return;
    queue_.push_back(uint64_t{links_[left].merge.rank} << 32 | left);
    std::push_heap(queue_.begin(), queue_.end(), std::greater());
  };
  for (uint32_t i = 0; i < symbols.size(); ++i) offer(i);
  while (!queue_.empty()) {
    std::pop_heap(queue_.begin(), queue_.end(), std::greater());
    const uint64_t best = queue_.back();
    queue_.pop_back();
    const auto left = static_cast<uint32_t>(best);
    if (links_[left].merge.rank != best >> 32) continue;  // a neighbour has changed since it was offered
    offer(join(symbols, left));
    offer(left);
  }
}

}  // namespace quern::tokenizer
