#pragma once

#include <future>

#include "hub/resolve.h"
#include "server/json.h"
#include "server/models/model_pool.h"

namespace quern::server {

// The routes that download, delete and watch a pool's models. Each throws an HttpError or else answers its client, now
// or later.
class PoolRoutes {
 public:
  // `hub` has the token, and whether the server is offline. `pool` must outlive it.
  PoolRoutes(ModelPool& pool, hub::Request hub);
  // Breaks off downloads, which go on later from where they were.
  ~PoolRoutes();

  // llama-server's POST /models, which answers at once.
  void start_download(const std::string& name, const Client& client);
  // Ollama's /api/pull, which answers when the model is ready.
  void pull(const std::string& name, bool streams, const std::shared_ptr<Client>& client);
  void remove(const std::string& name, const std::shared_ptr<Client>& client);
  // GET /models/sse
  void watch(std::shared_ptr<Exchange> exchange);
  void end_watches();

  std::vector<ModelStatus> downloads();

 private:
  struct Watchers;
  struct Download {
    std::string name;
    std::future<void> done;
  };

  // `work` runs on a thread of its own, since it may wait for the network or for another process.
  void in_background(const std::string& name, std::function<void()> work);
  void download(const std::string& name, const std::function<void(const Json&)>& report);

  ModelPool& pool_;
  hub::Request hub_;
  std::shared_ptr<Watchers> watchers_;
  std::atomic<bool> stopping_ = false;
  std::mutex mutex_;
  std::list<Download> downloads_;
};

}  // namespace quern::server
