#include "cli/measure/profile.h"

#include <fmt/core.h>

#include <algorithm>

namespace quern::cli {
namespace {

// An op's cost with the time that its multiplications alone would take at the limit.
struct Row {
  OpCost cost;
  double multiply_seconds = 0;

  void add(const OpCost& more, const PeakRates& limits) {
    cost.seconds += more.seconds;
    cost.bytes += more.bytes;
    cost.multiply_adds += more.multiply_adds;
    if (limits.byte_multiply_adds == 0) return;
    multiply_seconds += more.float_multiply_adds / limits.float_multiply_adds +
                        (more.multiply_adds - more.float_multiply_adds) / limits.byte_multiply_adds;
  }
};

}  // namespace

std::string describe(const PeakRates& limits) {
  if (limits.byte_multiply_adds == 0) return fmt::format("Limits: {:.1f} GB/s from memory\n", limits.bytes / 1e9);
  return fmt::format("Limits: {:.1f} GB/s from memory; {:.0f} G multiply-adds a second of bytes, {:.0f} G of floats\n",
                     limits.bytes / 1e9, limits.byte_multiply_adds / 1e9, limits.float_multiply_adds / 1e9);
}

std::string describe(const std::vector<OpCost>& profile, const PeakRates& limits) {
  std::vector<Row> rows;
  Row total = {{"all"}};
  for (const OpCost& cost : profile) {
    if (cost.seconds == 0) continue;
    auto row = std::ranges::find(rows, cost.name, [](const Row& known) { return known.cost.name; });
    if (row == rows.end()) row = rows.insert(row, Row{.cost = {.name = cost.name}});
    row->add(cost, limits);
    total.add(cost, limits);
  }
  std::ranges::sort(rows, std::greater{}, [](const Row& row) { return row.cost.seconds; });
  rows.push_back(total);

  std::string text = describe(limits) + fmt::format("{:28}{:>10}{:>8}{:>8}{:>10}{:>8}{:>10}\n", "op", "ms", "time",
                                                    "GB/s", "of limit", "GMAC/s", "of limit");
  for (const auto& [cost, multiply_seconds] : rows) {
    text += fmt::format(
        "{:28}{:10.2f}{:7.1f}%{:8.1f}{:9.0f}%{:8.0f}{:>10}\n", cost.name, cost.seconds * 1e3,
        100 * cost.seconds / total.cost.seconds, cost.bytes / cost.seconds / 1e9,
        100 * cost.bytes / cost.seconds / limits.bytes, cost.multiply_adds / cost.seconds / 1e9,
        limits.byte_multiply_adds > 0 ? fmt::format("{:.0f}%", 100 * multiply_seconds / cost.seconds) : "-");
  }
  return text;
}

}  // namespace quern::cli
