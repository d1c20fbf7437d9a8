// How the processes of a pipeline reach each other. The MPI module is built from this header alone.
#pragma once

#include <cstdint>
#include <vector>

namespace quern::pipeline {

using Bytes = std::vector<uint8_t>;

// Each rank sends to the next one, and the last to rank 0. Messages arrive in order. If a rank is lost, every process
// ends, and the user is told.
class Ring {
 public:
  virtual ~Ring() = default;

  virtual int rank() const = 0;
  virtual int ranks() const = 0;
  // Never waits.
  virtual void send(Bytes message) = 0;
  virtual Bytes receive() = 0;
};

// The name of the module's `Ring* ()`. Destroying that ring waits for the other ranks to destroy theirs.
inline constexpr const char* kRingEntry = "quern_join_ring_1";

}  // namespace quern::pipeline
