#include "runtime/draft_files.h"

#include <algorithm>

#include "base/error.h"

namespace quern {

const DraftKindNames& names_of(DraftKind kind) { return *std::ranges::find(kDraftKinds, kind, &DraftKindNames::kind); }

// A small model's repository may hold that model's own drafter too. So a drafter is taken before a model only if its
// kind was asked for, or the repository is the main model's.
std::filesystem::path resolve_named_drafter(const ModelOptions& options) {
  ModelSource source = options.draft.source;
  source.hub.token = options.source.hub.token;
  source.hub.offline = options.source.hub.offline;
  const std::string repo = hub::repo_of(source.path, source.hub);
  const bool is_sibling = !repo.empty() && repo == hub::repo_of(options.source.path, options.source.hub);
  const std::set<DraftKind>& kinds = options.draft.kinds;
  for (const DraftKindNames& names : kDraftKinds) {
    if (names.kind != DraftKind::kModel && (kinds.empty() || kinds.contains(names.kind)))
      source.hub.drafters.emplace_back(names.mark);
  }
  source.hub.prefers_drafter = kinds.empty() ? is_sibling : !kinds.contains(DraftKind::kModel);
  return source.resolve();
}

std::optional<hub::Request> find_sibling_drafter(const ModelOptions& options, const std::filesystem::path& path,
                                                 DraftKind kind) {
  hub::Request request = options.source.hub;
  request.repo = hub::repo_of(options.source.path, options.source.hub);
  if (request.repo.empty()) return std::nullopt;
  request.file = hub::find_drafter(request, path, names_of(kind).mark, options.draft.kinds.contains(kind));
  return request.file.empty() ? std::nullopt : std::optional(request);
}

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

}  // namespace quern
