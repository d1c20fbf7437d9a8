// Decides which threads multiply on a matrix unit, such as Arm's SME, while the others use their vector pipes.
//
// A unit serves a whole cluster of cores, and a second thread on it would only take turns with the first. So each unit
// is leased to one thread, on the slowest core, whose vector pipes are missed least. That thread uses it for the shapes
// at which it has measured it to be quicker, since that depends on the chip, the format and the size. The bits are the
// same either way.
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

  // Before each product, while no thread is at work.
  void begin_product();
  // Whether `thread`, which is on `cpu`, should sum this macro tile on its unit.
  bool take(int thread, int cpu, MacroTileShape shape);
  void record(int thread, MacroTileShape shape, bool on_unit, double multiply_adds_per_second);

 private:
  // Index 1 is for the unit, and 0 for the vector pipes.
  struct Record {
    std::atomic<float> rates[2] = {};
    uint8_t tries[2] = {};
    uint16_t since_loser = 0;  // macro tiles since the slower way was last tried

    bool wants_unit() const;
  };

  struct Unit {
    std::atomic<uint64_t> lease = 0;  // the product in which it was last used, above 16 bits that say by which thread
    std::atomic<int> heir = -1;       // a slower thread, which gets it for the next product
  };

  Record& record_of(int thread, MacroTileShape shape);

  std::vector<int> unit_of_cpu_;
  std::vector<Record> records_;  // a thread writes only its own
  std::vector<Unit> units_;
  uint64_t product_;
};

}  // namespace quern::cpu
