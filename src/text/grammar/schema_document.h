#pragma once

#include <deque>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "text/grammar/json_schema.h"
#include "text/grammar/schema.h"

namespace quern::grammar {

// Owns the parts of one JSON schema, and keeps account of the work on it and of what is left unenforced.
class SchemaDocument {
 public:
  // Paths in messages start with `name`. `unenforced` is as for grammar_from_schema. `shared_steps` counts the work on
  // all schemas of one grammar.
  SchemaDocument(std::string name, Unenforced* unenforced, size_t& shared_steps);

  const std::string& name() const { return name_; }
  Schema& new_schema(const Schema* parent, std::string step);
  void add_choice(Schema& owner, Choice::Kind kind, std::string_view keyword, std::vector<Schema*> parts);
  Schema* anything() { return &schemas_[0]; }
  Schema* nothing() { return &schemas_[1]; }

  // Fails if the schema is strict. Otherwise the caller goes on without what the message is about.
  void give_up(std::string message);
  // Without a keyword, the reason is about the whole of `schema`.
  void give_up(const Schema& schema, std::string_view keyword, std::string_view reason);
  std::string path(const Schema& schema) const;

  // Runs `work`, and gives up the keyword if that fails. Returns whether it succeeded.
  bool attempt(const Schema& schema, std::string_view keyword, const std::function<void()>& work);

  // Gives up the part of a choice that rules values out, so that a oneOf becomes an anyOf.
  void relax(Choice& choice, std::string_view reason);
  // The same for all choices, with a new allowance of steps. Returns false if none had such a part.
  bool relax_all(std::string_view reason);

  // Adds a schema, and those that it takes in through $ref and allOf.
  void add(AllOf& schemas, const Schema& schema);
  AllOf flatten(const Schema& schema);

  // The texts that a pattern matches, or null if it was given up.
  const Automaton* pattern(const std::string& source, const Schema& schema, std::string_view keyword);

  // Those of a choice's parts that may accept `value`: all but those that list only other values.
  AllOf options_for(const Choice& choice, const Json& value);

  // Whether two schemas were written alike.
  bool are_alike(const Schema& a, const Schema& b);

  // Nested choices can blow up exponentially, so all work on a document shares one budget.
  void spend(size_t steps);
  Automaton paid_for(Automaton texts);
  std::string key_of(const Json& value);  // its canonical text

 private:
  struct OptionIndex {
    std::map<std::string, AllOf> by_value;
    AllOf others;
  };

  OptionIndex index_of(const Choice& choice);
  bool loosen(Choice& choice);
  int wording_of(const Schema& schema);

  std::string name_;
  Unenforced* unenforced_;
  size_t earlier_lines_;
  std::deque<Schema> schemas_;
  std::deque<Choice> choices_;
  std::map<std::string, Automaton> patterns_;
  std::unordered_map<const Choice*, OptionIndex> indexes_;
  std::unordered_map<std::string, int> wording_numbers_;
  std::unordered_map<const Schema*, int> wordings_;
  size_t steps_ = 0;
  size_t& shared_steps_;
};

}  // namespace quern::grammar
