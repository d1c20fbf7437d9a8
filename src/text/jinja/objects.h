// Functions and namespaces as values.
#pragma once

#include <deque>
#include <functional>

#include "text/jinja/value.h"

namespace quern::jinja {

// `depth` is that of the deepest value which `run` keeps alive.
Value make_function(std::function<Value(const Arguments&)> run, int depth = 0, std::string_view type_name = "function");

// Attributes that can be assigned to.
class Cell {
 public:
  const Entries& entries() const { return entries_; }
  void set(const Value& name, const Value& value);

 private:
  Entries entries_;
  Budget::Memory memory_{sizeof(Cell)};
};

// Owns the cells of one rendering. If values owned them, a template could tie them into a ring that is never freed, or
// a chain too long to destroy.
using Cells = std::deque<Cell>;

class Namespace final : public Object {
 public:
  explicit Namespace(Cell& cell) : cell_(cell) {}

  std::string_view type_name() const override { return "Namespace"; }
  Text describe() const override;
  std::optional<Value> attribute(std::string_view name) override;
  void set(const Value& name, const Value& value) { cell_.set(name, value); }

 private:
  Cell& cell_;
};

}  // namespace quern::jinja
