// Finds the file of a draft model or a trained drafter.
#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

#include "runtime/model_options.h"

namespace quern {

struct DraftKindNames {
  DraftKind kind;
  std::string_view spec_type;  // in --spec-type
  std::string_view mark;       // in the names of a repository's files
  std::string_view noun;
};
// In llama.cpp's order of preference.
inline constexpr DraftKindNames kDraftKinds[] = {
    {DraftKind::kModel, "draft-simple", "", "a whole model"},
    {DraftKind::kMtp, "draft-mtp", "mtp", "an MTP head"},
    {DraftKind::kDflash, "draft-dflash", "dflash", "a DFlash drafter"},
    {DraftKind::kEagle3, "draft-eagle3", "eagle3", "an EAGLE-3 drafter"},
};
const DraftKindNames& names_of(DraftKind kind);

// The file that -md or -hfd names.
std::filesystem::path resolve_named_drafter(const ModelOptions& options);
// Where to get a drafter of this kind from the repository of the model at `path`, if it may have one.
std::optional<hub::Request> find_sibling_drafter(const ModelOptions& options, const std::filesystem::path& path,
                                                 DraftKind kind);

// Fails unless the two files list the same tokens, or nearly.
void check_same_tokens(const gguf::Metadata& draft, const gguf::Metadata& main);

}  // namespace quern
