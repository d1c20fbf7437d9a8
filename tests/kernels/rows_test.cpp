// Every kernel on floats: the same bits on each ISA, nothing touched past the end, and close to the C library.
#include <bit>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>

#include "base/half.h"
#include "kernels/guarded.h"

namespace quern::test {
namespace {

using cpu::Kernels;
using Row = const float*;

// `kernel(kernels, a, b, c, count, out)` against `expected(a, b, c, count, i)`.
void check_rows(const std::function<void(const Kernels&, Row, Row, Row, int, float*)>& kernel,
                const std::function<double(Row, Row, Row, int, int)>& expected, float spread = 1, int multiple = 1) {
  std::mt19937 random(2);
  for (const int size : {1, 2, 3, 4, 7, 8, 9, 15, 16, 17, 31, 33, 64, 100, 577}) {
    const int count = size * multiple;
    const Guarded a(random_floats(random, count, spread));
    const Guarded b(random_floats(random, count));
    const Guarded c(random_floats(random, count));
    const std::vector<float> result = on_every_isa([&](const Kernels& kernels) {
      const Guarded out(a.values());
      kernel(kernels, a.data(), b.data(), c.data(), count, out.data());
      return out.values();
    });
    for (int i = 0; i < count; ++i) {
      const double wanted = expected(a.data(), b.data(), c.data(), count, i);
      ASSERT_NEAR(result[i], wanted, 4e-6 * (1 + std::abs(wanted))) << i << " of " << count;
    }
  }
}

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

TEST(Rows, Arithmetic) {
  check_rows([](auto& k, Row a, Row b, Row, int n, float* out) { k.add(a, b, n, out); },
             [](Row a, Row b, Row, int, int i) { return a[i] + b[i]; });
  check_rows([](auto& k, Row a, Row b, Row, int n, float* out) { k.multiply(a, b, n, out); },
             [](Row a, Row b, Row, int, int i) { return a[i] * b[i]; });
  check_rows([](auto& k, Row a, Row b, Row c, int n, float* out) { k.multiply_add(a, b, c, n, out); },
             [](Row a, Row b, Row c, int, int i) { return a[i] * b[i] + c[i]; });
  check_rows([](auto& k, Row a, Row, Row, int n, float* out) { k.scale(a, 3, n, out); },
             [](Row a, Row, Row, int, int i) { return a[i] * 3; });
  check_rows([](auto& k, Row a, Row b, Row, int n, float* out) { k.scale_add(a, 3, b, n, out); },
             [](Row a, Row b, Row, int, int i) { return a[i] * 3 + b[i]; });
  check_rows([](auto& k, Row a, Row b, Row, int n, float* out) { std::fill_n(out, n, k.dot(a, b, n)); },
             [](Row a, Row b, Row, int n, int) { return std::inner_product(a, a + n, b, 0.0); }, 0.1F);
}

// Rounding these sums to a double first would land halfway between two floats, and then on the wrong one.
TEST(Rows, MultiplyAddRoundsOnce) {
  const std::vector<float> a = {1 + 0x1p-12F, 1 + 0x1p-12F, 0x1p-75F + 0x1p-98F};
  const std::vector<float> b = {1 + 0x1p-12F, -1 - 0x1p-12F, 0x1p-75F - 0x1p-98F};
  const std::vector<float> c = {0x1p-80F, -0x1p-80F, 0x1p-127F + 0x1p-149F};
  const std::vector<float> result = on_every_isa([&](const Kernels& kernels) {
    std::vector<float> out(3);
    for (int i = 0; i < 3; ++i) kernels.multiply_add(&a[i], &b[i], &c[i], 1, &out[i]);
    return out;
  });
  EXPECT_THAT(result, ElementsAre(1 + 0x1p-11F + 0x1p-23F, -1 - 0x1p-11F - 0x1p-23F, c[2]));
}

TEST(Rows, Functions) {
  const std::vector<std::pair<Activation, std::function<double(double)>>> cases = {
      {{Activation::kNone}, [](double x) { return x; }},
      {{Activation::kSilu}, [](double x) { return x * sigmoid(x); }},
      {{Activation::kGelu},
       [](double x) { return x / 2 * (1 + std::tanh(std::sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))); }},
      {{Activation::kSigmoid}, sigmoid},
      {{Activation::kSoftCap, 20}, [](double x) { return 20 * std::tanh(x / 20); }},
      {{Activation::kSitu, 4}, [](double x) { return 4 * std::tanh(x / 4) * sigmoid(x); }},
      {{Activation::kGeluErf}, [](double x) { return x / 2 * std::erfc(-x / std::sqrt(2.0)); }},
      {{Activation::kReluSquared}, [](double x) { return x > 0 ? x * x : 0; }},
      {{Activation::kSoftplus}, [](double x) { return x > 30 ? x : std::log1p(std::exp(x)); }},
      {{Activation::kClamp, 2}, [](double x) { return std::clamp(x, -2.0, 2.0); }},
      {{Activation::kClampedSilu, 2}, [](double x) { return x > 2 ? 2 * sigmoid(2) : x * sigmoid(x); }},
      {{Activation::kOaiGate, 7}, [](double x) { return x > 7 ? 7 * sigmoid(1.702 * 7) : x * sigmoid(1.702 * x); }},
      {{Activation::kOaiUp, 7}, [](double x) { return std::clamp(x + 1, -6.0, 8.0); }},
  };
  ASSERT_EQ(std::ssize(cases), Activation::kKinds);
  for (const float spread : {1.0F, 10.0F, 1000.0F}) {
    for (const auto& known : cases) {
      check_rows([&](auto& k, Row a, Row, Row, int n, float* out) { k.activate(a, n, known.first, out); },
                 [&](Row a, Row, Row, int, int i) { return known.second(a[i]); }, spread);
    }
  }
  check_rows([](auto& k, Row a, Row, Row, int n, float* out) { k.exp(a, n, out); },
             [](Row a, Row, Row, int, int i) { return std::exp(double{a[i]}); }, 15);
  check_rows([](auto& k, Row a, Row, Row, int n, float* out) { k.softmax(a, n, out); },
             [](Row a, Row, Row, int n, int i) {
               return 1 /
                      std::accumulate(a, a + n, 0.0, [&](double sum, double x) { return sum + std::exp(x - a[i]); });
             },
             5);
}

TEST(Rows, Norms) {
  for (const bool center : {false, true}) {
    check_rows([&](auto& k, Row a, Row b, Row c, int n, float* out) { k.normalize(a, n, {b, c, 0.01F, center}, out); },
               [&](Row a, Row b, Row c, int n, int i) {
                 const double mean = center ? std::accumulate(a, a + n, 0.0) / n : 0;
                 const double variance =
                     std::inner_product(a, a + n, a, 0.0, std::plus{}, std::multiplies<double>{}) / n - mean * mean;
                 return (a[i] - mean) / std::sqrt(variance + 0.01) * b[i] + c[i];
               });
  }
}

TEST(Rows, Rotations) {
  check_rows([](auto& k, Row, Row cos, Row sin, int n, float* out) { k.rope_adjacent(out, cos, sin, n); },
             [](Row x, Row cos, Row sin, int, int i) { return x[i] * cos[i] + x[i ^ 1] * sin[i]; }, 1, 2);
  check_rows([](auto& k, Row, Row cos, Row sin, int n, float* out) { k.rope_neox(out, cos, sin, n); },
             [](Row x, Row cos, Row sin, int n, int i) { return x[i] * cos[i] + x[(i + n / 2) % n] * sin[i]; }, 1, 2);
}

TEST(Rows, Hadamard) {
  for (const int block : {1, 2, 4, 8, 16, 32, 64}) {
    check_rows([&](auto& k, Row, Row, Row, int n, float* out) { k.hadamard(out, n, block); },
               [&](Row x, Row, Row, int, int i) {
                 double sum = 0;
                 for (int j = 0; j < block; ++j)
                   sum += (std::popcount<unsigned>(i & j) % 2 == 0 ? 1 : -1) * x[i / block * block + j];
                 return sum / std::sqrt(block);
               },
               1, block);
  }
}

TEST(Rows, F16RoundsToNearestAndStaysFinite) {
  for (const float spread : {1e-6F, 1.0F, 1e5F}) {
    check_rows(
        [](auto& k, Row a, Row, Row, int n, float* out) {
          const Guarded<uint16_t> halves(n);
          k.to_f16(a, n, halves.data());
          std::transform(halves.data(), halves.data() + n, out, f16_to_float);
        },
        [](Row a, Row, Row, int, int i) { return f16_to_float(float_to_f16(std::clamp(a[i], -65504.0F, 65504.0F))); },
        spread);
  }
}

TEST(Attention, SmallGemmsSumInOrder) {
  std::mt19937 random(3);
  for (int rows = 1; rows <= cpu::kAttentionRows; ++rows) {
    for (const auto& size : {std::pair{1, 16}, {63, 64}, {20, 80}, {7, 176}}) {
      const int depth = size.first;
      const int columns = size.second;
      const Guarded left(random_floats(random, rows * depth));
      const Guarded floats(random_floats(random, depth * columns, 1e-3F));
      const Guarded<uint16_t> halves(depth * columns);
      for (int i = 0; i < depth * columns; ++i)
        floats.data()[i] = f16_to_float(halves.data()[i] = float_to_f16(floats.data()[i]));
      const std::vector<float> result = on_every_isa([&](const Kernels& kernels) {
        const Guarded out(std::vector<float>(rows * columns, 9));
        const auto* bytes = reinterpret_cast<const uint8_t*>(halves.data());
        kernels.gemm_f16[rows - 1](
            {left.data(), depth, halves.data(), depth, columns, out.data(), columns, false, {bytes, bytes}, 64});
        kernels.gemm_f32[rows - 1]({left.data(), depth, floats.data(), depth, columns, out.data(), columns, true});
        return out.values();
      });
      for (int i = 0; i < rows * columns; ++i) {
        float sum = 0;
        for (int k = 0; k < 2 * depth; ++k)
          sum = std::fma(left.data()[i / columns * depth + k % depth], floats.data()[k % depth * columns + i % columns],
                         sum);
        ASSERT_EQ(result[i], sum);
      }
    }
  }
}

TEST(Attention, MergedKvSplitsMakeOneSoftmax) {
  constexpr int kTokens = cpu::kKvSplitTokens;
  std::mt19937 random(4);
  for (const auto& seen : {std::pair{0, kTokens}, {kTokens - 1, 1}, {17, 50}}) {
    const std::vector<float> scores = random_floats(random, 2 * kTokens, 4);
    // The values are one-hot, so the weighted values are the weights themselves.
    const std::vector<float> result = on_every_isa([&](const Kernels& kernels) {
      const Guarded first(scores);
      const Guarded second(scores);
      std::fill_n(first.data() + kTokens, kTokens, 0.0F);
      std::fill_n(second.data(), kTokens, 0.0F);
      cpu::SoftmaxSums sums = kernels.exponentiate(first.data(), seen.first, kTokens);
      kernels.merge(sums, first.data(), kernels.exponentiate(second.data() + kTokens, 0, seen.second), second.data(),
                    2 * kTokens);
      kernels.scale(first.data(), 1 / sums.total, 2 * kTokens, first.data());
      return first.values();
    });
    double total = 0;
    for (int i = seen.first; i < kTokens + seen.second; ++i) total += std::exp(double{scores[i]});
    for (int i = 0; i < 2 * kTokens; ++i) {
      const double wanted = i >= seen.first && i < kTokens + seen.second ? std::exp(double{scores[i]}) / total : 0;
      ASSERT_NEAR(result[i], wanted, 1e-5 * wanted) << i;
    }
  }
}

TEST(Attention, BytePagesExpand) {
  constexpr int kWidth = 48;
  std::mt19937 random(5);
  const Guarded<int8_t> codes(kWidth * kPageTokens);
  const Guarded<uint16_t> scales(2 * kPageTokens);
  std::generate_n(codes.data(), kWidth * kPageTokens, [&] { return static_cast<int8_t>(random()); });
  std::generate_n(scales.data(), 2 * kPageTokens, [&] { return random() % 0x7C00; });
  for (const bool keys : {true, false}) {
    const std::vector<float> result = on_every_isa([&](const Kernels& kernels) {
      const Guarded<float> out(kWidth * kPageTokens);
      if (keys) kernels.expand_keys(codes.data(), scales.data(), kWidth, out.data());
      if (!keys) kernels.expand_values(codes.data(), scales.data(), kWidth, kPageTokens, out.data());
      return out.values();
    });
    for (int i = 0; i < kWidth * kPageTokens; ++i) {
      const int scale = keys ? i / kPageTokens / 32 * kPageTokens + i % kPageTokens : i / kWidth * 2 + i % kWidth / 32;
      ASSERT_EQ(result[i], codes.data()[i] * f16_to_float(scales.data()[scale]));
    }
  }
}

TEST(Attention, FourBitBlocksComeBackCloseAndUnshrunk) {
  constexpr int kWidth = 96;
  constexpr int kCount = kWidth * kPageTokens;
  std::mt19937 random(7);
  std::vector<float> given = random_floats(random, kCount);
  std::fill_n(given.begin(), kKvBlock, 0.0F);
  const std::vector<float> back = on_every_isa([&](const Kernels& kernels) {
    const Guarded<int8_t> codes(kCount / 2);
    const Guarded<uint16_t> scales(kCount / kKvBlock);
    const Guarded<float> values(kCount);
    kernels.to_q4(Guarded(given).data(), kCount, codes.data(), scales.data());
    kernels.expand_q4_values(codes.data(), scales.data(), kWidth, kPageTokens, values.data());

    // The same blocks as keys, which lie the other way round.
    const auto transposed = [](const auto& rows, int width) {
      auto columns = rows;
      for (size_t i = 0; i < rows.size(); ++i) columns[i % width * kPageTokens + i / width] = rows[i];
      return columns;
    };
    const Guarded<float> keys(kCount);
    kernels.expand_q4_keys(Guarded(transposed(codes.values(), kWidth / 2)).data(),
                           Guarded(transposed(scales.values(), kWidth / kKvBlock)).data(), kWidth, keys.data());
    EXPECT_EQ(keys.values(), transposed(values.values(), kWidth));
    return values.values();
  });
  double error = 0;
  for (int first = 0; first < kCount; first += kKvBlock) {
    const float* x = &given[first];
    const double size = std::inner_product(x, x + kKvBlock, x, 0.0);
    EXPECT_NEAR(std::inner_product(x, x + kKvBlock, &back[first], 0.0), size, size / 1000);
    for (int i = 0; i < kKvBlock; ++i) error += std::pow(x[i] - back[first + i], 2) / kCount;
  }
  EXPECT_LT(error, 0.007);  // dividing the largest feature by -8, with no tries, gives 0.0074
}

TEST(Attention, FourBitBlocksSaturateButKeepDamage) {
  for (const float odd : {1e30F, -1e-30F, std::numeric_limits<float>::infinity(), std::nanf("")}) {
    for (const cpu::Isa& isa : cpu::testable_isas()) {
      float block[kKvBlock] = {0, 0, 0, odd};
      int8_t codes[kKvBlock / 2];
      uint16_t scale = 0;
      isa.kernels().to_q4(block, kKvBlock, codes, &scale);
      EXPECT_EQ(std::isfinite(f16_to_float(scale)), std::isfinite(odd)) << odd << ", " << isa.name;
    }
  }
}

TEST(Attention, PagesTranspose) {
  constexpr int kFeatures = 48;
  const auto check = [](auto element, auto kernel) {
    std::vector<decltype(element)> given(kFeatures * kPageTokens);
    std::iota(given.begin(), given.end(), 0);
    const std::vector<float> result = on_every_isa([&](const Kernels& kernels) {
      const Guarded<decltype(element)> out(given.size());
      (kernels.*kernel)(Guarded(given).data(), kFeatures, out.data());
      return std::vector<float>(out.data(), out.data() + given.size());
    });
    for (int i = 0; i < std::ssize(result); ++i) ASSERT_EQ(result[i], i % kFeatures * kPageTokens + i / kFeatures);
  };
  check(uint16_t{}, &Kernels::transpose_f16);
  check(float{}, &Kernels::transpose_f32);
}

TEST(Indexer, AddsWeightedRectifiedProducts) {
  std::mt19937 random(9);
  for (const int rows : {1, cpu::kAttentionRows}) {
    const Guarded products(random_floats(random, rows * kPageTokens));
    const Guarded weights(random_floats(random, rows));
    const std::vector<float> before = random_floats(random, kPageTokens);
    const std::vector<float> result = on_every_isa([&](const Kernels& kernels) {
      const Guarded sums(before);
      kernels.add_rectified(products.data(), weights.data(), rows, sums.data());
      return sums.values();
    });
    for (int i = 0; i < kPageTokens; ++i) {
      double wanted = before[i];
      for (int row = 0; row < rows; ++row)
        wanted += weights.data()[row] * std::max(products.data()[row * kPageTokens + i], 0.0F);
      ASSERT_NEAR(result[i], wanted, 1e-5) << i;
    }
  }
}

// `b` and `c` are the values of two tokens, and `a` and `b` their gates.
TEST(PoolBlocks, AveragesByTheSoftmaxOfTheGates) {
  const auto two_tokens = [](const Kernels& kernels, Row a, Row b, Row c, int count, float* out) {
    const Guarded largest(std::vector(count, -std::numeric_limits<float>::infinity()));
    const Guarded total(std::vector(count, 0.0F));
    const Guarded sum(std::vector(count, 0.0F));
    kernels.pool(b, a, count, {largest.data(), total.data(), sum.data()}, out);
    kernels.pool(c, b, count, {largest.data(), total.data(), sum.data()}, out);
  };
  for (const float spread : {1.0F, 200.0F}) {
    check_rows(
        two_tokens, [](Row a, Row b, Row c, int, int i) { return c[i] + (b[i] - c[i]) * sigmoid(a[i] - b[i]); },
        spread);
  }
}

TEST(SelectiveScan, FollowsTheRecurrence) {
  constexpr int kTokens = 5;
  constexpr int kState = 7;
  std::mt19937 random(8);
  for (const int width : {3, 16, 40, 80}) {
    const Guarded b(random_floats(random, kTokens * kState));
    const Guarded c(random_floats(random, kTokens * kState));
    const Guarded values(random_floats(random, kTokens * width));
    const Guarded gates(random_floats(random, kTokens * width));
    const std::vector<float> result = on_every_isa([&](const Kernels& kernels) {
      const Guarded<float> out(kTokens * width);
      const Guarded<float> state(ceil_div(width, cpu::kStripColumns) * cpu::strip_floats(kState));
      cpu::ScanRun::Token tokens[kTokens];
      for (int t = 0; t < kTokens; ++t) {
        tokens[t] = {b.data() + t * kState,
                     c.data() + t * kState,
                     values.data() + t * width,
                     gates.data() + t * width,
                     out.data() + t * width,
                     0.25F,
                     0.75F};
      }
      kernels.selective_scan({state.data(), kState, width, 2, tokens, kTokens});
      return out.values();
    });
    for (int column = 0; column < width; ++column) {
      double state[kState] = {};
      for (int t = 0, at = column; t < kTokens; ++t, at += width) {
        for (int i = 0; i < kState; ++i)
          state[i] = 0.75 * state[i] + 0.25 * values.data()[at] * b.data()[t * kState + i];
        const double y = std::inner_product(state, state + kState, c.data() + t * kState, 2.0 * values.data()[at]);
        ASSERT_NEAR(result[at], y * gates.data()[at] * sigmoid(gates.data()[at]), 1e-5);
      }
    }
  }
}

TEST(DeltaRule, FollowsTheRecurrenceHoweverTokensAndColumnsAreGrouped) {
  constexpr int kTokens = 5;
  std::mt19937 random(6);
  for (const int width : {3, 16, 72}) {
    const int count = kTokens * width;
    const std::vector<float> keys = random_floats(random, count, 0.1F);
    const std::vector<float> queries = random_floats(random, count, 0.1F);
    const Guarded values(random_floats(random, count));
    std::vector<float> decays = random_floats(random, count);
    for (float& decay : decays) decay = sigmoid(decay);

    const auto run = [&](const Kernels& kernels, int together) {
      std::vector<float> decayed(2 * count);
      kernels.multiply(keys.data(), decays.data(), count, decayed.data());
      kernels.multiply(queries.data(), decays.data(), count, decayed.data() + count);
      const Guarded<float> out(count);
      std::vector<cpu::DeltaRun::Token> tokens;
      for (int i = 0; i < count; i += width) {
        tokens.push_back({&keys[i], &decays[i], &decayed[i], &decayed[count + i], 0.7F,
                          kernels.dot(&keys[i], &queries[i], width), values.data() + i, out.data() + i});
      }
      const Guarded<float> state(cpu::strips_of(width) * cpu::strip_floats(width));
      const int strips = together == 1 ? 1 : cpu::strips_of(width);
      for (int t = 0; t < kTokens; t += together) {
        for (int first = 0; first < cpu::strips_of(width); first += strips)
          kernels.delta_rule({state.data(), width, &tokens[t], together, first, first + strips});
      }
      return out.values();
    };
    const std::vector<float> result = on_every_isa([&](const Kernels& kernels) { return run(kernels, kTokens); });
    EXPECT_EQ(bits_of(on_every_isa([&](const Kernels& kernels) { return run(kernels, 1); })), bits_of(result));

    for (int column = 0; column < width; ++column) {
      std::vector<double> state(width);
      for (int start = 0; start < count; start += width) {
        for (int i = 0; i < width; ++i) state[i] *= decays[start + i];
        const double change =
            0.7 * (values.data()[start + column] - std::inner_product(state.begin(), state.end(), &keys[start], 0.0));
        for (int i = 0; i < width; ++i) state[i] += keys[start + i] * change;
        ASSERT_NEAR(result[start + column], std::inner_product(state.begin(), state.end(), &queries[start], 0.0), 1e-6);
      }
    }
  }
}

}  // namespace
}  // namespace quern::test
