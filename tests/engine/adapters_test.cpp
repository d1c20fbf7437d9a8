// tests/e2e compares LoRA adapters with PEFT.
#include "backends/cpu/cpu_backend.h"
#include "engine/harness.h"
#include "program/adapter.h"
#include "support/maker.h"

namespace quern::test {
namespace {

// A model with two adapters, which change its table and every matrix that is not in a stack.
class Adapted {
 public:
  explicit Adapted(const std::string& name) : base_(make_tiny_model(name)), loaded_(base_), file_(loaded_.path()) {
    program = build_program(file_);
    for (const int rank : {3, 20}) {
      recipes::Maker m(WeightType::kF16);
      m.model.metadata.set("general.architecture", base_.family);
      m.model.metadata.set("general.type", std::string("adapter"));
      m.model.metadata.set("adapter.type", std::string("lora"));
      for (const Op& op : program.ops) {
        for (const Tensor* matrix : traits_of(op).matrices) add_pair(matrix->name, rank, m);
      }
      add_pair("token_embd.weight", rank, m);
      const std::filesystem::path path = folder_ / std::to_string(rank);
      m.model.write(path);
      add_adapter(read_gguf_adapter(path, base_.family), file_, program);
    }
  }

  Rows plain(const Tokens& prompt) const {
    return Runner(loaded_, {.context = 128}, make_cpu_backend({})).logits(prompt, 1);
  }

  Program program;

 private:
  void add_pair(const std::string& name, int rank, recipes::Maker& m) const {
    if (!base_.tensors.contains(name)) return;
    const int64_t columns = base_.tensors.at(name).shape[0];
    const int64_t rows = base_.tensors.at(name).shape[1];
    const WeightType type = rank == 3 ? WeightType::kF32 : WeightType::kF16;
    const bool is_table = name == "token_embd.weight";
    m.numbers(name + ".lora_a", {is_table ? rank : columns, is_table ? rows : rank}, 0, 0.2F, type);
    m.numbers(name + ".lora_b", {rank, is_table ? columns : rows}, 0, 0.1F, type);
  }

  TinyModel base_;
  Loaded loaded_;
  gguf::File file_;
  TempFolder folder_;
};

using Scales = std::vector<float>;

// The last logits for each set of scales.
std::vector<Rows> run_all(const Program& program, Backend& backend, const Tokens& prompt,
                          const std::vector<Scales>& all, int sequences) {
  Engine engine(program, backend, {.context = 128, .sequences = sequences, .step_tokens = 50, .pool_tokens = 1024});
  std::vector<Rows> rows(all.size());
  for (size_t i = 0; i < all.size(); ++i) {
    Request request = Runner::asking(prompt, 1, rows[i]);
    request.adapter_scales = all[i];
    engine.submit(std::move(request));
  }
  engine.run();
  return rows;
}

TEST(Adapters, AgreeWithTheReferenceAndKeepTheirBitsBesideOthers) {
  const std::vector<Scales> all = {{0, 0}, {1, 0}, {0, 1}, {}, {1, 0}, {-1, 0.5F}};
  const Tokens prompt = random_tokens(11);
  for (const char* name : {"phi3", "granite", "qwen35"}) {
    const Adapted model(name);
    const auto together = run_all(model.program, *make_cpu_backend({.thread_config = {2}}), prompt, all, 6);
    const auto expected = run_all(model.program, *make_reference_backend(), prompt, all, 1);
    for (size_t i = 0; i < all.size(); ++i) {
      EXPECT_THAT(together[i], ::testing::Pointwise(::testing::FloatNear(1e-2F), expected[i])) << name << i;
      EXPECT_TRUE(same_bits(together[i], run_all(model.program, *make_cpu_backend({}), prompt, {all[i]}, 1)[0]));
      EXPECT_EQ(static_cast<bool>(same_bits(together[i], model.plain(prompt))), i == 0);
    }
  }
}

TEST(Adapters, NeedAFiniteScaleEach) {
  const Adapted model("phi3");
  const auto error = [&](const Scales& scales) {
    return error_of([&] { run_all(model.program, *make_reference_backend(), {1}, {scales}, 1); });
  };
  EXPECT_THAT(error({1}), HasSubstr("1 scales were given for 2"));
  EXPECT_THAT(error({1, NAN}), HasSubstr("must be finite"));
}

}  // namespace
}  // namespace quern::test
