#include "cli/serving/hosted_model.h"

#include "base/error.h"
#include "cli/console.h"

namespace quern::cli {
namespace {

// Trouble with the cache's file costs only time, so it never stops the server.
void warn_on_failure(std::string_view consequence, const std::function<void()>& action) {
  try {
    action();
  } catch (const std::exception& error) {
    warn(fmt::format("{}: {}", consequence, error.what()));
  }
}

}  // namespace

HostedModel::HostedModel(const ServingFlags& flags, const ModelOptions& options,
                         const std::function<void(Model&, server::ServiceOptions&)>& adjust)
    : model_(options) {
  note(model_.description());
  const gguf::Metadata& metadata = model_.file().metadata();
  const std::string file_name = model_.path().filename().string();
  server::ServiceOptions service = flags.service;
  flags.sampling.add_model_defaults(model_, service.sampling);
  if (flags.reranks && !model_.program().pooler.reranks()) fail("--rerank was given, but this model is not a reranker");
  if (!model_.program().is_encoder() && !service.chat_template && !has_chat_template(metadata))
    service.chat_template = fallback_template(metadata);
  if (service.name.empty()) service.name = options.source.hub.repo.empty() ? file_name : options.source.hub.repo;
  if (adjust) adjust(model_, service);
  if (!flags.cache_dir.empty()) {
    cache_.emplace(model_.engine(), flags.cache_dir, file_name, flags.cache_dir_bytes);
    warn_on_failure("the saved cache is not used", [&] { cache_->load(); });
  }
  context_.emplace(server::served(model_), std::move(service));
  runtime_.emplace(model_.view());
}

void HostedModel::close() {
  runtime_.reset();
  if (cache_ && wants_cache()) warn_on_failure("the cache was not saved", [&] { cache_->save(); });
  cache_.reset();
}

}  // namespace quern::cli
