#include "backends/cpu/check.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <memory>

#include "backends/cpu/matmul.h"
#include "backends/cpu/peak_rates.h"

namespace quern {
namespace cpu {
namespace {

// A kernel with its data. Running it writes `out`, and returns how much work that was.
struct Trial {
  std::function<int64_t()> run;
  std::shared_ptr<std::vector<float>> out;
};

struct Case {
  std::string name;
  std::vector<int> sizes;  // to compare at
  std::function<Trial(const Kernels&, int size)> prepare;
  std::vector<std::pair<std::string, std::function<Trial(const Kernels&)>>> timed;
};

std::vector<float> random_floats(size_t count, int seed) {
  std::mt19937 random(seed);
  std::uniform_real_distribution<float> uniform(-1, 1);
  std::vector<float> floats(count);
  for (float& value : floats) value = uniform(random);
  return floats;
}

// One matrix times some tokens, through the same loops as in a model.
struct Product {
  Product(const Kernels& kernels, const Tensor& tensor, int tokens)
      : matrix(tensor, kernels.band_rows),
        input(kernels.of(tensor.type), matrix),
        matmul(kernels, pool, scratch),
        memory(round_up(matrix.bytes(), 64) + input.bytes(tokens), "a check") {
    scratch.allocate();
    matrix.shards = {memory.data()};
    for (int band = 0; band < matrix.bands(); ++band) pack_band(matrix, band, matrix.band(band));
    input.data = memory.data() + round_up(matrix.bytes(), 64);
    input.tokens = tokens;
    const std::vector<float> floats = random_floats(tokens * matrix.columns, 1);
    for (int token = 0; token < tokens; ++token) input.set(token, &floats[token * matrix.columns]);
  }

  ThreadPool pool{1};
  Scratch scratch{1};
  PackedMatrix matrix;
  Input input;
  Matmul matmul;
  Region memory;
};

Case matrix_case(const TypeInfo& type) {
  constexpr int kWeights = 1 << 18;  // few enough for the L2 cache
  std::mt19937 random(1);
  const auto prepare = [&type,
                        bytes = std::make_shared<std::vector<uint8_t>>(random_weights(type.type, kWeights, random))](
                           const Kernels& kernels, int rows, int columns, int tokens) {
    const Tensor tensor = {"", type.type, {columns, rows, 1, 1}, bytes->data()};
    const auto product = std::make_shared<Product>(kernels, tensor, tokens);
    const auto out = std::make_shared<std::vector<float>>(tokens * tensor.rows());
    const Job job = {.first = {&product->matrix, &product->input},
                     .tokens = tokens,
                     .out = out->data(),
                     .out_stride = tensor.rows()};
    return Trial{[product, job] {
                   const WorkDone done = product->matmul.run({&job, 1});
                   // The matmul has mended its result, but the fault is to be shown.
                   if (product->matmul.unit_has_failed()) *job.out = NAN;
                   return done.multiply_adds;
                 },
                 out};
  };
  const auto timed = [&](int columns, int tokens) {
    return [=](const Kernels& kernels) { return prepare(kernels, kWeights / columns, columns, tokens); };
  };
  return {std::string(type.name),
          {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 17, 49, 61},
          // A part of a band, and a part of a slice.
          [=](const Kernels& kernels, int tokens) { return prepare(kernels, 37, 768, tokens); },
          {{"1 token", timed(2048, 1)},
           {"4", timed(2048, 4)},
           {"16", timed(2048, 16)},
           {"192", timed(2048, 192)},
           {"narrow 1", timed(256, 1)},
           {"16", timed(256, 16)}}};
}

// `kernel` gets three rows of `size` floats, and `out` holds a fourth.
using RowKernel =
    std::function<int64_t(const Kernels&, const float* a, const float* b, const float* c, int size, float* out)>;

Case row_case(std::string name, const RowKernel& kernel, std::vector<int> sizes = {2, 14, 16, 18, 100, 4096}) {
  const auto prepare = [kernel](const Kernels& kernels, int size) {
    const auto out = std::make_shared<std::vector<float>>(random_floats(size, 2));
    return Trial{[&kernels, kernel, size, out, in = random_floats(3 * size, 3)] {
                   return kernel(kernels, in.data(), &in[size], &in[2 * size], size, out->data());
                 },
                 out};
  };
  const auto timed = [prepare, size = sizes.back()](const Kernels& kernels) { return prepare(kernels, size); };
  return {std::move(name), std::move(sizes), prepare, {{"", timed}}};
}

template <class Call>
Case element_case(std::string name, Call call) {
  return row_case(std::move(name), [call](const Kernels& kernels, auto a, auto b, auto c, int size, float* out) {
    call(kernels, a, b, c, size, out);
    return size;
  });
}

void add_row_cases(std::vector<Case>& cases) {
  using K = const Kernels&;
  using In = const float*;
  for (const auto& [name, kind] : {std::pair{"silu", Activation::kSilu},
                                   {"gelu", Activation::kGelu},
                                   {"sigmoid", Activation::kSigmoid},
                                   {"soft cap", Activation::kSoftCap},
                                   {"situ", Activation::kSitu},
                                   {"exact gelu", Activation::kGeluErf},
                                   {"relu squared", Activation::kReluSquared},
                                   {"softplus", Activation::kSoftplus},
                                   {"clamp", Activation::kClamp},
                                   {"clamped silu", Activation::kClampedSilu},
                                   {"gpt-oss gate", Activation::kOaiGate},
                                   {"gpt-oss up", Activation::kOaiUp}}) {
    cases.push_back(element_case(name, [activation = Activation{kind, 0.5F}](K k, In a, In, In, int n, float* out) {
      k.activate(a, n, activation, out);
    }));
  }
  cases.insert(
      cases.end(),
      {
          element_case("normalize",
                       [](K k, In a, In b, In c, int n, float* out) { k.normalize(a, n, {b, c, 1e-5F, true}, out); }),
          element_case("exp", [](K k, In a, In, In, int n, float* out) { k.exp(a, n, out); }),
          element_case("softmax", [](K k, In a, In, In, int n, float* out) { k.softmax(a, n, out); }),
          element_case("add", [](K k, In a, In b, In, int n, float* out) { k.add(a, b, n, out); }),
          element_case("multiply", [](K k, In a, In b, In, int n, float* out) { k.multiply(a, b, n, out); }),
          element_case("multiply add",
                       [](K k, In a, In b, In c, int n, float* out) { k.multiply_add(a, b, c, n, out); }),
          element_case("scale", [](K k, In a, In b, In, int n, float* out) { k.scale(a, *b, n, out); }),
          element_case("scale add", [](K k, In a, In b, In c, int n, float* out) { k.scale_add(a, *b, c, n, out); }),
          element_case("dot", [](K k, In a, In b, In, int n, float* out) { *out = k.dot(a, b, n); }),
          element_case("hadamard",
                       [](K k, In a, In, In, int n, float* out) { k.hadamard(std::copy_n(a, n, out) - n, n, n & -n); }),
          element_case("to halves",
                       [](K k, In a, In, In, int n, float* out) { k.to_f16(a, n, reinterpret_cast<uint16_t*>(out)); }),
          element_case("rotate adjacent", [](K k, In a, In b, In c, int n,
                                             float* out) { k.rope_adjacent(std::copy_n(a, n, out) - n, b, c, n); }),
          element_case("rotate halves", [](K k, In a, In b, In c, int n,
                                           float* out) { k.rope_neox(std::copy_n(a, n, out) - n, b, c, n); }),
      });
}

// Heads are 64 wide here, so a page of keys is 64 x 64, and so is a head's state in the delta rule.
void add_state_cases(std::vector<Case>& cases) {
  using K = const Kernels&;
  using In = const float*;
  constexpr int kPage = 64 * 64;
  const auto products = [](bool halves) {
    return [halves](K k, In a, In b, In, int, float* out) {
      auto* narrowed = reinterpret_cast<uint16_t*>(out + kPage / 2);
      if (halves) k.to_f16(b, kPage, narrowed);
      const void* right = halves ? static_cast<const void*>(narrowed) : b;
      int rows = 0;
      for (int i = 0; i < kAttentionRows; rows += ++i)
        (halves ? k.gemm_f16 : k.gemm_f32)[i]({a, 64, right, 64, 64, out + 64 * rows, 64, false});
      return rows * kPage;
    };
  };
  cases.push_back(row_case("attention, halves", products(true), {kPage}));
  cases.push_back(row_case("attention, floats", products(false), {kPage}));
  cases.push_back(row_case("attention, softmax",
                           [](K k, In a, In b, In, int size, float* out) {
                             SoftmaxSums sums = {0, 1};
                             k.merge(sums, out + kKvSplitTokens,
                                     k.exponentiate(std::copy_n(a, kKvSplitTokens, out) - kKvSplitTokens, 3, 100), b,
                                     size / 2);
                             out[0] = sums.total;
                             return kKvSplitTokens;
                           },
                           {2 * kKvSplitTokens}));
  cases.push_back(row_case("attention, bytes",
                           [](K k, In a, In b, In, int, float* out) {
                             uint16_t scales[2 * kPageTokens];
                             k.to_f16(b, std::size(scales), scales);
                             k.expand_keys(reinterpret_cast<const int8_t*>(a), scales, 64, out);
                             k.expand_values(reinterpret_cast<const int8_t*>(a), scales, 64, kPageTokens, out + kPage);
                             return 2 * kPage;
                           },
                           {2 * kPage}));
  cases.push_back(row_case("attention, 4 bits",
                           [](K k, In a, In, In, int, float* out) {
                             int8_t codes[kPage / 2];
                             uint16_t scales[kPage / kKvBlock];
                             k.to_q4(a, kPage, codes, scales);
                             k.expand_q4_keys(codes, scales, 64, out);
                             k.expand_q4_values(codes, scales, 64, kPageTokens, out + kPage);
                             return 2 * kPage;
                           },
                           {2 * kPage}));
  cases.push_back(row_case("attention, latent",
                           [](K k, In a, In b, In, int, float* out) {
                             k.transpose_f16(a, 64, out);
                             k.transpose_f32(b, 64, out + kPage);
                             return 2 * kPage;
                           },
                           {2 * kPage}));
  cases.push_back(row_case("indexer",
                           [](K k, In a, In b, In c, int size, float* out) {
                             k.add_rectified(a, b, size / kPageTokens, std::copy_n(c, kPageTokens, out) - kPageTokens);
                             return size;
                           },
                           {kAttentionRows * kPageTokens}));
  cases.push_back(row_case("pool blocks",
                           [](K k, In a, In b, In c, int size, float* out) {
                             const int count = size / 4;
                             std::fill_n(out, size, 0.5F);
                             for (In gates : {b, c})
                               k.pool(a, gates, count, {out, out + count, out + 2 * count}, out + 3 * count);
                             return 2 * count;
                           },
                           {4, 72, kPage}));
  cases.push_back(row_case("selective scan",
                           [](K k, In a, In b, In c, int size, float* out) {
                             constexpr int kTokens = 16;
                             ScanRun::Token tokens[kTokens];
                             for (int t = 0; t < kTokens; ++t)
                               tokens[t] = {a + 64 * t, b + 64 * t, c + 64 * t, a + kPage, out + size - 64 * (t + 1),
                                            0.1F,       0.9F};
                             k.selective_scan({std::copy_n(a, size, out) - size, 64, 64, 0.5F, tokens, kTokens});
                             return 3 * kPage * kTokens;
                           },
                           {2 * kPage}));
  cases.push_back(row_case("delta rule",
                           [](K k, In a, In b, In c, int size, float* out) {
                             constexpr int kTokens = 16;
                             DeltaRun::Token tokens[kTokens];
                             for (int t = 0; t < kTokens; ++t)
                               tokens[t] = {a + 64 * t, b + 64 * t, c + 64 * t, a + kPage,
                                            0.1F,       0.5F,       b + kPage,  out + size - 64 * (t + 1)};
                             k.delta_rule({std::copy_n(a, size, out) - size, 64, tokens, kTokens, 0, strips_of(64)});
                             return 4 * kPage * kTokens;
                           },
                           {2 * kPage}));
}

std::vector<float> result_of(const Case& one, const Kernels& kernels) {
  std::vector<float> all;
  for (const int size : one.sizes) {
    const Trial trial = one.prepare(kernels, size);
    trial.run();
    all.insert(all.end(), trial.out->begin(), trial.out->end());
  }
  return all;
}

}  // namespace
}  // namespace cpu

std::vector<uint8_t> random_weights(WeightType type, int64_t count, std::mt19937& random, std::optional<uint8_t> fill) {
  const TypeInfo& info = type_info(type);
  std::vector<uint8_t> bytes(info.bytes(count));
  std::vector<float> decoded(info.block_weights);
  const auto sane = [](float weight) { return weight == 0 || (std::abs(weight) > 1e-12F && std::abs(weight) < 1e4F); };
  for (uint8_t* block = bytes.data(); block < bytes.data() + bytes.size(); block += info.block_bytes) {
    do {
      for (int i = 0; i < info.block_bytes; ++i) {
        const bool may_be_scale = i < 4 || i >= info.block_bytes - 8;
        block[i] = fill && (!may_be_scale || random() % 2 != 0) ? *fill : random();
      }
      info.decode(block, decoded.data());
    } while (!std::ranges::all_of(decoded, sane));
  }
  return bytes;
}

void check_kernels(const std::string& cap, bool timed, const std::function<void(const KernelReport&)>& report) {
  using namespace cpu;
  std::vector<Case> cases;
  for (const TypeInfo& type : all_types()) {
    if (type.decode != nullptr) cases.push_back(matrix_case(type));
  }
  add_row_cases(cases);
  add_state_cases(cases);
  std::vector<std::vector<float>> portable;
  for (const Isa& isa : isas().first(&best_isa(cap) - isas().data() + 1)) {
    for (size_t i = 0; i < cases.size() && isa.supported; ++i) {
      const std::vector<float> result = result_of(cases[i], isa.kernels());
      if (portable.size() == i) portable.push_back(result);
      KernelReport line = {std::string(isa.name), cases[i].name,
                           std::memcmp(result.data(), portable[i].data(), result.size() * sizeof(float)) == 0};
      for (const auto& [label, prepare] : std::span(cases[i].timed).first(timed ? cases[i].timed.size() : 0)) {
        line.speeds.emplace_back(label, best_rate(prepare(isa.kernels()).run, 0.02) / 1e9);
      }
      report(line);
    }
  }
}

}  // namespace quern
