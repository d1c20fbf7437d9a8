#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/thread_pool.h"
#include "program/backend.h"

namespace quern {

class InputSums;
class Turns;

struct CpuOptions {
  ThreadConfig thread_config;  // with 0 or fewer threads, one for each of its cores that this process may use
  std::optional<ThreadConfig> batch_thread_config;  // for steps of more than one token, if they have their own
  std::string isa;                                  // the highest instruction set to use; empty for no cap
  // If set, the back end starts no threads of its own. Back ends that take turns should share them, or the idle
  // threads of one would spin on the cores that the other needs.
  std::shared_ptr<ThreadPool> pool;
  InputSums* input_sums = nullptr;     // if set, it gets the inputs of every matmul
  std::shared_ptr<Turns> turns;        // needed where back ends on several threads share `pool`
  std::optional<int64_t> free_memory;  // its allowance, in place of what the machine has free
};

// Fills in the default thread count, and keeps only the CPUs that this process may use. Fails if that leaves none.
ThreadConfig resolve_threads(ThreadConfig thread_config);

// The names that `CpuOptions::isa` takes, lowest first.
std::vector<std::string> isa_names();
// The name of the best instruction set that this CPU has, up to `cap`.
std::string chosen_isa(const std::string& cap);

std::shared_ptr<ThreadPool> make_cpu_threads(const CpuOptions& options);
std::unique_ptr<Backend> make_cpu_backend(const CpuOptions& options);

}  // namespace quern
