// Decides which threads multiply on a matrix unit, such as Arm's SME or Intel's AMX, while the others use their vector
// pipes.
//
// An SME unit is shared by a cluster of cores, and a second thread on it would only contend with the first. So each
// unit is leased to one thread: the one on the slowest core, whose vector pipes add least. That thread uses the unit
// for the shapes at which it has measured it to be faster, which depends on the chip, the format and the size. The bits
// are the same either way, which each thread confirms for each shape before it relies on the unit.
//
// This reads no clock and asks the system nothing, so simulations can drive it.
#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "formats/weight_type.h"

namespace quern::cpu {

struct MacroTileShape {
  WeightType type;
  int rows;
  int tokens;
};

class MatrixUnits {
 public:
  MatrixUnits(std::vector<int> unit_of_cpu, int threads);

  // Call before each matmul, while no worker is running.
  void begin_matmul();
  // Whether `thread`, which is on `cpu`, should sum this macro tile on its unit.
  bool take(int thread, int cpu, MacroTileShape shape);
  // Whether the result of the macro tile that `take` has just granted must be compared with the vector pipes'.
  bool is_first_try(int thread, MacroTileShape shape) { return record_of(thread, shape).tries[1] == 0; }
  // After a result has differed, no unit is used again.
  void give_up() { given_up_ = true; }
  bool has_given_up() const { return given_up_; }
  void record(int thread, MacroTileShape shape, bool on_unit, double multiply_adds_per_second);

 private:
  // Index 1 is for the unit, and 0 for the vector pipes.
  struct Record {
    std::atomic<float> rates[2] = {};
    uint8_t tries[2] = {};
    uint16_t since_retry = 0;  // macro tiles since the slower way was last tried

    bool wants_unit() const;
  };

  struct Unit {
    std::atomic<uint64_t> lease = 0;  // the matmul that last used it, and in the low 16 bits the thread
    std::atomic<int> successor = -1;  // a slower thread, which takes over at the next matmul
  };

  Record& record_of(int thread, MacroTileShape shape);

  std::vector<int> unit_of_cpu_;
  std::vector<Record> records_;  // a thread writes only its own
  std::vector<Unit> units_;
  uint64_t matmul_;
  std::atomic<bool> given_up_ = false;
};

}  // namespace quern::cpu
