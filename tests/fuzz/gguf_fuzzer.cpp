// The input is the start of a model file, whose weights are zeros. It is opened, and then used as far as it allows.
#include "backends/cpu/cpu_backend.h"
#include "engine/engine.h"
#include "fuzz/driver.h"
#include "models/families.h"
#include "support/testing.h"
#include "support/tiny_models.h"
#include "tokenizer/vocabularies.h"

namespace quern::fuzz {
namespace {

// Enough for the weights of any seed.
constexpr size_t kZeros = 4 << 20;

std::string header_of(const test::TinyModel& model) {
  const test::TempFolder folder;
  model.write(folder / "model");
  std::string bytes = test::read_file(folder / "model");
  const gguf::File file(folder / "model");
  for (const Tensor& tensor : file.tensors()) bytes.resize(bytes.size() - tensor.bytes());
  return bytes;
}

void use_tokenizer(const gguf::Metadata& metadata) {
  const Tokenizer tokenizer(metadata);
  tokenizer.decode(tokenizer.encode("abc <|im_end|>é 12\n\xff"), true);
}

}  // namespace

std::vector<std::string> seeds() {
  std::vector<std::string> all;
  for (const std::string& name : test::tiny_model_names())
    all.push_back(header_of(test::make_tiny_model(name, WeightType::kQ8_0)));
  for (const char* kind : {"gpt2", "llama"}) {
    test::VocabularyBuilder vocabulary(kind);
    vocabulary.set("pre", std::string("gpt-2")).merge({"a b", "ab c"}).add({"<|im_end|>"}, test::kControl);
    all.push_back(header_of({.metadata = vocabulary.metadata()}));
  }
  return all;
}

void feed(std::string_view input) {
  test::error_of([&] { gguf::File(as_file(input)).tensors(); });
  const gguf::File file(as_file(input, kZeros));
  test::error_of([&] { use_tokenizer(file.metadata()); });
  const Program program = build_program(file, {}, true);
  const std::unique_ptr<Backend> backend = make_cpu_backend({.thread_config = {1}});
  Engine engine(program, *backend, {.context = 4, .snapshots = 0});
  engine.submit({.prompt = {0}, .max_tokens = 1});
  engine.run();
}

}  // namespace quern::fuzz
