#pragma once

#include <map>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/json_field.h"
#include "text/grammar/automaton.h"

namespace quern::grammar {

using Json = nlohmann::ordered_json;

// Schemas that one value must satisfy together.
using Schemas = std::vector<const Json*>;

// A member of an object, or null.
const Json* find_member(const Json& object, std::string_view name);

// What a reference such as #/$defs/Pet leads to, or null.
const Json* find_reference(const Json& root, std::string_view reference);

// Copying and printing JSON recurse, so outside data is checked with this first.
void check_depth(const Field& field);

// A whole JSON schema in which every keyword that can be reached is known and well formed.
class SchemaDocument {
 public:
  // `root` must outlive the document. Errors give paths that start with `name`.
  SchemaDocument(const Json& root, std::string name);

  [[noreturn]] void refuse(const Json& schema, std::string_view keyword, std::string_view reason) const;

  // Adds a schema, and those that it takes in through $ref and allOf.
  void add(Schemas& schemas, const Json& schema);
  Schemas flatten(const Json& schema);

  // The texts that a pattern matches. `schema` and `keyword` are for errors.
  const Automaton& pattern(const std::string& source, const Json& schema, std::string_view keyword);

  // Those of the options of an anyOf or oneOf that may accept `value`: all but those that list only other values.
  Schemas options_for(const Json& options, const Json& value);

  // Nested anyOf and oneOf can blow up exponentially, so all work on a document shares one budget.
  void spend(size_t steps);

 private:
  struct Place {
    const Json* parent = nullptr;
    std::string step;  // from the parent, or the whole path
    const Json* target = nullptr;
    int height = 0;  // of the chain of schemas that apply to the same value; 0 until known, -1 while being found
  };

  struct OptionIndex {
    std::map<std::string, Schemas> by_value;
    Schemas others;
  };

  OptionIndex index_of(const Json& options);
  void reach(const Json& schema, const Json* parent, std::string step);
  void check_keyword(const Json& schema, const std::string& keyword, const Json& value);
  int check_chain(const Json& schema, int depth);
  std::string path(const Json& schema) const;

  const Json& root_;
  std::string name_;
  Schemas reached_;
  std::unordered_map<const Json*, Place> places_;
  std::map<std::string, Automaton> patterns_;
  std::unordered_map<const Json*, OptionIndex> indexes_;
  size_t steps_ = 0;
};

}  // namespace quern::grammar
