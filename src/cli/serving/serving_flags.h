#pragma once

#include "cli/flags/sampling_flags.h"
#include "cli/flags/shared_flags.h"
#include "cli/flags/template_flags.h"
#include "server/options.h"

namespace quern::cli {

// The flags that say how one model is loaded and answers requests, for `serve`, its presets and `batch`.
struct ServingFlags {
  LoadFlags load;
  SamplingFlags sampling;
  server::ServiceOptions service;
  TemplateFlags chat_template;
  bool adapters_start_off = false;
  bool reranks = false;
  std::string cache_dir;
  int64_t cache_dir_bytes = int64_t{32768} << 20;

  // It also sets the defaults.
  void add_to(Flags& flags, int sequences = 16);
  // After the flags have been read.
  void finish();
};

}  // namespace quern::cli
