#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/json_field.h"

namespace quern {

// A field of a settings file, such as config.json. It keeps its document alive, notes which keys were read, and can
// have defaults behind it.
class Json : public BasicField<nlohmann::json> {
 public:
  static Json parse(std::string_view text, std::string source);
  static Json read(const std::filesystem::path& path);
  // Absent if there is no such file.
  static Json read_optional(const std::filesystem::path& path);

  // Absent, false, 0 or empty.
  bool is_off() const;
  // Whether anything has looked this value up by its key.
  bool was_read() const;

  // Absent unless this is an object with that key.
  Json operator[](std::string_view key) const;  // NOLINT(bugprone-derived-method-shadowing-base-method)
  // This value, or `other` if this one is absent.
  Json otherwise(const Json& other) const { return *this ? *this : other; }
  // This object, in which a key that is absent is looked up in `behind`.
  Json over(const Json& behind) const;
  // The same, with an object written as JSON.
  Json with_defaults(std::string_view text) const { return over(parse(text, "the defaults of config.json")); }

  int64_t integer() const;
  // A size of a model's part: positive, and small enough that the product of two cannot overflow.
  int64_t count() const;
  // Finite as a float.
  float single() const;
  // That, and above zero.
  float positive() const;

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

 private:
  struct Document;

  Json child(const nlohmann::json* value, std::string_view key) const;

  std::shared_ptr<const Document> document_;
  std::shared_ptr<const Json> behind_;
};

}  // namespace quern
