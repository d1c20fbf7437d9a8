#pragma once

#include <optional>

#include "base/os/machine.h"
#include "runtime/model.h"

namespace quern::cli {

// This process's place in a job that mpirun has started. Outside one, it does nothing.
class Ranks {
 public:
  // Points `options` at the other ranks. Only rank 0 returns; the others run their layers and end the process.
  explicit Ranks(ModelOptions& options);

  static bool in_job();

  // Lets the other ranks end well. If the process ends without this, mpirun reports a failure.
  void dismiss();

 private:
  std::optional<ScopedAffinity> affinity_;
  pipeline::Ring* ring_ = nullptr;  // never freed by a failure, since that would wait for the others
};

}  // namespace quern::cli
