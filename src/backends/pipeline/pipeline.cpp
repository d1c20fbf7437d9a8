#include "backends/pipeline/pipeline.h"

#include <fmt/core.h>

#include "backends/chain.h"
#include "backends/pipeline/message.h"
#include "base/error.h"
#include "base/version.h"
#include "program/cut.h"
#include "program/identity.h"

namespace quern::pipeline {
namespace {

// Reads no matrix, since a rank must not load the others' shares. The norms' weights tell fine-tunes apart.
std::string signature_of(const Program& program) {
  return fmt::format("Quern {} with {} model {:016x}", kQuernVersion, program.family, settings_hash(program));
}

PartMemory memory_of(const Stage& stage, const Capacity& capacity) {
  return {stage.backend->memory_need(stage.program, capacity), stage.backend->free_memory() / stage.memory_sharers};
}

int input_width(const Stage& stage) { return stage.program.input ? stage.program.input->width : 0; }

// A state block is the bytes of rank 1, of rank 2, and so on, and last those of rank 0.
class Leader final : public Backend {
 public:
  Leader(Ring& ring, Stage stage, const Capacity& expected) : ring_(ring), own_(std::move(stage)), expected_(expected) {
    Message answers = go_round(Message(Kind::kGreet).add_list(own_.signature));
    answers.read_text();
    for (int rank = 1; rank < ring.ranks(); ++rank) {
      descriptions_ += fmt::format("rank {}: {}; ", rank, answers.read_text());
      formats_ += answers.read_text() + ", then ";
    }
  }

  std::string kind() const override { return own_.backend->kind(); }
  std::string description() const override { return descriptions_ + "rank 0: " + own_.backend->description(); }
  std::string state_format() const override { return formats_ + own_.backend->state_format(); }

  MemoryNeed memory_need(const Program& /*whole*/, const Capacity& capacity) const override {
    return joint_need(survey(capacity));
  }
  int64_t free_memory() const override { return joint_free_memory(survey(expected_)); }

  void load(const Program& /*whole*/, const Capacity& capacity) override {
    go_round(Message(Kind::kLoad).add(with_all_outputs(share_of(capacity))));
    own_.backend->load(own_.program, share_of(capacity));
    memories_ = survey(capacity);  // which also waits for the others to load
  }

  int depth() const override { return ring_.ranks(); }
  void start(const Step& step) override { ring_.send(Message(Kind::kStep).add_step(step).release()); }
  Logits finish() override {
    Message message = receive();
    message.read_step(step_, input_width(own_));
    return own_.backend->run(step_);
  }
  Logits run(const Step& step) override {
    start(step);
    return finish();
  }

  void save(Pool pool, int32_t id, std::span<uint8_t> bytes) const override {
    const size_t own_bytes = memories_.back().need.state_block(pool);
    const Message answers = go_round(Message(Kind::kSave).add(pool).add(id));
    std::ranges::copy(answers.unread().last(bytes.size() - own_bytes), bytes.begin());
    if (own_bytes > 0) own_.backend->save(pool, id, bytes.last(own_bytes));
  }

  void restore(Pool pool, int32_t id, std::span<const uint8_t> bytes) override {
    Message message(Kind::kRestore);
    message.add(pool).add(id);
    for (int rank = ring_.ranks(); rank > 0; --rank) {
      const auto share = bytes.last(memories_[rank - 1].need.state_block(pool));
      bytes = bytes.first(bytes.size() - share.size());
      if (rank < ring_.ranks()) {
        message.append(share);
      } else if (!share.empty()) {
        own_.backend->restore(pool, id, share);
      }
    }
    go_round(message);
  }

 private:
  Message receive() const {
    Message message(ring_.receive());
    message.read<Kind>();
    return message;
  }
  // Only while no step is in flight.
  Message go_round(Message& message) const {
    ring_.send(message.release());
    return receive();
  }

  Capacity share_of(Capacity capacity) const {
    capacity.copied_weight_bytes /= ring_.ranks();
    return capacity;
  }

  std::vector<PartMemory> survey(const Capacity& capacity) const {
    Message answers = go_round(Message(Kind::kSurvey).add(with_all_outputs(share_of(capacity))));
    answers.read<Capacity>();
    std::vector<PartMemory> memories;
    while (!answers.unread().empty()) memories.push_back(answers.read<PartMemory>());
    memories.push_back(memory_of(own_, share_of(capacity)));
    return memories;
  }

  Ring& ring_;
  Stage own_;
  Capacity expected_;
  std::string descriptions_;
  std::string formats_;
  std::vector<PartMemory> memories_;
  Step step_;
};

class Follower {
 public:
  Follower(Ring& ring, const Stage& stage)
      : ring_(ring), stage_(stage), backend_(*stage.backend), files_(stage.program) {}

  // Returns whether more will come.
  bool pass_on(Message message) {
    const auto kind = message.read<Kind>();
    switch (kind) {
      case Kind::kGreet: greet(message); break;
      case Kind::kSurvey: message.add(memory_of(stage_, message.read<Capacity>())); break;
      case Kind::kLoad: capacity_ = message.read<Capacity>(); break;
      case Kind::kStep: run(message); break;
      case Kind::kSave:
      case Kind::kRestore: move_state_block(kind, message); break;
      case Kind::kStop: break;
    }
    ring_.send(message.release());
    // Only now, so that all ranks load at once.
    if (kind == Kind::kLoad) {
      need_ = backend_.memory_need(stage_.program, capacity_);
      backend_.load(stage_.program, capacity_);
    }
    return kind != Kind::kStop;
  }

 private:
  void greet(Message& message) const {
    const std::string theirs = message.read_text();
    if (theirs != stage_.signature) fail("it runs {}, but rank 0 runs {}", stage_.signature, theirs);
    message.add_list(backend_.description());
    message.add_list(fmt::format("{} for {} ops", backend_.state_format(), stage_.program.ops.size()));
  }

  void run(Message& message) {
    message.read_step(step_, input_width(stage_));
    request_all_embeddings(step_);
    const Logits rows = backend_.run(step_);
    files_.check_unchanged();
    message.drop_last(message.unread().size());
    for (int row = 0; row < std::ssize(step_.tokens); ++row) message.append(rows.row(row));
  }

  void move_state_block(Kind kind, Message& message) {
    const auto pool = message.read<Pool>();
    const auto id = message.read<int32_t>();
    Bytes state_block(need_.state_block(pool));
    if (state_block.empty()) return;
    if (kind == Kind::kSave) {
      backend_.save(pool, id, state_block);
      message.append(state_block);
    } else {
      backend_.restore(pool, id, message.unread().last(state_block.size()));
      message.drop_last(state_block.size());
    }
  }

  Ring& ring_;
  const Stage& stage_;
  Backend& backend_;
  WeightFiles files_;
  Capacity capacity_;
  MemoryNeed need_;
  Step step_;
};

}  // namespace

Stage::Stage(const Program& whole, const Ring& ring)
    : program(part_of(whole, (ring.rank() + ring.ranks() - 1) % ring.ranks(), ring.ranks())),
      signature(signature_of(whole)) {}

std::unique_ptr<Backend> lead(Ring& ring, Stage stage, const Capacity& expected) {
  return std::make_unique<Leader>(ring, std::move(stage), expected);
}

void follow(Ring& ring, const Stage& stage) {
  Follower follower(ring, stage);
  while (follower.pass_on(Message(ring.receive()))) {
  }
}

void dismiss(Ring& ring) { ring.send(Message(Kind::kStop).release()); }

}  // namespace quern::pipeline
