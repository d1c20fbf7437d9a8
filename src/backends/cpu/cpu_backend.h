#pragma once

#include <memory>
#include <string>
#include <vector>

#include "program/backend.h"

namespace quern {

struct CpuOptions {
  int threads = 0;        // 0 or less: one for each core that this process may use
  int batch_threads = 0;  // for steps of more than one token; 0 or less: as `threads`
  std::string isa;        // the highest instruction set to use; empty for no cap
};

// The names that `CpuOptions::isa` takes, lowest first.
std::vector<std::string> isa_names();
// The name of the best instruction set that this CPU has, up to `cap`.
std::string chosen_isa(const std::string& cap);

std::unique_ptr<Backend> make_cpu_backend(const CpuOptions& options);

}  // namespace quern
