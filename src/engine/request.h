#pragma once

#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/error.h"
#include "engine/logprobs.h"
#include "engine/owner.h"
#include "engine/prompt_tiles.h"
#include "engine/sampler.h"
#include "program/step.h"

namespace quern {

enum class Finish {
  kStopped,      // `on_token` returned false
  kLength,       // `max_tokens` were generated
  kContextFull,  // the sequence has no position left
  kCancelled,
  kFailed,  // `on_error` has been told why, or Engine::step has thrown the back end's error
};

struct Outcome {
  Finish finish = Finish::kLength;
  int cached_tokens = 0;  // of the prompt, taken from an earlier request
  int generated_tokens = 0;
  int drafted_tokens = 0;
  int accepted_tokens = 0;  // of those drafted
};

// Callbacks run inside Engine::step, on its thread, and may submit and cancel. With speculation, one step may call them
// for several tokens in turn. With `max_tokens` 0 and no callback for logits or scores, a request only puts its prompt
// in the prefix cache.
struct Request {
  std::vector<Token> prompt;
  int max_tokens = -1;  // negative for no limit
  SamplingOptions sampling;
  std::shared_ptr<LogitMask> mask;                    // may be null
  int reuse_limit = std::numeric_limits<int>::max();  // the most prompt tokens to take from earlier requests
  // `on_logits` sees this many of the prompt's last tokens, then each generated token but the last.
  int prompt_outputs = 1;
  bool embeddings = false;      // `on_logits` gets the final hidden state instead, and nothing is generated
  std::vector<int> boundaries;  // lengths of the prompt at which later prompts are likely to diverge from it
  bool cache_reply = true;      // if false, later requests can start from the prompt but not from what was generated
  int max_draft = std::numeric_limits<int>::max();  // lowers SpeculationOptions::max_draft for this request
  Owner owner = {};
  int top_logprobs = 0;                         // alternatives for `on_logprobs` and `on_prompt_logprobs`
  std::shared_ptr<SamplerState> sampler_state;  // for a reply that may go on in a later request; may be null
  int second_text = kNoSecondText;              // where the prompt's second text begins, if it is a pair
  std::vector<float> adapter_scales;            // one for each of the program's LoRA adapters; none for their own
  std::vector<PromptTile> tiles;                // in order; the program must take pictures

  std::function<void(int position, std::span<const float> logits)> on_logits;
  std::function<Token(std::span<const float> logits)> choose;  // if set, it stands in for the sampler and the mask
  std::function<void(TokenLogprobs)> on_logprobs;              // of each generated token, just before `on_token`
  std::function<bool(Token)> on_token;                         // returns whether to go on
  // Of each of the prompt's tokens but the first. Those that an earlier request has scored are not computed again.
  std::function<void(TokenLogprobs)> on_prompt_logprobs;
  // How much of the prompt is done: first only the cached tokens, and then more after each step.
  std::function<void(int cached, int done)> on_progress;
  std::function<void(const Outcome&)> on_finish;
  // If set, an Error from this request's logits, mask or callbacks ends only this request, and this is called while it
  // is the current exception. Otherwise Engine::step throws it.
  std::function<void(const Error&)> on_error;
};

using RequestId = int64_t;

}  // namespace quern
