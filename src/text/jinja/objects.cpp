#include "text/jinja/objects.h"

#include "text/jinja/access.h"
#include "text/jinja/printing.h"

namespace quern::jinja {
namespace {

class Function final : public Object {
 public:
  Function(std::function<Value(const Arguments&)> run, int depth, std::string_view type_name)
      : run_(std::move(run)), depth_(depth), type_name_(type_name) {}

  std::string_view type_name() const override { return type_name_; }
  bool is_callable() const override { return true; }
  Value call(const Arguments& arguments) override { return run_(arguments); }
  int depth() const override { return depth_; }

 private:
  std::function<Value(const Arguments&)> run_;
  int depth_;
  std::string_view type_name_;
  Budget::Memory memory_{sizeof(Function)};
};

}  // namespace

Value make_function(std::function<Value(const Arguments&)> run, int depth, std::string_view type_name) {
  return Value(std::make_shared<Function>(std::move(run), depth, type_name));
}

void Cell::set(const Value& name, const Value& value) {
  set_entry(entries_, name, value);
  memory_.grow_to(sizeof(Cell) + entries_.size() * sizeof(Entries::value_type));
}

Text Namespace::describe() const {
  Text text("<Namespace ");
  text.append(repr(Value(cell_.entries())));
  text.append(">");
  return text;
}

std::optional<Value> Namespace::attribute(std::string_view name) {
  const Value* found = find_entry(cell_.entries(), name);
  if (found == nullptr) return std::nullopt;
  return name.starts_with('_') ? Value::undefined("a template may not read an attribute that starts with '_'") : *found;
}

}  // namespace quern::jinja
