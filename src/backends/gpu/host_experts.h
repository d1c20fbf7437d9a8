// Experts that stay in the host's memory and run on its CPU, between two graphs of a GPU's step.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>

#include "program/backend.h"

namespace quern {

struct HostExpertOptions {
  std::set<std::string> names;  // of their `down` tensors
  std::function<std::unique_ptr<Backend>()> make_cpu;

  bool includes(const Op& op) const {
    const auto* experts = std::get_if<Experts>(&op);
    return experts != nullptr && names.contains(experts->down.weights.name);
  }
};

namespace gpu {

class HostExperts {
 public:
  // `options` include some op of `program`.
  HostExperts(const Program& program, const HostExpertOptions& options, Capacity capacity);
  HostExperts(const HostExperts&) = delete;
  HostExperts& operator=(const HostExperts&) = delete;

  // Each of the rows has the op's input and then its router's output. The result, which is never added to anything,
  // takes their place.
  void run(size_t op, float* rows, int64_t stride, int count);

  Backend& cpu() { return *cpu_; }

 private:
  Program program_;
  std::map<size_t, size_t> own_ops_;  // by their place in the whole program
  std::unique_ptr<Backend> cpu_;
  Step step_;
};

// The floats in a row of `HostExperts::run`; 0 if no op is included.
int host_row_width(const Program& program, const HostExpertOptions& options);

}  // namespace gpu
}  // namespace quern
