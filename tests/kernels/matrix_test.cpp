#include <cmath>
#include <list>

#include "backends/cpu/check.h"
#include "backends/cpu/matmul.h"
#include "kernels/guarded.h"

namespace quern::test {
namespace {

std::vector<WeightType> runnable_types() {
  std::vector<WeightType> types;
  for (const TypeInfo& info : all_types()) {
    if (info.decode != nullptr) types.push_back(info.type);
  }
  return types;
}

struct Conditions {
  int threads = 1;
  int shards = 1;
  int runs = 1;
  bool unit_fails = false;
};

struct Problem {
  Problem(WeightType type, int row_count, int column_count, const std::vector<uint8_t>& weights,
          const std::vector<float>& floats)
      : rows(row_count),
        columns(column_count),
        tokens(floats.size() / columns),
        bytes(weights),
        inputs(floats),
        tensor{"weights", type, {columns, rows, 1, 1}, bytes.data()} {}

  // The product of tokens [first, first + count).
  std::vector<float> solve(const cpu::Kernels& kernels, int first, int count, const Conditions& conditions = {}) const {
    cpu::PackedMatrix matrix(tensor, kernels.band_rows);
    std::list<Guarded<uint8_t>> shards;
    for (int i = 0; i < conditions.shards; ++i) {
      const int bands = matrix.first_band(i + 1, conditions.shards) - matrix.first_band(i, conditions.shards);
      matrix.shards.push_back(shards.emplace_back(bands * matrix.band_bytes()).data());
    }
    for (int band = 0; band < matrix.bands(); ++band) pack_band(matrix, band, matrix.band(band));

    cpu::Input input(kernels.of(tensor.type), matrix);
    const Guarded<uint8_t> prepared(input.bytes(count));
    input.data = prepared.data();
    input.tokens = count;
    for (int token = 0; token < count; ++token) input.set(token, inputs.data() + (first + token) * columns);

    ThreadPool pool(conditions.threads);
    cpu::Scratch scratch(conditions.threads);
    cpu::Matmul matmul(kernels, pool, scratch);
    scratch.allocate();
    const Guarded<float> out(count * rows);
    const cpu::Job job = {.first = {&matrix, &input}, .tokens = count, .out = out.data(), .out_stride = rows};
    EXPECT_EQ(matmul.run({&job, 1}).multiply_adds, int64_t{rows} * columns * count);
    const std::vector<float> first_result = out.values();
    for (int run = 1; run < conditions.runs; ++run) {
      matmul.run({&job, 1});
      EXPECT_EQ(bits_of(out.values()), bits_of(first_result)) << "run " << run;
    }
    EXPECT_EQ(matmul.unit_has_failed(), conditions.unit_fails);
    return out.values();
  }

  // `tolerance` is relative to the root of the summed squares of the terms.
  void expect_close(const std::vector<float>& result, double tolerance) const {
    std::vector<float> weights(columns);
    for (int row = 0; row < rows; ++row) {
      decode_weights(tensor.type, tensor.row(row), weights);
      for (int token = 0; token < std::ssize(result) / rows; ++token) {
        double sum = 0;
        double squares = 0;
        for (int i = 0; i < columns; ++i) {
          sum += static_cast<double>(weights[i]) * inputs.data()[token * columns + i];
          squares += static_cast<double>(weights[i]) * weights[i];
        }
        ASSERT_NEAR(result[token * rows + row], sum, tolerance * std::sqrt(squares))
            << "row " << row << ", token " << token;
      }
    }
  }

  int rows;
  int columns;
  int tokens;
  Guarded<uint8_t> bytes;
  Guarded<float> inputs;
  Tensor tensor;
};

class Matrix : public ::testing::TestWithParam<WeightType> {
 protected:
  Problem problem(int rows, int columns, int tokens) {
    return {GetParam(), rows, columns, random_weights(GetParam(), rows * columns, random_),
            random_floats(random_, tokens * columns)};
  }
  static int block() { return type_info(GetParam()).block_weights; }

  std::mt19937 random_{1};
};

TEST_P(Matrix, AgreesWithTheDecoderAtEdgeSizes) {
  for (const int rows : {1, 7, 33, 289}) {
    for (const int columns :
         {block(), static_cast<int>(round_up(513, block())), static_cast<int>(round_up(1111, block()))}) {
      const Problem p = problem(rows, columns, 4);
      // Rounding unit normal inputs to bytes errs by about 0.008, and to BF16 by about 0.002.
      const double tolerance = block() > 1 ? 0.04 : GetParam() == WeightType::kBF16 ? 0.01 : 1e-4;
      p.expect_close(on_every_isa([&](const cpu::Kernels& kernels) { return p.solve(kernels, 0, 4); }), tolerance);
      p.expect_close(on_every_isa([&](const cpu::Kernels& kernels) { return p.solve(kernels, 0, 1); }), tolerance);
    }
  }
}

// Around the sizes at which a product or a sum would be subnormal, which some instructions take for zero.
TEST(BF16, TinyNumbersHaveTheSameBitsOnEveryIsa) {
  constexpr int kSide = 90;
  constexpr int kColumns = 6;
  std::mt19937 random(1);
  // Row and token i have numbers near 2^(i - 127).
  const auto tiny = [&](int place) { return (random() & 0x807FFFFF) | (place / kColumns + random() % 2) << 23; };
  std::vector<uint8_t> weights(2 * kSide * kColumns);
  std::vector<float> inputs(kSide * kColumns);
  for (int i = 0; i < kSide * kColumns; ++i) {
    write_as<uint16_t>(&weights[2 * i], tiny(i) >> 16);
    write_as<uint32_t>(&inputs[i], tiny(i));
  }
  const Problem p(WeightType::kBF16, kSide, kColumns, weights, inputs);
  const std::vector<float> out = on_every_isa([&](const cpu::Kernels& kernels) { return p.solve(kernels, 0, kSide); });
  EXPECT_EQ(out.front(), 0);
  EXPECT_NE(out.back(), 0);
}

TEST_P(Matrix, GivesATokenTheSameBitsInEveryBatch) {
  const Problem p = problem(37, round_up(600, block()), 70);
  const std::vector<float> all = p.solve(cpu::isas()[0].kernels(), 0, 70);
  for (const cpu::Isa& isa : cpu::testable_isas()) {
    // Slow ISAs take each width of tile, and then a few larger batches.
    const bool slow = isa.name == "portable" || !isa.supported;
    const int widest = isa.kernels().of(GetParam()).tile_tokens;
    for (int count = 1; count <= 70; count += slow && count >= widest ? 31 : 1) {
      const std::vector<float> expected(all.end() - count * p.rows, all.end());
      ASSERT_EQ(bits_of(p.solve(isa.kernels(), 70 - count, count)), bits_of(expected))
          << isa.name << ", " << count << " tokens";
    }
  }
}

TEST_P(Matrix, GivesTheSameBitsForLongPromptsOnAnyThreads) {
  const Problem p = problem(70, round_up(1500, block()), 401);
  const cpu::Kernels& best = cpu::best_isa("").kernels();
  const std::vector<float> all = p.solve(best, 0, 401);
  EXPECT_EQ(bits_of(p.solve(best, 0, 401, {.threads = 3})), bits_of(all));
  EXPECT_EQ(bits_of(p.solve(best, 400, 1)), bits_of({all.end() - p.rows, all.end()}));
  EXPECT_EQ(bits_of(p.solve(cpu::isas()[0].kernels(), 0, 1)), bits_of({all.begin(), all.begin() + p.rows}));
}

// The read tuner tries each policy within its first runs. With 11 or 22 bands, the streams have unequal lengths.
TEST_P(Matrix, GivesTheSameBitsWithEveryReadPolicyAndNumberOfShards) {
  const Problem p = problem(171, round_up(600, block()), 2);
  const cpu::Kernels& best = cpu::best_isa("").kernels();
  for (const int tokens : {1, 2}) {
    const std::vector<float> expected = p.solve(cpu::isas()[0].kernels(), 0, tokens);
    EXPECT_EQ(bits_of(p.solve(best, 0, tokens, {.runs = 2 * cpu::kReadPolicies.size()})), bits_of(expected));
    for (const int shards : {2, 3, 32})
      EXPECT_EQ(bits_of(p.solve(best, 0, tokens, {.threads = 2, .shards = shards})), bits_of(expected)) << shards;
  }
}

TEST(MatrixUnit, ThatGivesOtherBitsIsCorrectedAndNotUsedAgain) {
  static int uses;
  uses = 0;
  cpu::Kernels faulty = cpu::isas()[0].kernels();
  faulty.unit = {.is_usable = [] { return true; }, .shared = false};
  faulty.of(WeightType::kQ4_0).on_unit = [](const cpu::UnitMacroTile& macro_tile) { *macro_tile.sums = ++uses; };
  std::mt19937 random(1);
  const Problem p(WeightType::kQ4_0, 600, 64, random_weights(WeightType::kQ4_0, 600 * 64, random),
                  random_floats(random, 5 * 64));
  EXPECT_EQ(bits_of(p.solve(faulty, 0, 5, {.runs = 3, .unit_fails = true})),
            bits_of(p.solve(cpu::isas()[0].kernels(), 0, 5)));
  EXPECT_EQ(uses, 1);
}

// Inputs of one size round without error, so any overflow of a 16-bit sum stands out.
TEST_P(Matrix, IsExactForExtremeCodesAndInputs) {
  std::vector<float> inputs(256, 1.0F);
  inputs.resize(512, -1.0F);
  for (int i = 0; i < 256; ++i) inputs.push_back(i % 4 < 2 ? 1.0F : -1.0F);
  // These are small on average, but all that is large meets in one sum.
  for (int i = 0; i < 256; ++i) inputs.push_back(i % 4 < 2 && i % 32 < 12 ? 1.0F : 0.0F);
  for (int i = 0; i < 256; ++i) inputs.push_back(i % 4 >= 2 && i % 32 >= 12 ? -1.0F : 0.0F);
  for (const uint8_t fill : {0x00, 0xFF, 0x7F, 0x80, 0x77}) {
    const Problem p(GetParam(), 32, 256, random_weights(GetParam(), 32 * 256, random_, fill), inputs);
    p.expect_close(on_every_isa([&](const cpu::Kernels& kernels) { return p.solve(kernels, 0, p.tokens); }), 1e-3);
    const std::vector<float> all = p.solve(cpu::isas()[0].kernels(), 0, p.tokens);
    for (int token = 0; token < p.tokens; ++token) {
      EXPECT_EQ(bits_of(on_every_isa([&](const cpu::Kernels& kernels) { return p.solve(kernels, token, 1); })),
                bits_of({all.begin() + token * p.rows, all.begin() + (token + 1) * p.rows}));
    }
  }
}

TEST_P(Matrix, PassesOnANaN) {
  Problem p = problem(5, 256, 1);
  p.inputs.data()[77] = std::nanf("");
  for (const cpu::Isa& isa : cpu::testable_isas()) {
    EXPECT_THAT(p.solve(isa.kernels(), 0, 1), ::testing::Each(::testing::IsNan())) << isa.name;
  }
}

TEST_P(Matrix, GivesPackedRowsBack) {
  const Problem p = problem(45, round_up(300, block()), 1);
  for (const int band_rows : {8, 16, 32}) {
    cpu::PackedMatrix matrix(p.tensor, band_rows);
    const Guarded<uint8_t> packed(matrix.bytes());
    const Guarded<uint8_t> out(matrix.band_bytes() / band_rows);
    matrix.shards = {packed.data()};
    for (int band = 0; band < matrix.bands(); ++band) pack_band(matrix, band, matrix.band(band));
    for (int row = 0; row < p.rows; ++row) {
      unpack_row(matrix, row, out.data());
      ASSERT_TRUE(std::equal(p.tensor.row(row), p.tensor.row(row + 1), out.data())) << row;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Types, Matrix, ::testing::ValuesIn(runnable_types()),
                         [](const auto& type) { return std::string(type_info(type.param).name); });

}  // namespace
}  // namespace quern::test
