// N-gram embeddings. The table is far too large to copy, so its rows are read from the file. Most are then page faults,
// which is why each row is a work item.
//
// State: the last tokens, newest first.
#include <algorithm>
#include <vector>

#include "backends/cpu/ops/stage.h"

namespace quern::cpu {
namespace {

class EmbedNgramsStage : public Stage {
 public:
  EmbedNgramsStage(const EmbedNgrams& op, Workspace& workspace)
      : Stage(workspace),
        op_(op),
        earlier_(std::ssize(op.multipliers) - 1),
        offset_(work_.state.claim(Pool::kSlots, sizeof(Token) * earlier_)) {}

  std::string name() const override { return "embed n-grams"; }

  int64_t plan() override { return batch_.rows() * std::ssize(op_.heads); }

  WorkDone run() override {
    rows_.clear();
    for (const PlacedSpan& span : batch_.spans) find_rows(span);
    const int64_t heads = std::ssize(op_.heads);
    const int width = op_.table.columns();
    work_.pool.for_each(plan(), [&](int64_t item, int /*thread*/) {
      float* out = work_.buffers[op_.out][item / heads] + item % heads * width;
      decode_weights(op_.table.type, op_.table.row(rows_[item]), {out, static_cast<size_t>(width)});
      kernels_.scale(out, op_.scale, width, out);
    });
    return {};
  }

 private:
  Token* state(int32_t slot) const {
    return reinterpret_cast<Token*>(work_.state.state_block(Pool::kSlots, slot) + offset_);
  }

  void find_rows(const PlacedSpan& span) {
    const auto end = batch_.tokens.rend() - span.first_row;
    newest_first_.assign(end - span.tokens, end);
    for (int i = 0; i < earlier_; ++i) newest_first_.push_back(span.position == 0 ? op_.boundary : state(span.slot)[i]);
    const auto after = [&](int tokens) { return std::span(newest_first_).subspan(span.tokens - tokens); };
    for (int tokens = 1; tokens <= span.tokens; ++tokens) {
      for (const EmbedNgrams::Head& head : op_.heads) rows_.push_back(op_.row_of(head, after(tokens)));
    }
    for (const auto [tokens, slot] : span.snapshots) std::copy_n(after(tokens).begin(), earlier_, state(slot));
    std::copy_n(newest_first_.begin(), earlier_, state(span.slot));
  }

  const EmbedNgrams& op_;
  int earlier_;
  int64_t offset_;
  std::vector<Token> newest_first_;  // a span's tokens, and those before it
  std::vector<int64_t> rows_;        // of the table, for each token and head
};

}  // namespace

std::unique_ptr<Stage> make_stage(const EmbedNgrams& op, Workspace& workspace) {
  return std::make_unique<EmbedNgramsStage>(op, workspace);
}

}  // namespace quern::cpu
