// Each option of the ops on the emulator, with the CPU for those that the kernels lack.
#include "engine/op_features.h"

#include "backends/gpu/support.h"
#include "gpu/emulated.h"

namespace quern::test::op_features {
namespace {

// The emulator is slow, and only attention needs a second page.
constexpr int kShortLength = 40;

class GpuOpFeature : public ::testing::TestWithParam<Feature> {
 protected:
  GpuOpFeature() {
    GetParam().make(made_);
    made_.finish(made_.out);
  }

  Sequences on(std::unique_ptr<Backend> backend) const {
    return {made_.program, std::move(backend), GetParam(), made_.program.caches.empty() ? kShortLength : 70};
  }

  OneOp made_;
};
INSTANTIATE_TEST_SUITE_P(All, GpuOpFeature, ::testing::ValuesIn(features()), ::testing::PrintToStringParamName());

TEST_P(GpuOpFeature, AgreesWithTheReferenceAndHasTheSameBitsInAnyBatch) {
  if (gpu::lacks_dense_ops(made_.program)) {
    EXPECT_THAT(error_of([&] { on(assisted_gpu()); }), HasSubstr("no op for rotated weights"));
    return;
  }
  const Rows whole = on(assisted_gpu()).in_chunks(kLength);
  // Matmuls and attention round their inputs to F16.
  EXPECT_LT(largest_difference(whole, on(make_reference_backend()).in_chunks(kLength)), 0.01);

  Sequences sequences = on(assisted_gpu());
  const Snapshot snapshots[] = {{21, 2}};
  Span span = sequences.span(0, 0, 25);
  span.snapshots = snapshots;
  sequences.run({sequences.span(1, 0, 2), span});
  Span rest = sequences.span(0, 21, 5);
  rest.slot = 2;
  const auto row = [&](int position) { return whole.begin() + position * made_.out.width; };
  EXPECT_TRUE(same_bits(sequences.run({sequences.span(1, 2, 1), rest}), Rows(row(21), row(26))));
}

}  // namespace
}  // namespace quern::test::op_features
