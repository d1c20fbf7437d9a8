// Parses JSON from users and clients, keeping the order of keys.
#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>

namespace quern {

inline constexpr int kMaxInputJsonDepth = 128;

// What parsing a text would cost.
struct JsonSize {
  int64_t values = 0;
  int64_t key_comparisons = 0;  // an ordered object compares each new key with all earlier ones
  bool too_deep = false;
};

// Builds nothing, and counts only up to the first fault.
JsonSize measure_json(std::string_view text);

// Throws a FieldError for `field` if the text is malformed or too deep. `size` is for a caller that has measured it.
nlohmann::ordered_json parse_json(std::string_view text, const std::string& field, std::optional<JsonSize> size = {});

// On one line. Bytes that are not UTF-8 become U+FFFD.
std::string to_text(const nlohmann::ordered_json& value);

}  // namespace quern
