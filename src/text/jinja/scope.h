#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "text/jinja/value.h"

namespace quern::jinja {

// The variables of one pass through a loop, one macro call or the like. Scopes live on the stack, and names must
// outlive them.
class Scope {
 public:
  explicit Scope(const Scope* outer) : outer_(outer) {}
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

  void set(std::string_view name, Value value) {
    Budget::spend_on_scan(variables_.size() * name.size());
    for (auto& variable : variables_) {
      if (variable.first == name) {
        variable.second = std::move(value);
        return;
      }
    }
    variables_.emplace_back(name, std::move(value));
  }

  const Value* find(std::string_view name) const {
    for (const Scope* scope = this; scope != nullptr; scope = scope->outer_) {
      Budget::spend_on_copy(scope->variables_.size() * (8 + name.size()));
      for (const auto& variable : scope->variables_) {
        if (variable.first == name) return &variable.second;
      }
    }
    return nullptr;
  }

  // Expires with the scope. A macro can outlive its scope by way of a namespace.
  std::weak_ptr<const Scope*> handle() {
    if (!handle_) handle_ = std::make_shared<const Scope*>(this);
    return handle_;
  }

 private:
  const Scope* outer_;
  std::vector<std::pair<std::string_view, Value>> variables_;
  std::shared_ptr<const Scope*> handle_;
};

}  // namespace quern::jinja
