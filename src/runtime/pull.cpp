#include "runtime/pull.h"

#include "base/error.h"
#include "hub/model_name.h"
#include "runtime/draft_files.h"

namespace quern {
namespace {

void pull_drafter(const hub::Request& request, const std::filesystem::path& model) {
  for (const DraftKindNames& names : kDraftKinds) {
    if (names.kind == DraftKind::kModel) continue;
    if (const auto drafter = find_sibling_drafter({.source = {.hub = request}}, model, names.kind)) {
      hub::resolve_repo(*drafter);
      return;
    }
  }
}

}  // namespace

std::filesystem::path pull_model(const hub::Request& request, const std::function<void(std::string_view)>& warn) {
  if (!hub::parse_model_name(request.repo))
    fail("'{}' is not a model on Hugging Face; write OWNER/REPO or hf.co/OWNER/REPO:QUANT", request.repo);
  std::filesystem::path model = hub::resolve_repo(request);
  const gguf::File file(model);
  // The model runs without either.
  try {
    hub::resolve_repo_projector(request, model);
    if (!has_mtp_tensors(file)) pull_drafter(request, model);
  } catch (const Error& error) {
    warn(fmt::format("the model's projector or drafter is left out: {}", error.what()));
  }
  return model;
}

}  // namespace quern
