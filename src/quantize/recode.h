#pragma once

#include "base/thread_pool.h"
#include "gguf/writer.h"

namespace quern::quantize {

// Enough to keep many threads busy, and little beside any model.
inline constexpr int64_t kBatchBytes = 8 << 20;

struct ColumnImportance {
  std::vector<float> values;  // none, or like an entry of Importance::columns
  bool measured = false;      // rather than guessed
};

// Sends `source`, which must produce whole rows, to `sink` as `type`, about kBatchBytes of it at a time. If the type is
// the same, so are the bytes. Fails on a weight that is not finite or that `type` cannot hold.
void recode(const gguf::PlannedTensor& source, WeightType type, const ColumnImportance& importance, ThreadPool& pool,
            const gguf::ByteSink& sink);

}  // namespace quern::quantize
