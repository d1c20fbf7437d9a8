#include "cli/flags/key_values.h"

#include <limits>
#include <vector>

#include "base/error.h"
#include "cli/flags/values.h"

namespace quern::cli {
namespace {

struct Item {
  std::string key;
  std::string type;
  std::string text;
};

gguf::Value value_of(const Item& item) {
  using Limits = std::numeric_limits<int64_t>;
  one_of(item.type, {"int", "float", "bool", "str"});
  if (item.type == "int") return to_integer(item.text, Limits::min(), Limits::max());
  if (item.type == "float") return to_real(item.text);
  if (item.type == "bool") return to_switch(item.text);
  return item.text;
}

}  // namespace

void add_key_values(gguf::Metadata& keys, const std::string& list) {
  std::vector<Item> items;
  for (const std::string& part : split(list, ',')) {
    const size_t equals = part.find('=');
    const size_t colon = part.find(':', equals);
    if (equals > 0 && colon != std::string::npos && part.find(' ') > colon) {
      items.push_back({part.substr(0, equals), part.substr(equals + 1, colon - equals - 1), part.substr(colon + 1)});
    } else if (!items.empty() && items.back().type == "str") {
      items.back().text += "," + part;
    } else {
      fail("'{}' is not KEY=TYPE:VALUE, such as tokenizer.ggml.add_bos_token=bool:false", part);
    }
  }
  for (const Item& item : items) keys.set(item.key, value_of(item));
}

}  // namespace quern::cli
