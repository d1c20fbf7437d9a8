#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace quern {

// A place in a JSON document that someone else wrote. A missing key and a null are both "absent". Asking for the wrong
// kind of value fails with the document's name and the key.
class Json {
 public:
  static Json parse(std::string_view text, std::string source);
  static Json read(const std::filesystem::path& path);
  // Absent if there is no such file.
  static Json read_optional(const std::filesystem::path& path);

  explicit operator bool() const { return value_ != nullptr; }
  bool is_text() const;
  bool is_array() const;
  bool is_object() const;
  bool is_number() const;
  // Absent, false, 0 or empty.
  bool is_off() const;
  // Whether anything has looked this value up by its key.
  bool was_read() const;

  // Absent unless this is an object with that key.
  Json operator[](std::string_view key) const;
  // This value, or `other` if this one is absent.
  Json otherwise(const Json& other) const { return *this ? *this : other; }
  // This object, in which a key that is absent is looked up in `behind`.
  Json over(const Json& behind) const;
  // The same, with an object written as JSON.
  Json with_defaults(std::string_view text) const { return over(parse(text, "the defaults of config.json")); }

  int64_t integer() const;
  double real() const;
  bool flag() const;
  std::string text() const;
  // A size of a model's part: positive, and small enough that the product of two cannot overflow.
  int64_t count() const;
  // Finite as a float.
  float single() const;
  // That, and above zero.
  float positive() const;

  double real_or(double fallback) const { return *this ? real() : fallback; }
  bool flag_or(bool fallback) const { return *this ? flag() : fallback; }
  std::string text_or(std::string_view fallback) const { return *this ? text() : std::string(fallback); }
  int64_t count_or(int64_t fallback) const { return *this ? count() : fallback; }
  int64_t count_from_zero_or(int64_t fallback) const { return *this && integer() == 0 ? 0 : count_or(fallback); }
  float positive_or(float fallback) const { return *this ? positive() : fallback; }

  // Each fails if there is a value and it is another. Dropping such a setting would give a model that runs, and is
  // wrong.
  void require_text(std::string_view only) const;
  void require_flag(bool only) const;
  void require_real(double only) const;

  // Both are empty for an absent value.
  std::vector<Json> items() const;
  std::vector<std::pair<std::string, Json>> members() const;

  // Fails with "config.json: rope_scaling.factor <complaint>".
  [[noreturn]] void reject(std::string_view complaint) const;

 private:
  struct Document;

  Json child(const nlohmann::json* value, std::string_view key) const;
  void expect(bool holds, std::string_view kind) const;

  std::shared_ptr<const Document> document_;
  const nlohmann::json* value_ = nullptr;
  std::string place_;
  std::shared_ptr<const Json> behind_;
};

}  // namespace quern
