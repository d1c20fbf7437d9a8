// A sequence's state as bytes: a header, the tokens, each piece as the back end gives it, and a checksum.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/state_store.h"

namespace quern {

class StateCodec {
 public:
  // `backend` must outlive the codec.
  StateCodec(const Program& program, Backend& backend, const Capacity& capacity);

  // `state` was computed from the start of `tokens`, and its window has slid.
  std::vector<uint8_t> save(std::span<const Token> tokens, const SequenceState& state) const;

  // The tokens behind a saved state. Fails unless `bytes` are whole and come from a like model and back end.
  std::vector<Token> check(std::span<const uint8_t> bytes) const;
  // Fills the pieces of a state that was allocated for those tokens. Returns false if they are not as many as were
  // saved.
  bool restore(std::span<const uint8_t> bytes, const SequenceState& state) const;

 private:
  size_t bytes_of(Pool pool) const;
  size_t bytes_of(const SequenceState& state) const;

  Backend& backend_;
  int context_;
  MemoryNeed need_;
  uint64_t fingerprint_;
};

}  // namespace quern
