// Picks one model among a repository's GGUF files, which are told apart only by their names.
#pragma once

#include <optional>
#include <string_view>

#include "base/strings.h"

namespace quern::hub {

bool is_gguf(std::string_view path);
// Less `.gguf`, so that a file's whole name serves as a QUANT.
std::string_view without_extension(std::string_view name);

// The GGUF files that hold a language model. A split model is listed once, by its first part.
Names model_files(const Names& paths);

// The same for the trained drafters with any of these marks in their names, such as `eagle3`.
Names drafter_files(const Names& paths, const Names& marks);
// With any mark at all.
Names drafter_files(const Names& paths);

// And for the projectors, which let a model take pictures.
Names projector_files(const Names& paths);

// Those of `files` whose parts are all among `paths`.
Names whole_files(Names files, const Names& paths);
inline Names whole_models(const Names& paths) { return whole_files(model_files(paths), paths); }

// The one of `companions`, drafters or projectors, that suits a model best, as llama.cpp sees it: in its folder or the
// nearest one above, and of the nearest weight type.
std::optional<std::string> nearest_companion(const Names& companions, const std::string& model);

// The one of `models` whose name holds `quant` as a word. With no `quant`, the default.
std::optional<std::string> find_model(const Names& models, std::string_view quant);
// The same, or an error, in which `place` says where the models are.
std::string choose_model(const Names& models, std::string_view quant, std::string_view place);

// All parts, in order, of the model that `path` belongs to.
Names parts_of(const std::string& path);

}  // namespace quern::hub
