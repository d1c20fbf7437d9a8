#include "base/error.h"
#include "engine/speculation/drafter.h"

namespace quern {
namespace {

// The MTP head's keys and values lie in the sequences' own pages. Those written here come from unverified tokens, and
// the step that checks the draft writes over them.
class MtpDrafter : public Drafter {
 public:
  explicit MtpDrafter(Backend& backend) : backend_(backend) {}

  void draft(std::span<const DraftJob> jobs, std::vector<Copy>& copies) override {
    std::vector<Growing> growing;
    for (const DraftJob& job : jobs) {
      growing.push_back({&job, {job.text.begin(), job.text.end()}, job.drafting->embedding});
    }
    while (!growing.empty()) {
      const Logits logits = backend_.run(next_step(growing, std::exchange(copies, {})));
      for (int row = 0; row < std::ssize(growing); ++row) {
        auto& [job, text, embedding] = growing[row];
        if (!all_finite(logits.row(row))) fail("the draft block's output is NaN or infinite; the file is damaged");
        text.push_back(job->sampler->sample(logits.row(row), text));
        job->drafting->draft.push_back(text.back());
        std::copy_n(logits.embedding(row), embedding.size(), embedding.begin());
      }
      std::erase_if(growing,
                    [](const Growing& one) { return std::ssize(one.job->drafting->draft) == one.job->length; });
    }
  }

 private:
  struct Growing {
    const DraftJob* job;
    std::vector<Token> text;  // with the draft so far
    std::vector<float> embedding;
  };

  static Step next_step(const std::vector<Growing>& growing, std::vector<Copy> copies) {
    Step step = {std::move(copies)};
    for (const auto& [job, text, embedding] : growing) {
      step.tokens.push_back(text.back());
      step.spans.push_back({static_cast<int>(text.size()) - 1, 1, 1, job->state->pages, job->state->window_pages});
      step.draft_inputs.push_back(embedding.data());
    }
    return step;
  }

  Backend& backend_;
};

}  // namespace

std::unique_ptr<Drafter> make_mtp_drafter(Backend& backend) { return std::make_unique<MtpDrafter>(backend); }

}  // namespace quern
