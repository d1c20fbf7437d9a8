#include "server/json.h"

#include <fmt/format.h>

#include "server/http_error.h"

namespace quern::server {
namespace {

constexpr int kMaxJsonValues = 1'000'000;
// This allows one object of 16,000 members.
constexpr int64_t kMaxKeyComparisons = 1 << 27;
// What a request may take while it is parsed, copied, rendered and tokenized.
constexpr int64_t kBytesPerByte = 16;
constexpr int64_t kBytesPerValue = 224;
// A picture is only parsed, copied and decoded.
constexpr int64_t kBytesPerPictureByte = 6;

// A past call's arguments are JSON inside a string, which is parsed in its turn.
void add_arguments(const Json& value, JsonSize& size) {
  if (!value.is_structured()) return;
  for (auto item = value.begin(); item != value.end(); ++item) {
    add_arguments(*item, size);
    if (!value.is_object() || !item->is_string() || item.key() != "arguments") continue;
    const JsonSize inner = measure_json(item->get_ref<const std::string&>());
    size.values += inner.values;
    size.key_comparisons += inner.key_comparisons;
  }
}

int64_t picture_bytes(const Json& value, bool holds_pictures = false) {
  if (!value.is_structured())
    return holds_pictures && value.is_string() ? value.get_ref<const std::string&>().size() : 0;
  int64_t bytes = 0;
  for (auto item = value.begin(); item != value.end(); ++item) {
    const std::string_view key = value.is_object() ? std::string_view(item.key()) : "";
    const bool is_data = key == "data" && value.contains("type") && value["type"] == "base64";
    bytes += picture_bytes(
        *item, holds_pictures || is_data || key == "image_url" || key == "images" || key == "multimodal_data");
  }
  return bytes;
}

void check_and_reserve(std::string_view text, int64_t in_pictures, const JsonSize& size, Reservation& memory) {
  if (size.too_deep)
    throw HttpError(400, fmt::format("the body's JSON is nested more than {} deep", kMaxInputJsonDepth));
  if (size.values > kMaxJsonValues)
    throw HttpError(413, fmt::format("the body has more than {} values", kMaxJsonValues));
  if (size.key_comparisons > kMaxKeyComparisons) throw HttpError(413, "the body's objects have too many members");
  reserve(memory, kBytesPerByte * (std::ssize(text) - in_pictures) + kBytesPerPictureByte * in_pictures +
                      kBytesPerValue * size.values);
}

}  // namespace

Json parse_body(std::string_view text, Reservation& memory, bool is_list) {
  JsonSize size = measure_json(text);
  check_and_reserve(text, std::ssize(text), size, memory);
  Json body;
  try {
    body = parse_json(text, "the body", size);
  } catch (const FieldError& error) {
    throw HttpError(400, error.what());  // the body is no field
  }
  if (is_list ? !body.is_array() : !body.is_object())
    throw HttpError(400, fmt::format("the body must be a JSON {}", is_list ? "array" : "object"));
  add_arguments(body, size);
  check_and_reserve(text, picture_bytes(body), size, memory);
  return body;
}

std::string json_line(const Json& value) { return to_text(value) + "\n"; }

std::string data_event(const Json& value) { return "data: " + to_text(value) + "\n\n"; }

std::string named_event(const Json& value) {
  return "event: " + value.at("type").get<std::string>() + "\n" + data_event(value);
}

}  // namespace quern::server
