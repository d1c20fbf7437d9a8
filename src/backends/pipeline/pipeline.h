// Pipeline parallelism across processes. Rank 0 has the engine and the last layers, so that logits never cross the
// network:
//
//     rank 0 --step--> rank 1 --step, rows--> rank 2 --step, rows--> rank 0 --> logits
//                      first layers           middle ones            last ones, and the head
//
// As many steps are in flight as there are ranks. Every rank takes them in the same order and uses the same state block
// ids, so the engine's bookkeeping is valid for all.
#pragma once

#include <memory>

#include "backends/pipeline/ring.h"
#include "program/backend.h"

namespace quern::pipeline {

// One rank's part of a program.
struct Stage {
  Stage(const Program& whole, const Ring& ring);

  Program program;
  std::string signature;  // equal on ranks that can work together
  std::unique_ptr<Backend> backend;
  int memory_sharers = 1;  // the ranks on this machine
};

// For rank 0. `expected` is about the capacity that will be asked for.
std::unique_ptr<Backend> lead(Ring& ring, Stage stage, const Capacity& expected);
// For the other ranks. Returns after `dismiss`.
void follow(Ring& ring, const Stage& stage);
// For rank 0, when it has no more use for the back end.
void dismiss(Ring& ring);

}  // namespace quern::pipeline
