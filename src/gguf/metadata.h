#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace quern::gguf {

template <class... Scalars>
using ScalarOrArray = std::variant<Scalars..., std::vector<Scalars>...>;

// The scalars stand in the order of GGUF's type numbers, less the number for "array".
using Value = ScalarOrArray<uint8_t, int8_t, uint16_t, int16_t, uint32_t, int32_t, float, bool, std::string, uint64_t,
                            int64_t, double>;

// One line of text for a value. Long arrays and strings are shortened.
std::string describe(const Value& value);

// Whether the value is `number`, or a list of nothing else. False counts as 0 and true as 1.
bool holds_only(const Value& value, double number);
// Whether it is 0, false or empty, which is how files write a setting that is off.
bool is_off(const Value& value);

// A file's keys. Getters take any stored width, return nothing for an absent key, and name the key in an error if it
// holds the wrong kind of value.
class Metadata {
 public:
  using Entries = std::map<std::string, Value, std::less<>>;

  void set(std::string key, Value value);
  void erase(const std::string& key) { entries_.erase(key); }
  const Entries& entries() const { return entries_; }
  const Value* find(std::string_view key) const;

  std::optional<int64_t> integer(std::string_view key) const;
  std::optional<double> real(std::string_view key) const;
  std::optional<bool> flag(std::string_view key) const;
  std::optional<std::string_view> text(std::string_view key) const;

  // Arrays. Flags count as integers, and so does a lone integer, as an array of one.
  std::optional<std::vector<int64_t>> integers(std::string_view key) const;
  const std::vector<float>* reals(std::string_view key) const;
  const std::vector<std::string>* texts(std::string_view key) const;

 private:
  Entries entries_;
};

}  // namespace quern::gguf
