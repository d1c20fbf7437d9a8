// Each option of the ops: the CPU against the reference, and the same bits however the work is arranged.
#include "engine/op_features.h"

#include <set>

#include "program/identity.h"

namespace quern::test::op_features {
namespace {

class OpFeature : public ::testing::TestWithParam<Feature> {
 protected:
  OpFeature() {
    GetParam().make(made_);
    made_.finish(made_.out);
    whole_ = on(cpu()).in_chunks(kLength);
  }

  Sequences on(std::unique_ptr<Backend> backend) const { return {made_.program, std::move(backend), GetParam()}; }

  OneOp made_;
  Rows whole_;
};
INSTANTIATE_TEST_SUITE_P(All, OpFeature, ::testing::ValuesIn(features()), ::testing::PrintToStringParamName());

// Keys may round the other way, by one step of their type.
TEST_P(OpFeature, AgreesWithTheReference) {
  const float limit = made_.program.caches.empty() ? 1e-4F : 3e-3F;
  EXPECT_LT(largest_difference(whole_, on(make_reference_backend()).in_chunks(kLength)), limit);
}

TEST_P(OpFeature, HasTheSameBitsInAnyBatchOnAnyThreadsAndIsa) {
  for (const auto& [threads, chunk] : {std::pair{1, 1}, {2, 7}, {7, kLength}, {7, 45}})
    EXPECT_TRUE(same_bits(on(cpu(threads)).in_chunks(chunk, chunk % 2 == 1 && chunk > 1), whole_))
        << threads << ", " << chunk;
  for (const std::string& isa : isa_names()) {
    if (chosen_isa(isa) != isa || isa == chosen_isa("")) continue;
    EXPECT_TRUE(same_bits(on(cpu(1, isa)).in_chunks(kLength), whole_)) << isa;
  }
}

// On seven threads, a convolution's parts end at multiples of 16 tokens.
TEST_P(OpFeature, ResumesFromSnapshots) {
  Sequences sequences = on(cpu(7));
  const Snapshot snapshots[] = {{32, 1}, {37, 2}, {100, 3}};
  Span span = sequences.span(0, 0, 100);
  span.snapshots = snapshots;
  sequences.run({span});
  for (const auto [position, slot] : snapshots) {
    Span rest = sequences.span(0, position, kLength - position);
    rest.slot = slot;
    EXPECT_TRUE(same_bits(sequences.run({rest}), Rows(whole_.begin() + position * made_.out.width, whole_.end())));
  }
}

TEST(OpFeatures, EachHasItsOwnIdentity) {
  std::set<uint64_t> hashes;
  for (const Feature& feature : features()) {
    OneOp made;
    feature.make(made);
    EXPECT_TRUE(hashes.insert(settings_hash(made.program)).second) << feature.name;
  }
}

TEST(OpFeatures, ASpanCanSeeAllOfItself) {
  OneOp made;
  made.attention().mask = {.reach = Attention::Reach::kSpanEnd, .window = 20};
  made.finish(made.out);
  const auto rows_of = [&](std::unique_ptr<Backend> backend) {
    Sequences sequences(made.program, std::move(backend), {});
    sequences.run({sequences.span(0, 0, kLength)});
    return sequences.run({sequences.span(1, 0, 3), sequences.span(0, 120, 16)});
  };
  const Rows rows = rows_of(cpu());
  EXPECT_LT(largest_difference(rows, rows_of(make_reference_backend())), 3e-3);
  EXPECT_TRUE(same_bits(rows_of(cpu(7)), rows));

  // Only the last token sees what it would have seen anyway.
  std::get<Attention>(made.program.ops[2]).mask.reach = Attention::Reach::kItself;
  const Rows causal = rows_of(cpu());
  EXPECT_EQ(std::mismatch(rows.rbegin(), rows.rend(), causal.rbegin()).first - rows.rbegin(), made.out.width);
}

TEST(OpFeatures, ValuesInTheKeysGiveTheBitsOfTwoCopiesInLessRoom) {
  const auto run = [](bool shared) {
    OneOp made;
    made.attention({1, 80, 64, false, shared});
    std::get<StoreKv>(made.program.ops[1]).values = made.x.slice(0, 64);
    made.finish(made.out);
    EXPECT_EQ(cpu()->memory_need(made.program, {}).page, 2 * kPageTokens * (shared ? 80 : 80 + 64));
    return Sequences(made.program, cpu(), {}).in_chunks(kLength);
  };
  EXPECT_TRUE(same_bits(run(true), run(false)));
}

// The expected choice comes from sorting scores that are whole numbers, so that many tie. The last step has more tokens
// than a round, and more entries than a work item.
TEST(OpFeatures, AnIndexerChoosesTheBestAndOnATieTheEarlier) {
  constexpr int kLong = 3 * kLength;
  constexpr int kBudget = 70;
  OneOp made;
  auto* table = reinterpret_cast<float*>(made.bytes.front().data());
  for (float& number : std::span(table, kWidth * OneOp::kTokens)) number = std::round(3 * number);
  made.program.caches = {{1, 1, 0, false, true, 1}};
  made.add(StoreKv{0, made.x.slice(0, 1), made.x.slice(0, 0)});
  made.add(Indexer{0, made.x.slice(1, 2), {}, made.x.slice(3, 2), made.result(kBudget)});
  made.finish(made.out);

  Sequences sequences(made.program, cpu(3), {}, kLong);
  const Rows chosen = sequences.in_chunks(kLength);
  const auto row_of = [&](int position) { return table + sequences.token(sequences.span(0, 0, 1), position) * kWidth; };
  for (const int position : {0, kBudget - 1, kBudget, 139, 140, 255, 256, 257, 311, 312, kLong - 1}) {
    const auto score = [&, own = row_of(position)](float entry) {
      const float key = *row_of(static_cast<int>(entry));
      return own[3] * std::max(own[1] * key, 0.0F) + own[4] * std::max(own[2] * key, 0.0F);
    };
    Rows best(position + 1);
    std::iota(best.begin(), best.end(), 0.0F);
    std::ranges::sort(best, {}, [&](float entry) { return std::pair(-score(entry), entry); });
    best.resize(std::min(position + 1, kBudget));
    std::ranges::sort(best);
    best.resize(kBudget, -1);
    EXPECT_THAT(std::span(chosen).subspan(position * kBudget, kBudget), ::testing::ElementsAreArray(best)) << position;
  }
}

// The results of 100 queries over five KV splits are more than two threads have room for.
TEST(OpFeatures, AttentionInSeveralRoundsHasTheSameBits) {
  constexpr int kLong = 4 * 128 + 20;
  OneOp made;
  made.attention({1, 4, 600}, 1);
  made.finish(made.out);
  const auto last_step = [&](int threads) {
    Sequences sequences(made.program, cpu(threads), {}, kLong);
    for (int first = 0; first < kLong; first += kLength) {
      Span span = sequences.span(0, first, std::min(kLength, kLong - first));
      span.outputs = 0;
      sequences.run({span});
    }
    return sequences.run({sequences.span(0, kLong - 100, 100)});
  };
  EXPECT_TRUE(same_bits(last_step(2), last_step(1)));
}

}  // namespace
}  // namespace quern::test::op_features
