#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "gguf/metadata.h"

namespace quern::models {

// The values that a size may take. The upper ends lie far beyond any real model, and keep every product of sizes that
// a family forms inside an int.
struct Range {
  int low;
  int high;

  constexpr Range or_zero() const { return {0, high}; }
};
inline constexpr Range kCount = {1, 1 << 12};      // layers, heads, experts
inline constexpr Range kHeadWidth = {1, 1 << 14};  // features of one head
inline constexpr Range kWidth = {1, 1 << 24};      // features of a token, or tokens of a vocabulary
inline constexpr Range kPositions = {1, 1 << 30};
inline constexpr Range kTaps = {2, 16};

// One family's keys, named without its prefix. A key that is absent takes its `fallback`, and is an error if it
// has none; so is a key whose value is out of range. It remembers which values have been read.
class Keys {
 public:
  Keys(const gguf::Metadata& file, const gguf::Metadata& overrides, std::string family);

  bool has(std::string_view key) const;
  bool is_list(std::string_view key) const;
  bool holds(std::string_view key, double number) const;

  int size(std::string_view key, Range range, std::optional<int> fallback = {}) const;
  // Of a key that holds either one size for all layers or a list with one for each.
  int layer_size(std::string_view key, int layer, Range range, std::optional<int> fallback = {}) const;
  float real(std::string_view key, std::optional<float> fallback = {}) const;
  float layer_real(std::string_view key, int layer, float fallback) const;
  // Empty if the key is absent.
  std::vector<int64_t> integers(std::string_view key) const;
  float positive(std::string_view key, std::optional<float> fallback = {}) const;
  // A number above 0, for which files write 0 to mean "not set".
  float factor(std::string_view key, float fallback) const { return real(key, 0) == 0 ? fallback : positive(key); }
  bool flag(std::string_view key, bool fallback) const;
  std::string_view text(std::string_view key, std::string_view fallback) const;

  bool was_read(std::string_view key) const { return read_.contains(key); }

  // Fails with "key <family>.<key> is <value>, but <reason>".
  [[noreturn]] void reject(std::string_view key, std::string_view reason) const;

 private:
  struct Place {
    const gguf::Metadata& metadata;
    std::string name;
  };

  Place locate(std::string_view key) const;
  Place read(std::string_view key) const;
  int in_range(std::string_view key, std::optional<int64_t> value, Range range, std::optional<int> fallback) const;
  [[noreturn]] void fail_missing(std::string_view key) const;

  const gguf::Metadata& file_;
  const gguf::Metadata& overrides_;
  std::string family_;
  mutable std::set<std::string, std::less<>> read_;
};

}  // namespace quern::models
