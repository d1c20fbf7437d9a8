#include "server/models/models.h"

#include "server/routes/context.h"

namespace quern::server {

const char* name_of(ModelState state) {
  constexpr const char* kNames[] = {"unloaded", "loading", "loaded", "sleeping", "downloading"};
  return kNames[static_cast<int>(state)];
}

void ModelStatus::describe_loaded(const ServerContext& server) {
  state = ModelState::kLoaded;
  context = server.context;
  memory_limit = server.model.memory_limit;
  on_gpu = server.model.on_gpu;
  takes_pictures = server.model.vision != nullptr;
}

void OneModel::acquire(const ModelWish& /*wish*/, const std::shared_ptr<Client>& client,
                       std::function<void()> granted) {
  client->model = service_;
  granted();
}

ModelStatus OneModel::find(const std::string& /*name*/) {
  const ServerContext& server = service_->context;
  ModelStatus status = {{.name = server.options.name, .aliases = server.options.aliases, .path = server.model.path}};
  status.describe_loaded(server);
  return status;
}

}  // namespace quern::server
