// Ops that run on the host's CPU, between two graphs of a GPU's step: experts that stay in the host's memory, and
// whatever the kernels lack.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>

#include "program/backend.h"

namespace quern {

struct HostOptions {
  std::set<std::string> experts;                       // by the names of their `down` tensors
  std::function<std::unique_ptr<Backend>()> make_cpu;  // without this, an op that the GPU lacks is an error
};

namespace gpu {

// Whether each op runs on the host. Fails, naming it, if the program needs a feature that cannot be left to the host.
std::vector<bool> ops_on_host(const Program& program, const Capacity& capacity, const HostOptions& options);

// The values that cross between the device and the host for one op. Each list lies end to end in a row.
struct Exchange {
  explicit Exchange(const Op& op);

  std::vector<Value> reads;
  std::vector<Value> writes;
  int read_width = 0;
  int write_width = 0;
};

// The floats in a row that any of the host's ops can use; 0 if it has none.
int host_row_width(const Program& program, const std::vector<bool>& on_host);

// The host's ops as a program of their own. Their state has the same ids as the device's.
class HostOps {
 public:
  HostOps(const Program& program, const std::vector<bool>& on_host, Backend& cpu);
  HostOps(const HostOps&) = delete;
  HostOps& operator=(const HostOps&) = delete;

  MemoryNeed memory_need(const Capacity& capacity) const;
  void load(const Capacity& capacity);

  void copy_state(const std::vector<Copy>& copies);
  // Each of `rows` has the op's reads for one of the step's tokens, or of its wanted ones. The writes take their place.
  void run(size_t op, const Step& step, bool wanted_only, float* rows, int64_t stride);

 private:
  struct Part {
    OpRange ops;
    int write_width;
  };

  Program program_;
  std::map<size_t, Part> parts_;  // by the op's place in the whole program
  Backend& cpu_;
  Step step_;
};

}  // namespace gpu
}  // namespace quern
