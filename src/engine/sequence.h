#pragma once

#include <algorithm>
#include <utility>

#include "engine/request.h"
#include "engine/speculation/drafter.h"
#include "engine/state_store.h"

namespace quern {

// A request inside the engine.
struct Sequence {
  RequestId id;
  Request request;
  Sampler sampler;
  std::vector<Token> tokens;  // the prompt, then what was generated
  int first_output;           // the first position whose logits are still needed
  SequenceState state;
  Outcome outcome;
  std::vector<int> snapshots_due;   // lengths, rising
  std::vector<Snapshot> snapshots;  // those of the latest step
  DraftState drafting;
  std::vector<Snapshot> undo;         // the recurrent state before each token of the draft being verified
  int pending_steps = 0;              // using this sequence. It cannot be preempted or retired until this is zero
  std::vector<TokenLogprobs> scores;  // of the prompt so far, for the score cache
  bool scores_sent = false;           // those that came from there
  int progress = -1;                  // the most that `on_progress` has been told
  Owner submitter = {};               // the request's owner, before its adapters' scales were mixed in
  std::vector<Tile> tiles;
  std::vector<Token> keys_with_tiles;  // empty if there are none
  TileFeatures features;               // of the tile that is being read
  bool takes_whole_tiles = false;
  bool is_one_span = false;  // all its tokens must be in one step
  bool started = false;
  bool done = false;
  bool invalid = false;  // a step failed, so the state lacks tokens that it counts as computed

  void end(Finish reason) {
    if (!std::exchange(done, true)) outcome.finish = reason;
  }
  void invalidate() {
    invalid = true;
    end(Finish::kFailed);
  }
  int length() const { return static_cast<int>(tokens.size()); }
  int prompt_length() const { return length() - outcome.generated_tokens; }
  bool is_scoring() const { return request.on_prompt_logprobs && first_output < prompt_length(); }
  bool is_decoding() const { return outcome.generated_tokens > 0; }
  // What the prefix cache knows the tokens by.
  std::span<const Token> keys() const { return tiles.empty() ? tokens : keys_with_tiles; }
  // The tile that a state of `count` tokens would end in the middle of, if any.
  const Tile* tile_cut_at(int count) const {
    const Tile* tile = tile_at(tiles, count);
    return tile != nullptr && tile->position < count ? tile : nullptr;
  }
  // The first tile that is not yet wholly computed, if any.
  const Tile* next_tile() const {
    const auto next = std::ranges::upper_bound(tiles, state.length, {}, &Tile::end);
    return next == tiles.end() ? nullptr : &*next;
  }
  // The keys whose state may come from the prefix cache or another sequence. A preempted sequence reuses its cached
  // tokens, ignoring `reuse_limit`.
  std::span<const Token> reusable() const {
    return keys().first(started ? first_output : std::clamp(request.reuse_limit, 0, first_output));
  }
};

}  // namespace quern
