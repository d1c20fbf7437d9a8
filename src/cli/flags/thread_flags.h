// The flags that say how many threads run, where, and how they wait.
#pragma once

#include <optional>

#include "base/thread_pool.h"
#include "cli/flags/flags.h"

namespace quern::cli {

inline constexpr int kMaxThreads = 1024;

// What the command line says of a thread config.
struct ThreadFlags {
  int threads = 0;
  std::vector<int> cpus;
  std::optional<bool> strict;
  std::optional<int> poll;

  // What it leaves unsaid is as in `defaults`.
  ThreadConfig over(ThreadConfig defaults) const;
};

// -t, -C, -Cr, --cpu-strict and --poll, and the same for prompts.
void add_thread_flags(Flags& flags, ThreadFlags& config, ThreadFlags& batch_thread_config);

// The set bits of a hexadecimal number, lowest first.
std::vector<int> cpus_of_mask(std::string_view text);

}  // namespace quern::cli
