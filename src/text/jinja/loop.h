#pragma once

#include <functional>
#include <memory>

#include "text/jinja/objects.h"

namespace quern::jinja {

// The `loop` variable. A loop's condition is tested as late as possible, since the body may change what it reads.
class Loop final : public Object, public std::enable_shared_from_this<Loop> {
 public:
  struct Hooks {
    std::function<bool(const Value&)> accepts;    // empty if there is no condition
    std::function<Value(const Value&)> recurses;  // empty unless the loop is recursive
  };

  // The loop stops using `hooks` once they are destroyed.
  Loop(Items items, int level, std::weak_ptr<Hooks> hooks, Cells& cells);

  // Moves to the next item and returns it, or nothing at the end.
  std::optional<Value> advance();

  std::string_view type_name() const override { return "LoopContext"; }
  std::optional<Value> attribute(std::string_view name) override;
  bool is_callable() const override { return true; }
  Value call(const Arguments& arguments) override;
  int depth() const override { return source_.depth(); }

 private:
  bool has(size_t index);
  size_t length();
  Value changed(const Arguments& arguments);

  Value source_;  // a generator
  Items accepted_;
  Budget::Memory memory_{sizeof(Loop)};
  size_t begun_ = 0;
  int level_;
  std::weak_ptr<Hooks> hooks_;
  Cells& cells_;
  Cell* last_values_ = nullptr;
};

}  // namespace quern::jinja
