// What generic code learns about ops and layers.
#include <functional>
#include <set>

#include "models/families.h"
#include "program/cut.h"
#include "support/testing.h"
#include "support/tiny_models.h"

namespace quern::test {
namespace {

struct NewOp {
  Value out;
};
struct DerivedOp : Attention {};

template <class... Ops>
constexpr bool kCanBeAnOp = requires(std::variant<Ops...> op) { traits_of(op); };

// The program's own code calls `traits_of` on an Op, so adding either of these to that variant stops the build.
static_assert(kCanBeAnOp<Embed, Attention>);
static_assert(!kCanBeAnOp<Embed, Attention, NewOp>);
static_assert(!kCanBeAnOp<Embed, Attention, DerivedOp>);
// Nor can traits leave out the use of state.
static_assert(!std::is_default_constructible_v<StateUse>);

void for_each_tiny_program(const std::function<void(const gguf::File&, const Program&)>& check) {
  const TempFolder folder;
  for (const std::string& name : all_tiny_model_names()) {
    SCOPED_TRACE(name);
    make_tiny_model(name).write(folder / name);
    const gguf::File file(folder / name);
    check(file, build_program(file, {}, true));
  }
}

TEST(Traits, EveryValueIsWrittenBeforeItIsReadAndIsThenRead) {
  for_each_tiny_program([](const gguf::File& /*file*/, const Program& program) {
    std::set<int> written;
    std::set<int> read = {program.logits.buffer};
    for (const Op& op : program.ops) {
      const OpTraits all = traits_of(op);
      for (const Value& value : all.reads) {
        EXPECT_TRUE(written.contains(value.buffer)) << "op kind " << op.index();
        read.insert(value.buffer);
      }
      for (const Value& value : all.writes) written.insert(value.buffer);
    }
    EXPECT_EQ(read, written);
    EXPECT_EQ(written.size(), program.buffer_widths.size());
  });
}

TEST(Layers, HoldTheMatricesThatTheFileNamesAsTheirs) {
  for_each_tiny_program([](const gguf::File& file, const Program& program) {
    EXPECT_EQ(program.layer_starts.size(), file.metadata().integer(program.family + ".block_count").value());
    for (size_t op = 0; op < program.ops.size(); ++op) {
      const auto layer = std::ranges::upper_bound(program.layer_starts, op) - program.layer_starts.begin() - 1;
      for (const Tensor& matrix : matrices_of(program.ops[op])) {
        if (!matrix.name.starts_with("blk.")) continue;
        // The later passes of a loop belong to its last layer.
        if (layer + 1 == file.metadata().integer(program.family + ".loop.end")) continue;
        EXPECT_THAT(matrix.name, ::testing::StartsWith(fmt::format("blk.{}.", layer)));
      }
    }
  });
}

TEST(Layers, ThatShareACacheAreNotCutApart) {
  Program program;
  const Value x = program.add_value(4);
  program.caches.resize(3);
  program.ops.emplace_back(Embed{.out = x});
  // Layer 2 reads the cache of layer 1.
  for (const auto& [cache, stores] : {std::pair{0, true}, {1, true}, {1, false}, {2, true}}) {
    program.layer_starts.push_back(program.ops.size());
    if (stores) program.ops.emplace_back(StoreKv{cache, x, x});
    program.ops.emplace_back(Attention{.cache = cache, .queries = x, .out = x});
  }
  program.ops.emplace_back(Elementwise{.in = x, .out = x});
  EXPECT_THAT(layer_cuts(program), ElementsAre(3, 6, 6, 8));

  const Halves halves = cut(program, 6);
  EXPECT_THAT(halves.first.layer_starts, ElementsAre(1, 3, 5));
  EXPECT_EQ(halves.second.caches.size(), 1);
  EXPECT_EQ(std::get<StoreKv>(halves.second.ops[1]).cache, 0);
}

}  // namespace
}  // namespace quern::test
