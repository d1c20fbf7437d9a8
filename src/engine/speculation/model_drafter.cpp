#include <algorithm>

#include "engine/engine.h"

namespace quern {
namespace {

EngineOptions options_for(const Program& draft, EngineOptions options) {
  if (draft.context_is_fixed) options.context = std::min<int64_t>(options.context, draft.trained_context);
  options.speculation = {};
  options.step_outputs = 0;
  options.sampling_threads = {1};
  options.snapshots = std::min(2 * options.sequences + 2, 1024);
  options.cache_bytes = 0;
  return options;
}

// Each draft is a request for the text so far. The inner engine's prefix cache makes it start where the last one did.
class ModelDrafter : public Drafter {
 public:
  ModelDrafter(const Program& program, Backend& backend, const EngineOptions& options)
      : vocabulary_(program.vocabulary()), engine_(program, backend, options_for(program, options)) {}

  void draft(std::span<const DraftJob> jobs, std::vector<Copy>& /*copies*/, const OnLogits& on_logits) override {
    // A model that can rewind keeps the state of its guesses, so the next draft need not run the right ones again.
    const bool keeps_guesses = engine_.store().kinds().rewindable();
    for (const DraftJob& job : jobs) {
      if (!can_read(job.text)) continue;
      DraftState& drafting = *job.drafting;
      if (keeps_guesses) {
        engine_.shorten_cached(drafting.owner, drafting.cached, common_prefix_length(drafting.cached, job.text));
        drafting.cached.assign(job.text.begin(), job.text.end());
      }
      Request request{.prompt = {job.text.begin(), job.text.end()},
                      .max_tokens = job.length,
                      .cache_reply = keeps_guesses,
                      .owner = drafting.owner};
      const auto grows = std::make_shared<bool>();
      request.choose = [&job, &drafting, &on_logits, keeps_guesses, grows](std::span<const float> logits) {
        if (keeps_guesses && !drafting.draft.empty()) drafting.cached.push_back(drafting.draft.back());
        *grows = on_logits(job, logits);
        return drafting.draft.back();
      };
      request.on_token = [this, grows](Token token) { return *grows && token < vocabulary_; };
      engine_.submit(std::move(request));
    }
    run();
  }

  void read_ahead(const Owner& owner, std::span<const Token> text) override {
    if (!can_read(text)) return;
    engine_.submit({.prompt = {text.begin(), text.end()}, .max_tokens = 0, .cache_reply = false, .owner = owner});
    run();
  }

  int64_t memory_limit() const override { return engine_.memory_limit(); }

 private:
  // Models of one family may pad their vocabularies to different sizes.
  bool can_read(std::span<const Token> text) const {
    return std::ssize(text) <= engine_.capacity().context && std::ranges::max(text) < vocabulary_;
  }

  void run() {
    try {
      engine_.run();
    } catch (const Error& error) {
      fail("the draft model: {}", error.what());
    }
  }

  int vocabulary_;
  Engine engine_;
};

}  // namespace

std::unique_ptr<Drafter> make_model_drafter(const EngineOptions& options) {
  const SpeculationOptions& speculation = options.speculation;
  if (speculation.draft_backend == nullptr) fail("the draft model needs a back end of its own");
  try {
    return std::make_unique<ModelDrafter>(*speculation.draft_program, *speculation.draft_backend, options);
  } catch (const Error& error) {
    fail("the draft model: {}", error.what());
  }
}

}  // namespace quern
