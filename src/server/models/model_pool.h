#pragma once

#include <condition_variable>
#include <list>
#include <map>
#include <mutex>
#include <thread>

#include "server/models/models.h"

namespace quern::server {

// A model for as long as it is loaded.
class OpenModel {
 public:
  virtual ~OpenModel() = default;
  virtual ModelService service() = 0;
};

// Where a pool gets its models. Only `scan` is called from several threads.
class ModelShelf {
 public:
  struct Need {
    int64_t bytes = 0;    // of main memory, at the least
    bool on_gpu = false;  // such a model takes what the GPUs have, so only one is loaded at a time
  };

  virtual ~ModelShelf() = default;
  // Of two with one name, the first counts.
  virtual std::vector<hub::LocalModel> scan() = 0;
  virtual Need need(const hub::LocalModel& model) = 0;
  virtual std::unique_ptr<OpenModel> open(const hub::LocalModel& model, int64_t allowance) = 0;
};

struct PoolOptions {
  int64_t memory = 0;  // that the loaded models share
  int max_loaded = 4;  // 0 for no limit
  bool autoload = true;
  std::optional<Seconds> idle_time;  // after which a model is unloaded, unless a request says
  std::function<void(std::string_view)> log = [](std::string_view) {};
};

// Loads models on demand, on a thread of its own and in the order in which they were asked for. To make room it unloads
// idle ones, least recently used first. If that is not enough, a busy one takes no more requests until it has ended its
// present ones, so that no model waits for ever.
class ModelPool final : public Models {
 public:
  // `shelf` must outlive it.
  ModelPool(ModelShelf& shelf, PoolOptions options);
  // No client may still hold a model.
  ~ModelPool() override;

  void acquire(const ModelWish& wish, const std::shared_ptr<Client>& client, std::function<void()> granted) override;
  void unload(const std::string& name, std::function<void()> done) override;
  ModelStatus find(const std::string& name) override;
  std::vector<ModelStatus> list() override;

  // Starts to load a model for which nobody waits.
  void load(const std::string& name);
  // `listener` hears of each change of state, on the pool's thread.
  void listen(std::function<void(const ModelStatus&)> listener);
  const PoolOptions& options() const { return options_; }

 private:
  using Clock = std::chrono::steady_clock;
  using Lock = std::unique_lock<std::mutex>;
  struct Entry;
  using EntryPtr = std::shared_ptr<Entry>;
  struct Waiter {
    EntryPtr entry;
    std::optional<Seconds> keep_alive;
    std::shared_ptr<Client> client;  // may be null
    std::function<void()> granted;
  };

  void scan();
  EntryPtr entry_named(const std::string& name, Lock& lock);
  ModelStatus status_of(const Entry& entry) const;
  void lend(const Waiter& waiter);
  void set_state(Entry& entry, ModelState state, Lock& lock);

  void run();
  bool unload_one(Lock& lock);
  bool answer_waiters(Lock& lock);
  bool serve_first(Lock& lock);
  std::optional<int64_t> make_room(const ModelShelf::Need& need);
  void refuse(const EntryPtr& entry, const HttpError& error, Lock& lock);

  ModelShelf& shelf_;
  PoolOptions options_;
  std::mutex scan_mutex_;  // keeps an older scan from overwriting a newer one

  std::mutex mutex_;  // guards the rest, and the entries. It is never held across a load, or a call to a client
  std::condition_variable changed_;
  std::vector<EntryPtr> offered_;
  std::map<std::string, EntryPtr> by_key_;
  std::vector<EntryPtr> loaded_;
  std::list<Waiter> waiters_;
  std::function<void(const ModelStatus&)> listener_;
  bool stopping_ = false;

  std::thread thread_;
};

}  // namespace quern::server
