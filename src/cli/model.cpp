#include "cli/model.h"

#include "base/error.h"

namespace quern::cli {
namespace {

std::shared_future<Tokenizer> start_tokenizer(const gguf::Metadata& metadata) {
  // With both policies named, it is built on first use if no thread can be started.
  return std::async(std::launch::async | std::launch::deferred, [&metadata] { return Tokenizer(metadata); });
}

}  // namespace

std::filesystem::path ModelSource::resolve() const {
  if (path.empty() && hub.repo.empty()) fail("no model was named; give -m FILE or -hf OWNER/REPO");
  if (!path.empty() && !hub.repo.empty()) fail("-m and -hf both name a model; give only one");
  return path.empty() ? hub::resolve_repo(hub) : hub::resolve_path(path);
}

Model::Model(const ModelOptions& options)
    : path_(options.source.resolve()),
      file_(path_),
      program_(build_program(file_, options.overrides)),
      tokenizer_(options.with_tokenizer ? start_tokenizer(file_.metadata()) : std::shared_future<Tokenizer>()),
      backend_(make_cpu_backend(options.cpu)),
      engine_(program_, *backend_, options.engine) {}

void Model::check_fits(std::span<const Token> prompt) const {
  if (std::ssize(prompt) > context())
    fail("the prompt has {} tokens, but the context holds {}", prompt.size(), context());
}

std::string Model::description() const {
  const bool mapped = engine_.capacity().copied_weight_bytes != Capacity().copied_weight_bytes;
  return fmt::format("{}: {}, context {}, {}{}", path_.string(), program_.family, context(), backend_->description(),
                     mapped ? ", weights read from the file" : "");
}

}  // namespace quern::cli
