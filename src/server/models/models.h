// The models that a server answers for: one that is always loaded, or a pool of them.
#pragma once

#include <chrono>
#include <functional>

#include "hub/local_models.h"
#include "server/client.h"

namespace quern::server {

using Seconds = std::chrono::duration<double>;

// What a request asks of its model.
struct ModelWish {
  std::string name;
  std::optional<bool> autoload;       // if unset, the server's flag decides
  std::optional<Seconds> keep_alive;  // how long it stays loaded once it is idle; negative for ever
};

enum class ModelState { kUnloaded, kLoading, kLoaded, kSleeping, kDownloading };
const char* name_of(ModelState state);

struct ModelStatus {
  hub::LocalModel model;
  ModelState state = ModelState::kUnloaded;
  std::string failure;  // of the last try to load it
  // While it is loaded.
  int context = 0;
  int64_t memory_limit = 0;
  bool on_gpu = false;
  bool takes_pictures = false;
  std::optional<Seconds> time_left;

  void describe_loaded(const ServerContext& server);
};

// For any thread. A name that is not known is an HttpError. Callbacks come at once or from another thread, and must not
// throw.
class Models {
 public:
  virtual ~Models() = default;

  // Calls `granted` once the model is in `client->model`, or else refuses the client.
  virtual void acquire(const ModelWish& wish, const std::shared_ptr<Client>& client, std::function<void()> granted) = 0;
  // Lets the requests that are running end first.
  virtual void unload(const std::string& name, std::function<void()> done) = 0;
  virtual ModelStatus find(const std::string& name) = 0;
  virtual std::vector<ModelStatus> list() = 0;
};

// It answers to any name, and is never unloaded.
class OneModel final : public Models {
 public:
  explicit OneModel(ModelService service) : service_(std::make_shared<ModelService>(service)) {}

  void acquire(const ModelWish& wish, const std::shared_ptr<Client>& client, std::function<void()> granted) override;
  void unload(const std::string& /*name*/, std::function<void()> done) override { done(); }
  ModelStatus find(const std::string& name) override;
  std::vector<ModelStatus> list() override { return {find("")}; }

 private:
  std::shared_ptr<const ModelService> service_;
};

}  // namespace quern::server
