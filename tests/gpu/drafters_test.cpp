// The trained drafters that the GPU has the ops for, on the emulator.
#include "engine/tiny_drafters.h"
#include "gpu/emulated.h"

namespace quern::test {
namespace {

TEST(GpuDrafter, ProposesWhatTheReferenceDoes) {
  for (const char* drafter : {"eagle3-variant", "dflash"}) {
    Drafted model("llama", drafter, [](TinyModel& file) { file.set("attention.causal", true); });
    for (Op& op : model.program().ops) {
      if (auto* attention = std::get_if<Attention>(&op)) attention->mask.first_position = 0;
    }
    const Proposal expected = propose(model.program(), *make_reference_backend(), random_tokens(6), 3);
    const Proposal proposal = propose(model.program(), *emulated_gpu(), random_tokens(6), 3);
    EXPECT_EQ(proposal.tokens, expected.tokens) << drafter;
    EXPECT_NEAR(proposal.last_logit, expected.last_logit, 0.02) << drafter;
  }
}

TEST(GpuDrafter, CanLeaveItsAttentionToTheCpu) {
  for (const char* drafter : {"eagle3", "dflash"}) {
    Drafted model("llama", drafter);
    const Proposal expected = propose(model.program(), *make_reference_backend(), random_tokens(6), 3);
    EXPECT_EQ(propose(model.program(), *assisted_gpu(), random_tokens(6), 3).tokens, expected.tokens) << drafter;
  }
}

}  // namespace
}  // namespace quern::test
