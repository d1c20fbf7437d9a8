#include "runtime/importance_run.h"

#include "base/error.h"
#include "base/os/atomic_file.h"
#include "base/os/overwrite.h"
#include "gguf/layout.h"
#include "gguf/writer.h"
#include "program/input_sums.h"
#include "runtime/model.h"

namespace quern {
namespace {

constexpr int kOutputsInStep = 128;

// Checked before the run, which may take hours. A model is a GGUF file too, and must not be taken for an old result.
void check_replaceable(const std::filesystem::path& output) {
  check_same_kind(output, gguf::kMagic, "a GGUF file");
  std::error_code absent;
  if (std::filesystem::is_regular_file(output, absent) && std::filesystem::file_size(output) > 0 &&
      gguf::File(output).metadata().text("general.type") != "imatrix")
    fail("{} is not an importance matrix, so it is not replaced; remove it first", output.string());
  const AtomicFile trial(output);
}

gguf::PlannedTensor planned(std::string name, const Shape& shape, std::vector<float> values) {
  return {std::move(name), WeightType::kF32, shape, [values = std::move(values)](const gguf::ByteSink& sink) {
            sink({reinterpret_cast<const uint8_t*>(values.data()), values.size() * sizeof(float)});
          }};
}

// A stack has an entry for each of its matrices, and zeros for an expert that no token has reached.
void add_entry(const Tensor& tensor, const InputSums& sums, std::vector<gguf::PlannedTensor>& tensors) {
  if (sums.find(tensor) == nullptr) return;
  const int64_t matrices = tensor.rows() / tensor.shape[1];
  std::vector<float> squares(tensor.columns() * matrices);
  std::vector<float> counts(matrices);
  for (int64_t index = 0; index < matrices; ++index) {
    const InputSums::Entry* entry = sums.find(tensor.slice_rows(index * tensor.shape[1], tensor.shape[1]));
    if (entry == nullptr || std::ssize(entry->squares) != tensor.columns()) continue;
    std::ranges::copy(entry->squares, squares.begin() + index * tensor.columns());
    counts[index] = static_cast<float>(entry->tokens);
  }
  if (!all_finite(squares)) fail("the inputs of {} are NaN or infinite; the model is probably damaged", tensor.name);
  tensors.push_back(planned(tensor.name + ".in_sum2", {tensor.columns(), matrices, 1, 1}, std::move(squares)));
  tensors.push_back(planned(tensor.name + ".counts", {1, matrices, 1, 1}, std::move(counts)));
}

}  // namespace

void write_importance(ModelOptions options, const ImportanceRun& run, const std::filesystem::path& output) {
  check_replaceable(output);
  InputSums sums;
  options.cpu.input_sums = &sums;
  options.device.vendor = "none";
  options.engine.step_outputs = run.with_output ? kOutputsInStep : options.engine.step_tokens;
  Model model(options);
  const Tokenizer& tokenizer = model.tokenizer();
  const std::vector<Token> tokens = tokenizer.encode(run.text, {.parse_special = run.parse_special});
  const int length = model.context();
  int chunks = static_cast<int>(std::ssize(tokens) / length);
  if (chunks == 0)
    fail("the text has {} tokens, fewer than one chunk of {}; give more text or a smaller context", tokens.size(),
         length);
  if (run.max_chunks > 0) chunks = std::min(chunks, run.max_chunks);

  for (int index = 0; index < chunks; ++index) {
    const auto first = tokens.begin() + int64_t{index} * length;
    // Every token's output is asked for, or the last layer would see only some.
    Request request{.prompt = {first, first + length}, .max_tokens = 0, .prompt_outputs = length};
    if (tokenizer.adds_bos()) request.prompt[0] = tokens[0];
    request.embeddings = !run.with_output;
    request.on_logits = [](int /*position*/, std::span<const float> /*row*/) {};
    model.engine().submit(std::move(request));
    model.engine().run();
    run.on_progress(index + 1, chunks);
  }

  gguf::Metadata keys;
  keys.set("general.type", std::string("imatrix"));
  keys.set("imatrix.datasets", std::vector{run.dataset});
  keys.set("imatrix.chunk_count", static_cast<uint32_t>(chunks));
  keys.set("imatrix.chunk_size", static_cast<uint32_t>(length));
  std::vector<gguf::PlannedTensor> tensors;
  for (const Tensor& tensor : model.file().tensors()) add_entry(tensor, sums, tensors);
  gguf::write(output, keys, tensors);
}

}  // namespace quern
