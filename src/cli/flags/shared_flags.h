// Flags that several commands have.
#pragma once

#include <algorithm>

#include "cli/flags/device_flags.h"
#include "cli/flags/flags.h"
#include "cli/flags/thread_flags.h"
#include "runtime/model.h"

namespace quern::cli {

// llama.cpp's two batch sizes, with its defaults. The smaller one bounds a step.
struct BatchSizes {
  int logical = 2048;
  int physical = 512;

  int step_tokens() const { return std::min(logical, physical); }
};

// All that a command needs to load one model in one way.
struct LoadFlags {
  ModelOptions model;
  BatchSizes batch;
  ThreadFlags thread_config;
  ThreadFlags batch_thread_config;

  ModelOptions options() const;
};

// -hff, -hft and --offline
void add_hub_flags(Flags& flags, hub::Request& request);
// Those, and -m, -hf and --override-kv.
void add_source_flags(Flags& flags, ModelSource& source);
// --isa and the flags of the log, which every command takes.
void add_general_flags(Flags& flags, std::string& isa);
void add_repack_flags(Flags& flags, bool& repack);
// For a command that takes pictures. It comes before `add_load_flags`, which ignores some of the same names.
void add_projector_flags(Flags& flags, ProjectorOptions& projector);
// All of the above but those, the threads, sizes and RoPE settings, and the flags of llama.cpp that mean nothing here.
void add_load_flags(Flags& flags, LoadFlags& load);

WeightType to_cache_type(const std::string& text);
std::string cache_type_name(WeightType type);

}  // namespace quern::cli
