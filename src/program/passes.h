// Which of a program's ops a step runs. Every back end follows this.
#pragma once

#include <array>
#include <optional>

#include "program/program.h"
#include "program/step.h"

namespace quern {

struct Pass {
  OpRange on_all;                 // run first, on every token
  OpRange on_wanted;              // then these, on the tokens whose logits are wanted
  OpRange head;                   // and then the program's last op, or nothing
  Value result;                   // for Logits::data
  std::optional<Value> previous;  // takes Step::draft_inputs
  std::optional<Value> hidden;    // for Logits::embeddings, if anything reads them
};

class Passes {
 public:
  enum Kind { kLogits, kEmbeddings, kDraft };

  explicit Passes(const Program& program);

  static Kind kind_of(const Step& step) { return step.drafts() ? kDraft : step.embeddings ? kEmbeddings : kLogits; }
  const Pass& operator[](Kind kind) const { return passes_[kind]; }
  const Pass& of(const Step& step) const { return passes_[kind_of(step)]; }

 private:
  std::array<Pass, 3> passes_;
};

}  // namespace quern
