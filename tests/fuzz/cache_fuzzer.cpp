// The input's first byte chooses the kinds of state, and the rest is a saved cache without its checksum.
#include "base/hash.h"
#include "engine/engine.h"
#include "fuzz/driver.h"
#include "support/testing.h"

namespace quern::fuzz {
namespace {

constexpr int kKinds = 4;
constexpr int kVocabulary = 4;

// Its pieces are a few bytes each, so that a file is mostly structure.
class HollowBackend : public Backend {
 public:
  std::string description() const override { return "hollow"; }
  std::string state_format() const override { return "hollow"; }
  MemoryNeed memory_need(const Program&, const Capacity&) const override { return {0, 0, 4, 4, 4}; }
  int64_t free_memory() const override { return 1 << 20; }
  void load(const Program&, const Capacity& capacity) override { capacity_ = capacity; }
  void save(Pool, int32_t, std::span<uint8_t>) const override {}
  void restore(Pool pool, int32_t id, std::span<const uint8_t>) override { check(pool, id); }

  Logits run(const Step& step) override {
    for (const Copy& copy : step.copies) check(copy.pool, copy.from);
    for (const Span& span : step.spans) {
      expect(std::ssize(span.pages) * kPageTokens >= span.position + span.tokens, "a span has its pages");
      for (const int32_t page : span.pages) check(Pool::kPages, page);
    }
    return {row_, 0, kVocabulary};
  }

 private:
  void check(Pool pool, int32_t id) const {
    expect(id >= 0 && id < capacity_.reserved_state_blocks(pool), "a state block exists");
  }

  Capacity capacity_;
  float row_[kVocabulary] = {};
};

struct Subject {
  explicit Subject(int kind) : program(program_of(kind)), engine(program, backend, {.context = 256, .snapshots = 3}) {}

  static Program program_of(int kind) {
    Program made = {.trained_context = 256, .window = kind % 2 * 40};
    if (kind / 2 != 0) made.ops.emplace_back(CausalConv1d{});
    made.logits = made.add_value(kVocabulary);
    return made;
  }

  void talk() {
    for (const int length : {70, 3}) {
      engine.submit({.prompt = std::vector<Token>(length, 1), .max_tokens = 2, .boundaries = {5}});
      engine.run();
    }
  }

  Program program;
  HollowBackend backend;
  Engine engine;
};

}  // namespace

std::vector<std::string> seeds() {
  const test::TempFolder folder;
  std::vector<std::string> all;
  for (char kind = 0; kind < kKinds; ++kind) {
    Subject subject(kind);
    subject.talk();
    subject.engine.save_cache(folder / "cache");
    all.push_back(kind + test::read_file(folder / "cache"));
    all.back().resize(all.back().size() - sizeof(uint64_t));
  }
  return all;
}

void feed(std::string_view input) {
  if (input.empty()) return;
  Subject subject(static_cast<uint8_t>(input[0]) % kKinds);
  std::string file(input.substr(1));
  const uint64_t sum = Hash().add(file).value();
  file.append(reinterpret_cast<const char*>(&sum), sizeof sum);
  test::error_of([&] { subject.engine.load_cache(as_file(file)); });
  expect(test::error_of([&] { subject.talk(); }) == "(no error)", "the engine works after any file");
  subject.engine.clear_cache();
  expect(subject.engine.stats().cached_bytes == 0, "no state block leaks");
}

}  // namespace quern::fuzz
