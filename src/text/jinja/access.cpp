#include "text/jinja/access.h"

#include <algorithm>

#include "base/error.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"

namespace quern::jinja {
namespace {

Value absent(const Value& owner, const Value& key) {
  return Value::undefined(fmt::format("the {} has no member {}", owner.type_name(), repr(key).view()));
}

std::optional<Value> find_item(const Value& owner, const Value& key) {
  if (owner.is(Type::kDict)) {
    const Value* found = find_entry(owner.entries(), key);
    return found == nullptr ? std::nullopt : std::optional(*found);
  }
  if (!key.is_integer() || (!owner.is_string() && !owner.is_indexed())) return std::nullopt;
  int64_t index = key.integer();
  if (index < 0) index += static_cast<int64_t>(length(owner));
  if (index < 0) return std::nullopt;
  if (owner.is_indexed()) {
    return static_cast<size_t>(index) < owner.items().size() ? std::optional(owner.items()[index]) : std::nullopt;
  }
  const size_t at = character_offset(owner.view(), index);
  if (at == owner.view().size()) return std::nullopt;
  return Value(owner.text().part(at, at + character_at(owner.view(), at).size), owner.type());
}

}  // namespace

std::optional<Value> find_attribute(const Value& owner, std::string_view name) {
  owner.require_defined();
  return owner.is(Type::kObject) ? owner.object().attribute(name) : find_method(owner, name);
}

Value get_attribute(const Value& owner, const Value& name) {
  std::optional<Value> found = find_attribute(owner, name.view());
  if (!found) found = find_item(owner, name);
  return found ? *found : absent(owner, name);
}

Value get_item(const Value& owner, const Value& key) {
  owner.require_defined();
  std::optional<Value> found = find_item(owner, key);
  if (!found && key.is_string()) found = find_attribute(owner, key.view());
  return found ? *found : absent(owner, key);
}

Value get_slice(const Value& owner, const Value& start, const Value& stop, const Value& step) {
  if (!owner.is_string() && !owner.is_indexed()) owner.fail_expecting("a string or list to slice");
  const auto size = static_cast<int64_t>(length(owner));
  const int64_t stride = step.is_none() ? 1 : std::clamp(step.integer(), -size - 1, size + 1);
  if (stride == 0) fail("the step of a slice cannot be zero");
  const int64_t lowest = stride > 0 ? 0 : -1;
  const int64_t highest = lowest + size;
  const auto bound = [&](const Value& given, int64_t usual) {
    return given.is_none() ? usual : std::clamp(given.integer() + (given.integer() < 0 ? size : 0), lowest, highest);
  };
  const int64_t begin = bound(start, stride > 0 ? lowest : highest);
  const int64_t end = bound(stop, stride > 0 ? highest : lowest);

  if (owner.is_string() && stride == 1) {
    const size_t first = character_offset(owner.view(), begin);
    return Value(owner.text().part(first, std::max(first, character_offset(owner.view(), end))), owner.type());
  }
  const Value all = owner.is_string() ? Value(iterate(owner)) : owner;
  Items picked;
  for (int64_t i = begin; stride > 0 ? i < end : i > end; i += stride) picked.push_back(all.items()[i]);
  if (!owner.is_string()) return Value(std::move(picked), owner.type());
  Text text;
  for (const Value& character : picked) text.append(character.text());
  return Value(std::move(text), owner.type());
}

Items iterate(const Value& value) {
  if (!value.is_iterable()) value.fail_expecting("something to loop over");
  Items items;
  if (value.is_string()) {
    for (size_t at = 0, end = 0; at < value.view().size(); at = end) {
      end = at + character_at(value.view(), at).size;
      items.emplace_back(value.text().part(at, end));
    }
  } else if (value.is(Type::kDict)) {
    for (const auto& entry : value.entries()) items.push_back(entry.first);
  } else if (value.has_items()) {
    items = value.is(Type::kGenerator) ? value.draw(SIZE_MAX) : value.items();
  }
  Budget::spend(items.size());
  return items;
}

Items pairs_of(const Value& dictionary) {
  Items pairs;
  for (const auto& [key, value] : dictionary.entries()) pairs.push_back(Value::of_pair(key, value));
  return pairs;
}

size_t length(const Value& value) {
  if (value.is_undefined()) return 0;
  if (value.is_string()) return count_characters(value.view());
  if (value.is(Type::kDict)) return value.entries().size();
  if (!value.has_items() || value.is(Type::kGenerator)) value.fail_expecting("something with a length");
  return value.items().size();
}

void require_key(const Value& key) {
  Budget::spend();
  if (key.is(Type::kList) || key.is(Type::kDict)) fail("a {} cannot be a dictionary key", key.type_name());
  if (key.is(Type::kTuple)) std::for_each(key.items().begin(), key.items().end(), require_key);
}

const Value* find_entry(const Entries& entries, const Value& key) {
  for (const auto& entry : entries) {
    if (equal(entry.first, key)) return &entry.second;
  }
  return nullptr;
}

const Value* find_entry(const Entries& entries, std::string_view key) {
  for (const auto& entry : entries) {
    Budget::spend_on_copy(key.size());
    if (entry.first.is_string() && entry.first.view() == key) return &entry.second;
  }
  return nullptr;
}

void set_entry(Entries& entries, const Value& key, const Value& value) {
  require_key(key);
  for (auto& entry : entries) {
    if (equal(entry.first, key)) {
      entry.second = value;
      return;
    }
  }
  entries.emplace_back(key, value);
}

}  // namespace quern::jinja
