// Filters on the items of a list, a dictionary or a string.
#include <algorithm>

#include "base/error.h"
#include "base/strings.h"
#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace quern::jinja {
namespace {

Value generator(Items items) { return Value(std::move(items), Type::kGenerator); }

// Follows a path such as "function.name" or "pair.0". With none for the path, the item itself is meant.
Value follow(Value item, const Value& path, const Value& fallback = {}) {
  if (path.is_none()) return item;
  const auto step = [&](const Value& key) {
    const Value found = get_item(item, key);
    return found.is_undefined() && !fallback.is_none() ? fallback : found;
  };
  if (!path.is_string()) return step(path);
  const Text dot(".");
  for (const Text& part : split(path.text(), &dot, -1, Side::kLeft)) {
    const std::optional<uint64_t> index = parse_integer<uint64_t>(part.view());
    item = step(index ? Value::of_size(*index) : Value(part));
  }
  return item;
}

Value sort_key(const Value& value, bool case_sensitive) {
  return case_sensitive || !value.is_string() ? value : Value(change_case(value.text(), Case::kLower));
}

Items sort_keys(const Items& items, const Value& path, bool case_sensitive) {
  Items keys;
  for (const Value& item : items) keys.push_back(sort_key(follow(item, path), case_sensitive));
  return keys;
}

Value sorted_by(const Items& items, const Items& keys, bool descending) {
  Items sorted;
  for (const size_t index : sorted_order(keys, descending)) sorted.push_back(items[index]);
  return Value(std::move(sorted));
}

Value sort(const Call& call) {
  const Text comma(",");
  const Value paths = call.value(2).is_string() ? Value::of_texts(split(call[2].text(), &comma, -1, Side::kLeft))
                                                : Value(Items{call.value(2)});
  const Items items = iterate(call.self);
  Items keys;
  for (const Value& item : items) {
    Items key;
    for (const Value& path : paths.items()) key.push_back(sort_key(follow(item, path), call.flag(1)));
    keys.emplace_back(std::move(key));
  }
  return sorted_by(items, keys, call.flag(0));
}

Value dictsort(const Call& call) {
  const Value by = call.value(1, Value::of_string("key"));
  if (by.view() != "key" && by.view() != "value") fail("dictsort sorts by 'key' or by 'value'");
  const Items pairs = pairs_of(call.self);
  return sorted_by(pairs, sort_keys(pairs, Value::of_int(by.view() == "key" ? 0 : 1), call.flag(0)), call.flag(2));
}

Value unique(const Call& call) {
  const Items items = iterate(call.self);
  const Items keys = sort_keys(items, call.value(1), call.flag(0));
  Entries seen;
  Items kept;
  for (size_t i = 0; i < items.size(); ++i) {
    set_entry(seen, keys[i], {});
    if (seen.size() > kept.size()) kept.push_back(items[i]);
  }
  return generator(std::move(kept));
}

Value no_items() { return Value::undefined("the sequence is empty"); }

template <bool largest>
Value extreme(const Call& call) {
  const Items items = iterate(call.self);
  if (items.empty()) return no_items();
  const Items keys = sort_keys(items, call.value(1), call.flag(0));
  size_t best = 0;
  for (size_t i = 1; i < keys.size(); ++i) {
    if (largest ? less(keys[best], keys[i]) : less(keys[i], keys[best])) best = i;
  }
  return items[best];
}

Value sum(const Call& call) {
  Value total = call.value(1, Value::of_int(0));
  for (const Value& item : iterate(call.self)) total = apply(Operator::kAdd, total, follow(item, call.value(0)));
  return total;
}

Value first(const Call& call) {
  if (call.self.is_indexed() || call.self.is_string()) return get_item(call.self, Value::of_int(0));
  const Items items = call.self.is(Type::kGenerator) ? call.self.draw(1) : iterate(call.self);
  return items.empty() ? no_items() : items.front();
}

Value last(const Call& call) {
  if (call.self.is_indexed() || call.self.is_string()) return get_item(call.self, Value::of_int(-1));
  if (call.self.is(Type::kGenerator)) fail("a generator has no last item; pass it through |list first");
  const Items items = iterate(call.self);
  return items.empty() ? no_items() : items.back();
}

Value reverse(const Call& call) {
  if (call.self.is_string()) return get_slice(call.self, {}, {}, Value::of_int(-1));
  Items items = iterate(call.self);
  std::reverse(items.begin(), items.end());
  return Value(std::move(items), call.self.is(Type::kGenerator) ? Type::kList : Type::kGenerator);
}

Value join(const Call& call) {
  const Text separator = call.has(0) ? str(call[0]) : Text();
  const Items items = iterate(call.self);
  Text text;
  for (const Value& item : items) {
    if (&item != items.data()) text.append(separator);
    append_str(text, follow(item, call.value(1)));
  }
  return Value(std::move(text));
}

Value batch(const Call& call) {
  if (call[0].integer() < 1) fail("a batch needs at least one item");
  const auto size = static_cast<size_t>(call[0].integer());
  const Value source = generator(iterate(call.self));
  Items batches;
  for (Items items = source.draw(size); !items.empty(); items = source.draw(size)) {
    while (call.has_value(1) && items.size() < size) {
      Budget::check_room(items.size() * sizeof(Value));
      items.push_back(call[1]);
    }
    batches.emplace_back(std::move(items));
  }
  return generator(std::move(batches));
}

// The arguments that `map` and `select` pass on, after the first `used` of their own.
Arguments passed_on(const Arguments& all, size_t used) {
  return {Items(all.positional.begin() + static_cast<ptrdiff_t>(used), all.positional.end()), all.named};
}

Value map_attribute(const Call& call) {
  Items results;
  for (const Value& item : iterate(call.self)) results.push_back(follow(item, call[0], call.value(1)));
  return generator(std::move(results));
}

Value map(const Call& call) {
  if (!call.self.truth()) return generator({});
  if (call.arguments.positional.empty()) {
    return Builtin{"map", "attribute default", map_attribute}(call.self, call.arguments);
  }
  const std::string_view filter = call.arguments.positional[0].view();
  const Arguments rest = passed_on(call.arguments, 1);
  Items results;
  for (const Value& item : iterate(call.self)) results.push_back(apply_filter(filter, item, rest));
  return generator(std::move(results));
}

template <bool by_attribute, bool wanted>
Value select(const Call& call) {
  if (!call.self.truth()) return generator({});
  const Items& given = call.arguments.positional;
  if (by_attribute && given.empty()) fail("the name of the attribute to test is missing");
  const size_t test_at = by_attribute ? 1 : 0;
  const bool has_test = given.size() > test_at;
  const Arguments rest = has_test ? passed_on(call.arguments, test_at + 1) : Arguments();
  Items kept;
  for (const Value& item : iterate(call.self)) {
    const Value tested = by_attribute ? follow(item, given[0]) : item;
    if ((has_test ? apply_test(given[test_at].view(), tested, rest) : tested.truth()) == wanted) kept.push_back(item);
  }
  return generator(std::move(kept));
}

Value count(const Call& call) { return Value::of_size(length(call.self)); }

constexpr Builtin kFilters[] = {
    {"length", "", count},
    {"count", "", count},
    {"items", "", [](const Call& call) { return generator(call.self.is_undefined() ? Items() : pairs_of(call.self)); }},
    {"list", "", [](const Call& call) { return Value(iterate(call.self)); }},
    {"join", "d attribute", join},
    {"first", "", first},
    {"last", "", last},
    {"reverse", "", reverse},
    {"map", "*", map},
    {"select", "*", select<false, true>},
    {"reject", "*", select<false, false>},
    {"selectattr", "*", select<true, true>},
    {"rejectattr", "*", select<true, false>},
    {"sort", "reverse case_sensitive attribute", sort},
    {"dictsort", "case_sensitive by reverse", dictsort},
    {"unique", "case_sensitive attribute", unique},
    {"min", "case_sensitive attribute", extreme<false>},
    {"max", "case_sensitive attribute", extreme<true>},
    {"sum", "attribute start", sum},
    {"batch", "linecount fill_with", batch},
};

}  // namespace

std::span<const Builtin> list_filters() { return kFilters; }

}  // namespace quern::jinja
