#include "text/chat/tag_reader.h"

#include <utility>

#include "text/chat/tool_schemas.h"

namespace quern::chat {

using grammar::kString;

std::optional<size_t> TagReader::step(Lookahead& next, std::string& json) {
  const char byte = next.text[0];
  switch (place_) {
    case Place::kBetween: return is_space(byte) ? 1 : begin_parameter(next, json);
    case Place::kAfterKey: place_ = Place::kValue; return byte == '\n' && tags_->middles[0].ends_with('\n') ? 1 : 0;
    case Place::kValue: return begin_value(next, json);
    case Place::kStructure:
      if (!value_.push(byte, json)) return std::nullopt;
      if (value_.done()) place_ = Place::kAfterStructure;
      return 1;
    case Place::kAfterStructure:
      if (is_space(byte)) return 1;
      if (!next.starts_with(trim(tags_->end))) return std::nullopt;
      place_ = Place::kBetween;
      return next.found.length;
    case Place::kText: return step_in_text(next, json);
  }
  return std::nullopt;
}

std::optional<size_t> TagReader::begin_parameter(Lookahead& next, std::string& json) {
  for (const std::string& middle : tags_->middles) {
    if (!next.matches(std::string(tags_->start).append(1, kKeyHole).append(trim_end(middle)))) continue;
    json += std::exchange(has_members_, true) ? ",\"" : "\"";
    for (const char byte : next.found.name) append_escaped(json, byte);
    json += "\":";
    types_ = parameter_types(*function_, next.found.name);
    const bool says_string = tags_->middles.size() > 1 && &middle == tags_->middles.data();
    if (says_string && (types_ & kString) != 0) types_ = kString;
    place_ = Place::kAfterKey;
    return next.found.length;
  }
  return std::nullopt;
}

std::optional<size_t> TagReader::begin_value(Lookahead& next, std::string& json) {
  quoted_ = next.starts_with(tags_->quote_start);
  if (next.undecided) return std::nullopt;
  value_ = ValueStream();
  const char byte = next.text[0];
  if (!quoted_ && (types_ & kString) == 0 && (byte == '[' || byte == '{')) {
    place_ = Place::kStructure;
    return 0;
  }
  place_ = Place::kText;
  may_be_other_ = true;
  if (quoted_ || types_ == kString) settle_on_string(json);
  return quoted_ ? next.found.length : 0;
}

std::optional<size_t> TagReader::step_in_text(Lookahead& next, std::string& json) {
  const std::string_view closer = trim(tags_->end);
  const bool ends = (quoted_ && next.starts_with(std::string(tags_->quote_end).append(closer))) ||
                    next.starts_with(trim_end(tags_->end)) || next.starts_with(closer);
  if (next.undecided) return std::nullopt;
  if (!ends) {
    append_escaped(may_be_other_ ? as_string_ : json, next.text[0]);
    if (may_be_other_ && (!value_.push(next.text[0], as_other_) || as_other_.starts_with('"'))) settle_on_string(json);
    return 1;
  }

  place_ = Place::kBetween;
  if (may_be_other_ && value_.push(' ', as_other_) && value_.done() &&
      ((types_ & kString) == 0 || (types_ & type_of_json(as_other_)) != 0)) {
    json += std::exchange(as_other_, {});
    as_string_.clear();
  } else {
    if (may_be_other_) settle_on_string(json);
    json += '"';
  }
  return next.found.length;
}

void TagReader::settle_on_string(std::string& json) {
  json.append(1, '"').append(std::exchange(as_string_, {}));
  as_other_.clear();
  may_be_other_ = false;
}

}  // namespace quern::chat
