#include "runtime/runtime.h"

#include <algorithm>

namespace quern {
namespace {

// How often an otherwise idle engine looks whether a slow reader has caught up.
constexpr std::chrono::milliseconds kPausedPollTime{10};

}  // namespace

Runtime::Runtime(const ModelView& model) : model_(model) {
  const Tokenizer& tokenizer = model.tokenizer;
  texts_ = {[&tokenizer](Token token, bool show_control) { return tokenizer.piece(token, show_control); },
            [&tokenizer](Token token) { return tokenizer.ends_generation(token); }, tokenizer.eos()};
  for (Token token = 0; token < model.vocabulary(); ++token) {
    if (tokenizer.ends_generation(token)) end_tokens_.push_back(token);
  }
  // A client may ask before the thread has run, and a cache that was loaded counts already.
  read_engine_metrics();
  published_ = metrics_;
  try {
    thread_ = std::jthread([this] { run(); });
  } catch (const std::system_error&) {
    fail("cannot start the engine's thread: too little memory, or too many threads");
  }
}

Runtime::~Runtime() {
  const std::lock_guard lock(mutex_);
  stopping_ = true;
  changed_.notify_one();
}

Stream<GenerationEvent> Runtime::generate(GenerationRequest request, JobOptions options) {
  request.sampling.texts = &texts_;
  const auto ban = [&](Token token) {
    if (token < model_.vocabulary())
      request.sampling.logit_bias.emplace_back(token, -std::numeric_limits<float>::infinity());
  };
  std::ranges::for_each(model_.tokenizer.suppressed(), ban);
  if (request.ignore_eos && !request.grammar) std::ranges::for_each(end_tokens_, ban);
  if (request.ignore_eos) request.rules.calls.reset();  // nothing but an ending may follow the last call
  const GrammarVocabulary* vocabulary = request.grammar || request.rules.calls ? &grammar_vocabulary() : nullptr;
  const auto channel = std::make_shared<EventChannel<GenerationEvent>>();
  start(std::make_unique<GenerationJob>(model_.engine, metrics_, std::move(options), channel, std::move(request),
                                        model_.tokenizer, vocabulary));
  return Stream(channel);
}

Stream<PooledOutput> Runtime::pool(PoolingRequest request, JobOptions options) {
  const auto channel = std::make_shared<EventChannel<PooledOutput>>();
  start(std::make_unique<PoolingJob>(model_, metrics_, std::move(options), channel, std::move(request)));
  return Stream(channel);
}

Metrics Runtime::metrics() const {
  const std::lock_guard lock(mutex_);
  return published_;
}

const GrammarVocabulary& Runtime::grammar_vocabulary() {
  const std::lock_guard lock(vocabulary_mutex_);
  if (!grammar_vocabulary_) grammar_vocabulary_.emplace(model_.tokenizer);
  return *grammar_vocabulary_;
}

void Runtime::start(std::unique_ptr<Job> job) {
  const std::lock_guard lock(mutex_);
  arrivals_.push_back(std::move(job));
  changed_.notify_one();
}

void Runtime::run() {
  for (bool busy = false; await_work(busy);) {
    std::erase_if(jobs_, [](const std::unique_ptr<Job>& job) { return !job->update(); });
    busy = step();
  }
}

void Runtime::read_engine_metrics() {
  const EngineStats stats = model_.engine.stats();
  metrics_.running = stats.running;
  metrics_.waiting = stats.waiting;
  metrics_.tokens_in_use = stats.tokens;
  metrics_.pool_tokens = int64_t{model_.engine.store().max_blocks(Pool::kPages)} * kPageTokens;
  metrics_.cached_bytes = stats.cached_bytes;
  metrics_.encoded_tiles = stats.encoded_tiles;
  metrics_.sequences = model_.engine.running();
  metrics_.drafts = model_.engine.draft_counts();
  metrics_.paused = std::ranges::count_if(jobs_, &Job::paused);
}

// Publishes the metrics and takes in new jobs, sleeping if there is nothing to do. Returns false when it is time to
// stop.
bool Runtime::await_work(bool busy) {
  read_engine_metrics();
  std::unique_lock lock(mutex_);
  published_ = metrics_;
  const auto has_news = [this] { return stopping_ || !arrivals_.empty(); };
  if (jobs_.empty()) changed_.wait(lock, has_news);
  if (!busy) changed_.wait_for(lock, kPausedPollTime, has_news);
  jobs_.splice(jobs_.end(), arrivals_);
  if (stopping_) std::ranges::for_each(jobs_, &Job::cancel);
  return !stopping_ || !jobs_.empty();
}

// Returns whether the engine had any work.
bool Runtime::step() {
  const EngineStats stats = model_.engine.stats();
  if (stats.running + stats.waiting == 0) return false;
  ++metrics_.steps;
  metrics_.sequence_steps += std::max(stats.running, 1);
  try {
    model_.engine.step();
  } catch (...) {
    // A back-end error fails every active job.
    for (const std::unique_ptr<Job>& job : jobs_) job->abort(std::current_exception());
  }
  return true;
}

}  // namespace quern
