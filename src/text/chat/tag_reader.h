#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>

#include "text/chat/dialect.h"
#include "text/chat/markers.h"
#include "text/chat/value_stream.h"

namespace quern::chat {

// Rewrites a call's tagged parameters as the members of a JSON object while they arrive. A value has no quotes, so only
// the tool's schema tells 42 from "42".
class TagReader {
 public:
  // Both must outlive the reader.
  TagReader(const ParameterTags& tags, const nlohmann::ordered_json& function) : tags_(&tags), function_(&function) {}

  // Reads from the start of `next`, which is not empty, and appends to `json`. Gives the number of bytes read, which
  // may be 0, or nothing if the text is undecided or cannot be part of a parameter.
  std::optional<size_t> step(Lookahead& next, std::string& json);

  bool between_parameters() const { return place_ == Place::kBetween; }

 private:
  enum class Place : uint8_t { kBetween, kAfterKey, kValue, kStructure, kAfterStructure, kText };

  std::optional<size_t> begin_parameter(Lookahead& next, std::string& json);
  std::optional<size_t> begin_value(Lookahead& next, std::string& json);
  std::optional<size_t> step_in_text(Lookahead& next, std::string& json);
  void settle_on_string(std::string& json);

  const ParameterTags* tags_;
  const nlohmann::ordered_json* function_;
  Place place_ = Place::kBetween;
  bool has_members_ = false;

  unsigned types_ = 0;  // that the parameter may have
  bool quoted_ = false;
  ValueStream value_;
  // While a text may yet be a value of another type, it is held in both forms.
  bool may_be_other_ = false;
  std::string as_string_;
  std::string as_other_;
};

}  // namespace quern::chat
