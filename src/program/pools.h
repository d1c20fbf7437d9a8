#pragma once

#include <array>

namespace quern {

// Positions in one page of keys and values.
inline constexpr int kPageTokens = 64;

// The kinds of numbered blocks in which a back end keeps sequences' state.
enum class Pool {
  kPages,        // keys and values of every cache that is not windowed
  kWindowPages,  // those of every windowed cache
  kSlots,        // the state of every recurrent op
};

inline constexpr std::array kPools = {Pool::kPages, Pool::kWindowPages, Pool::kSlots};

}  // namespace quern
