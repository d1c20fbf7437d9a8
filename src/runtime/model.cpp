#include "runtime/model.h"

#include "base/error.h"

namespace quern {
namespace {

std::shared_future<Tokenizer> start_tokenizer(const gguf::Metadata& metadata) {
  // With both policies named, it is built on first use if no thread can be started.
  return std::async(std::launch::async | std::launch::deferred, [&metadata] { return Tokenizer(metadata); });
}

}  // namespace

std::filesystem::path ModelSource::resolve() const {
  if (!is_given()) fail("no model was named; give -m FILE or -hf OWNER/REPO");
  if (!path.empty() && !hub.repo.empty()) fail("-m and -hf both name a model; give only one");
  return path.empty() ? hub::resolve_repo(hub) : hub::resolve_path(path, hub);
}

Model::Model(const ModelOptions& options)
    : path_(options.source.resolve()),
      file_(path_, options.source.keys),
      tokenizer_(options.with_tokenizer ? start_tokenizer(file_.metadata()) : std::shared_future<Tokenizer>()),
      loaded_(load_model(options, path_, file_)) {
  // Whoever changes the RoPE settings means to go further.
  if (context() > program().trained_context && options.overrides.entries().empty())
    options.warn(fmt::format("the model was trained on only {} tokens of context", program().trained_context));
}

void Model::check_fits(std::span<const Token> prompt) const {
  if (std::ssize(prompt) > context())
    fail("the prompt has {} tokens, but the context holds {}", prompt.size(), context());
}

int64_t Model::memory_limit() const {
  const Vision* vision = loaded_->vision.get();
  return loaded_->engine->memory_limit() +
         (vision != nullptr ? vision->weight_bytes() + vision->working_bytes() + TileCache::kMaxBytes : 0);
}

std::string Model::description() const {
  const bool mapped = loaded_->engine->capacity().copied_weight_bytes != Capacity().copied_weight_bytes;
  const std::string drafter = loaded_->draft_path.filename().string();
  return fmt::format("{}: {}, context {}, {}{}{}{}", path_.string(), program().family, context(),
                     backend().description(), mapped ? ", weights read from the file" : "",
                     drafter.empty() ? "" : ", drafts by " + drafter,
                     loaded_->vision ? ", pictures by " + loaded_->vision->path().filename().string() : "");
}

}  // namespace quern
