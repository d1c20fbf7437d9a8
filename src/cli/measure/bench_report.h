#pragma once

#include <string>
#include <vector>

#include "cli/flags/shared_flags.h"
#include "cli/measure/statistics.h"

namespace quern::cli {

// `prompt` tokens at once and then `generated` singly, after `depth` tokens that are not timed.
struct BenchTest {
  int prompt = 0;
  int generated = 0;
  int depth = 0;
};

// One way to load a model.
struct BenchSetting {
  ModelSource source;
  BatchSizes batch;
  WeightType key_type = WeightType::kF16;
  WeightType value_type = WeightType::kF16;
  ThreadConfig thread_config;
  std::string cpu_mask = "0x0";  // as it was written
};

// Prints results as they come, with llama-bench's columns and field names.
class BenchReport {
 public:
  // `format` is md, json, jsonl or csv. The table has columns only for the `settings` that are not the usual ones.
  BenchReport(std::string format, const std::vector<BenchSetting>& settings);

  void add(const Model& model, const BenchSetting& setting, const BenchTest& test, const Samples& seconds);
  void finish() const;

 private:
  std::string format_;
  bool show_batch_ = false;
  bool show_cache_types_ = false;
  bool show_placement_ = false;
  bool first_ = true;
};

}  // namespace quern::cli
