#pragma once

#include "cli/serving/serving_flags.h"
#include "engine/cache_folder.h"
#include "runtime/runtime.h"
#include "server/models/model_pool.h"
#include "server/routes/context.h"

namespace quern::cli {

// A loaded model with its engine thread, and with its prefix cache from the last time.
class HostedModel final : public server::OpenModel {
 public:
  // `adjust` has the last word on the options of the routes.
  HostedModel(const ServingFlags& flags, const ModelOptions& options,
              const std::function<void(Model&, server::ServiceOptions&)>& adjust = nullptr);
  ~HostedModel() override { close(); }

  server::ModelService service() override { return {*context_, *runtime_}; }
  // Stops the engine and saves the cache, but frees no weights.
  void close();
  // The cache is not saved if this says no.
  std::function<bool()> wants_cache = [] { return true; };

 private:
  Model model_;
  std::optional<CacheFolder> cache_;
  std::optional<server::ServerContext> context_;
  std::optional<Runtime> runtime_;
};

}  // namespace quern::cli
