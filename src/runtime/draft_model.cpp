#include "runtime/draft_model.h"

#include "base/error.h"
#include "models/families.h"

namespace quern {
namespace {

// Models of one family differ in their padding and in a few reserved tokens, which costs only the odd wrong guess.
void check_same_tokens(const gguf::Metadata& draft, const gguf::Metadata& main) {
  const auto* ours = draft.texts("tokenizer.ggml.tokens");
  const auto* theirs = main.texts("tokenizer.ggml.tokens");
  if (ours == nullptr || theirs == nullptr) fail("both models must list their tokens in tokenizer.ggml.tokens");
  const size_t common = std::min(ours->size(), theirs->size());
  const size_t allowed = common / 100;
  if (std::max(ours->size(), theirs->size()) - common > allowed) {
    fail("its vocabulary has {} tokens, but the main model's has {}; the two must share one", ours->size(),
         theirs->size());
  }
  for (size_t token = 0, differing = 0; token < common; ++token) {
    if ((*ours)[token] == (*theirs)[token] || ++differing <= allowed) continue;
    fail("its vocabulary is not the main model's: token {} is {} in one and {} in the other", token,
         gguf::describe(std::string((*ours)[token])), gguf::describe(std::string((*theirs)[token])));
  }
}

}  // namespace

DraftModel::DraftModel(const std::filesystem::path& path, const gguf::Metadata& main, const CpuOptions& cpu)
    : file(path), program(build_program(file)), backend(make_cpu_backend(cpu)) {
  check_same_tokens(file.metadata(), main);
}

}  // namespace quern
