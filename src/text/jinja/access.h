// Looking into values. What is absent comes back as an undefined value; looking into that is an error.
#pragma once

#include "text/jinja/value.h"

namespace quern::jinja {

// `owner.name` tries methods before items, and `owner[key]` items before methods.
Value get_attribute(const Value& owner, const Value& name);
Value get_item(const Value& owner, const Value& key);
std::optional<Value> find_attribute(const Value& owner, std::string_view name);

// `owner[start:stop:step]`, with none for a part left out.
Value get_slice(const Value& owner, const Value& start, const Value& stop, const Value& step);

Items iterate(const Value& value);
Items pairs_of(const Value& dictionary);
size_t length(const Value& value);

// Fails for a list or dictionary, which Python does not take as a key.
void require_key(const Value& key);

const Value* find_entry(const Entries& entries, const Value& key);
const Value* find_entry(const Entries& entries, std::string_view key);
void set_entry(Entries& entries, const Value& key, const Value& value);

}  // namespace quern::jinja
