// Loads tiny models and runs prompts through them.
#pragma once

#include <bit>
#include <memory>
#include <random>

#include "backends/reference/reference_backend.h"
#include "engine/engine.h"
#include "models/families.h"
#include "support/testing.h"
#include "support/tiny_models.h"

namespace quern::test {

using Tokens = std::vector<Token>;
// The logits of some positions, end to end.
using Rows = std::vector<float>;

inline Tokens random_tokens(int count, int seed = 0) {
  std::mt19937 random(seed);
  Tokens tokens(count);
  for (Token& token : tokens) token = static_cast<Token>(random() % kTinyVocabulary);
  return tokens;
}

inline Tokens first(const Tokens& tokens, int count) { return {tokens.begin(), tokens.begin() + count}; }

inline Tokens joined(Tokens start, const Tokens& rest) {
  start.insert(start.end(), rest.begin(), rest.end());
  return start;
}

inline Rows last_rows(const Rows& rows, int count) { return {rows.end() - count * kTinyVocabulary, rows.end()}; }

inline ::testing::AssertionResult same_bits(const Rows& a, const Rows& b) {
  if (a.empty() || a.size() != b.size()) return ::testing::AssertionFailure() << a.size() << " against " << b.size();
  for (size_t i = 0; i < a.size(); ++i) {
    if (std::bit_cast<uint32_t>(a[i]) == std::bit_cast<uint32_t>(b[i])) continue;
    return ::testing::AssertionFailure() << "row " << i / kTinyVocabulary << " has " << a[i] << " against " << b[i];
  }
  return ::testing::AssertionSuccess();
}

class Loaded {
 public:
  explicit Loaded(const TinyModel& model, const KeyOverrides& overrides = {}, bool with_mtp_head = false)
      : file_(written(model)), program_(build_program(file_, overrides, with_mtp_head)) {}
  explicit Loaded(const std::string& name) : Loaded(make_tiny_model(name)) {}

  const Program& program() const { return program_; }
  Program& program() { return program_; }
  std::filesystem::path path() const { return folder_ / "model.gguf"; }

 private:
  std::filesystem::path written(const TinyModel& model) const {
    model.write(path());
    return path();
  }

  TempFolder folder_;
  gguf::File file_;
  Program program_;
};

// Forces the token that `choose` picks from each row of logits.
class ForcingMask final : public LogitMask {
 public:
  explicit ForcingMask(std::function<Token(std::span<const float>)> choose) : choose_(std::move(choose)) {}

  bool allows(Token /*token*/) override { return false; }
  void apply(std::span<float> logits) override {
    const Token token = choose_(logits);
    std::ranges::fill(logits, -std::numeric_limits<float>::infinity());
    logits[token] = 0;
  }
  void accept(Token token) override { accepted.push_back(token); }

  Tokens accepted;

 private:
  std::function<Token(std::span<const float>)> choose_;
};

// Steps take no time, so what they hold does not depend on the machine's speed.
inline EngineOptions with_stopped_clock(EngineOptions options) {
  options.clock = [] { return 0.0; };
  return options;
}

// An engine with its own back end.
struct Runner {
  explicit Runner(const Loaded& model, const EngineOptions& options = {},
                  std::unique_ptr<Backend> device = make_reference_backend())
      : backend(std::move(device)), engine(model.program(), *backend, with_stopped_clock(options)) {}

  Outcome run(Request request) {
    Outcome outcome;
    request.on_finish = [&](const Outcome& result) { outcome = result; };
    engine.submit(std::move(request));
    engine.run();
    return outcome;
  }

  // Asks for the logits of the prompt's last `count` tokens, which will be added to `rows`.
  static Request asking(const Tokens& prompt, int count, Rows& rows) {
    Request request{.prompt = prompt, .max_tokens = 0, .prompt_outputs = count};
    request.on_logits = [&rows](int, std::span<const float> row) { rows.insert(rows.end(), row.begin(), row.end()); };
    return request;
  }

  // Also sets `cached`.
  Rows logits(const Tokens& prompt, int count) {
    Rows rows;
    cached = run(asking(prompt, count, rows)).cached_tokens;
    return rows;
  }

  // Leaves one state, at the prompt's end.
  int prefill(const Tokens& prompt) {
    return run({.prompt = prompt, .max_tokens = 0, .cache_reply = false}).cached_tokens;
  }

  std::unique_ptr<Backend> backend;
  Engine engine;
  int cached = 0;
};

}  // namespace quern::test
