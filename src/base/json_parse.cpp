#include "base/json_parse.h"

#include <nlohmann/json.hpp>

#include "base/json_field.h"

namespace quern {
namespace {

using Value = nlohmann::ordered_json;

struct Measurer final : Value::json_sax_t {
  bool null() override { return count(); }
  bool boolean(bool /*value*/) override { return count(); }
  bool number_integer(int64_t /*value*/) override { return count(); }
  bool number_unsigned(uint64_t /*value*/) override { return count(); }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return count(); }
  bool string(std::string& /*value*/) override { return count(); }
  bool binary(Value::binary_t& /*value*/) override { return count(); }
  bool start_object(size_t /*size*/) override { return open(); }
  bool start_array(size_t /*size*/) override { return open(); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }
  bool parse_error(size_t /*at*/, const std::string& /*token*/, const Value::exception& /*error*/) override {
    return false;
  }
  bool key(std::string& /*name*/) override {
    size.key_comparisons += members.back()++;
    return true;
  }

  bool count() {
    ++size.values;
    return !size.too_deep;
  }
  bool open() {
    members.push_back(0);
    size.too_deep = std::ssize(members) > kMaxInputJsonDepth;
    return count();
  }
  bool close() {
    members.pop_back();
    return true;
  }

  JsonSize size;
  std::vector<int> members;  // so far, of each open array and object
};

}  // namespace

JsonSize measure_json(std::string_view text) {
  Measurer measurer;
  Value::sax_parse(text, &measurer);
  return measurer.size;
}

Value parse_json(std::string_view text, const std::string& field, std::optional<JsonSize> size) {
  // An ordered object copies its members recursively as it grows, so the depth is checked before anything is built.
  if ((size ? *size : measure_json(text)).too_deep)
    throw FieldError(field, fmt::format("{} is nested deeper than the limit of {}", field, kMaxInputJsonDepth));
  try {
    return Value::parse(text);
  } catch (const Value::exception& error) {
    // The library puts its own code first, and may quote megabytes of input.
    const std::string_view detail = error.what();
    throw FieldError(field, fmt::format("{} is not valid JSON: {}", field, detail.substr(detail.find("] ") + 2, 200)));
  }
}

std::string to_text(const Value& value) { return value.dump(-1, ' ', false, Value::error_handler_t::replace); }

}  // namespace quern
