#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <vector>

#include "base/token.h"
#include "program/pools.h"
#include "program/tile.h"

namespace quern {

// Asks for a copy of a span's recurrent state as it is after the first `tokens` tokens.
struct Snapshot {
  int tokens = 0;
  int32_t slot = 0;
};

inline constexpr int kNoSecondText = std::numeric_limits<int>::max();

// Consecutive tokens of one sequence. A chunk of a prompt and a decoded token differ only in `tokens`.
struct Span {
  int position = 0;  // of the first token
  int tokens = 0;
  int outputs = 0;                 // logits are wanted for this many tokens at the span's end
  std::span<const int32_t> pages;  // position p lies in page pages[p / kPageTokens]
  // The same for windowed caches. Pages wholly before the first token's window are not read.
  std::span<const int32_t> window_pages;
  int32_t slot = -1;                      // its recurrent state, read as zeros if `position` is 0
  std::span<const Snapshot> snapshots;    // in rising order
  int second_text = kNoSecondText;        // where the second text of a pair begins
  std::span<const float> adapter_scales;  // one for each of Program::adapters, or none if all are 0
  std::span<const Tile> tiles;            // those of the whole sequence

  float scale_of(int adapter) const { return adapter_scales.empty() ? 0 : adapter_scales[adapter]; }
};

struct Copy {
  Pool pool = Pool::kPages;
  int32_t from = 0;
  int32_t to = 0;
};

struct OpRange {
  size_t first = 0;
  size_t end = 0;
};

// The input of one forward pass: a batch of tokens from any number of sequences.
struct Step {
  std::vector<Copy> copies;   // done first, in order
  std::vector<Token> tokens;  // those of all spans, in order
  std::vector<Span> spans;
  bool embeddings = false;  // return rows of Program::embedding in place of logits
  // With either of these, only the MTP head or the drafter runs, and all logits must be wanted.
  std::vector<const float*> draft_inputs;  // for each token, the row of Logits::embeddings that led to it
  bool fills_masks = false;                // each span is a TrainedDrafter::Block
  std::vector<const float*> inputs;        // for each token, its row of Program::input, if there is one
  // If not 0, only this many of each row's largest logits are needed, and a back end may return just those.
  int top_k = 0;
  std::vector<int> whole_rows;  // output rows that are needed in full all the same
  // If set, only these ops run, on all tokens. A GPU back end uses this for the ops that it leaves to the CPU.
  std::optional<OpRange> only_ops;

  bool drafts() const { return fills_masks || !draft_inputs.empty(); }
};

}  // namespace quern
