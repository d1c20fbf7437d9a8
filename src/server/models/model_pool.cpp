#include "server/models/model_pool.h"

#include <algorithm>

#include "base/bits.h"
#include "server/routes/context.h"

namespace quern::server {
namespace {

namespace fs = std::filesystem;

// How often the pool looks whether a waiting client has left.
constexpr std::chrono::milliseconds kPollTime{100};
constexpr size_t kMaxNameInError = 200;

// Changes when the file is replaced or written to.
using FileStamp = std::pair<fs::file_time_type, uintmax_t>;
FileStamp stamp_of(const fs::path& path) {
  std::error_code absent;
  return {fs::last_write_time(path, absent), fs::file_size(path, absent)};
}

}  // namespace

struct ModelPool::Entry {
  const hub::LocalModel model;
  ModelState state = ModelState::kUnloaded;
  std::string failure;
  std::optional<ModelShelf::Need> need;  // from when it is next to be loaded until it is unloaded

  std::unique_ptr<OpenModel> open;
  FileStamp stamp;
  int64_t charge = 0;  // against the pool's memory
  int users = 0;
  Clock::time_point last_used;
  std::optional<Seconds> keep_alive;
  bool retiring = false;  // it goes as soon as it is idle
  bool draining = false;  // the same, but only while another model waits for its room
  std::vector<std::function<void()>> on_unloaded;

  bool takes_requests() const { return open && !retiring && !draining; }
  std::optional<Seconds> time_left() const {
    if (!keep_alive || *keep_alive < Seconds(0)) return std::nullopt;
    return users > 0 ? *keep_alive : *keep_alive - Seconds(Clock::now() - last_used);
  }
  bool has_expired() const { return users == 0 && time_left().value_or(Seconds(1)) <= Seconds(0); }
};

ModelPool::ModelPool(ModelShelf& shelf, PoolOptions options) : shelf_(shelf), options_(std::move(options)) {
  scan();
  for (const EntryPtr& entry : offered_) {
    if (entry->model.load_at_start) waiters_.push_back({entry});
  }
  thread_ = std::thread([this] { run(); });
}

ModelPool::~ModelPool() {
  {
    const Lock lock(mutex_);
    stopping_ = true;
    changed_.notify_one();
  }
  thread_.join();
}

void ModelPool::scan() {
  const std::lock_guard scanning(scan_mutex_);
  const std::vector<hub::LocalModel> found = shelf_.scan();
  const Lock lock(mutex_);
  const std::map<std::string, EntryPtr> before = std::exchange(by_key_, {});
  offered_.clear();
  for (const hub::LocalModel& model : found) {
    const std::string key = hub::name_key(model.name);
    if (by_key_.contains(key)) continue;
    const auto known = before.find(key);
    const bool is_same = known != before.end() && known->second->model == model;
    offered_.push_back(by_key_[key] = is_same ? known->second : std::make_shared<Entry>(Entry{model}));
  }
  for (const EntryPtr& entry : offered_) {
    for (const std::string& alias : entry->model.aliases) by_key_.try_emplace(hub::name_key(alias), entry);
  }
  for (const EntryPtr& entry : loaded_) entry->retiring |= std::ranges::count(offered_, entry) == 0;
  changed_.notify_one();
}

// A name is only ever looked up, so none can lead to another file.
ModelPool::EntryPtr ModelPool::entry_named(const std::string& name, Lock& lock) {
  const std::string key = hub::name_key(name);
  if (!by_key_.contains(key) || !by_key_[key]->open) {
    lock.unlock();
    scan();
    lock.lock();
  }
  if (const auto found = by_key_.find(key); found != by_key_.end()) return found->second;
  Names names;
  for (const EntryPtr& entry : offered_) names.push_back(entry->model.name);
  const std::string known = names.empty() ? "this server has none; 'quern pull OWNER/REPO' downloads one"
                                          : "the models are: " + joined(names);
  if (name.empty()) throw HttpError(400, "the request names no model; " + known, "model");
  throw HttpError(404, fmt::format("model '{}' not found; {}", name.substr(0, kMaxNameInError), known), "model");
}

ModelStatus ModelPool::status_of(const Entry& entry) const {
  ModelStatus status = {.model = entry.model, .state = entry.state, .failure = entry.failure};
  if (!entry.open) return status;
  status.describe_loaded(entry.open->service().context);
  status.time_left = entry.time_left();
  return status;
}

ModelStatus ModelPool::find(const std::string& name) {
  Lock lock(mutex_);
  return status_of(*entry_named(name, lock));
}

std::vector<ModelStatus> ModelPool::list() {
  scan();
  const Lock lock(mutex_);
  std::vector<ModelStatus> all;
  all.reserve(offered_.size());
  for (const EntryPtr& entry : offered_) all.push_back(status_of(*entry));
  return all;
}

void ModelPool::acquire(const ModelWish& wish, const std::shared_ptr<Client>& client, std::function<void()> granted) {
  Lock lock(mutex_);
  Waiter waiter = {entry_named(wish.name, lock), wish.keep_alive, client, std::move(granted)};
  Entry& entry = *waiter.entry;
  const bool is_wanted = std::ranges::count(waiters_, waiter.entry, &Waiter::entry) > 0;
  if (entry.state == ModelState::kUnloaded && !is_wanted && !wish.autoload.value_or(options_.autoload))
    throw HttpError(400, fmt::format("model '{}' is not loaded; POST /models/load loads it", entry.model.name),
                    "model");
  if (entry.open && stamp_of(entry.open->service().context.model.path) != entry.stamp) entry.retiring = true;
  if (entry.takes_requests()) {
    lend(waiter);
    lock.unlock();
    return waiter.granted();
  }
  waiters_.push_back(std::move(waiter));
  changed_.notify_one();
}

void ModelPool::load(const std::string& name) {
  Lock lock(mutex_);
  const EntryPtr entry = entry_named(name, lock);
  if (std::ranges::count(waiters_, entry, &Waiter::entry) == 0) waiters_.push_back({entry});
  changed_.notify_one();
}

void ModelPool::unload(const std::string& name, std::function<void()> done) {
  Lock lock(mutex_);
  const EntryPtr entry = entry_named(name, lock);
  if (!entry->open && entry->state != ModelState::kLoading) {
    entry->state = ModelState::kUnloaded;
    lock.unlock();
    return done();
  }
  entry->retiring = true;
  entry->on_unloaded.push_back(std::move(done));
  changed_.notify_one();
}

void ModelPool::listen(std::function<void(const ModelStatus&)> listener) {
  const Lock lock(mutex_);
  listener_ = std::move(listener);
}

void ModelPool::lend(const Waiter& waiter) {
  Entry& entry = *waiter.entry;
  entry.last_used = Clock::now();
  if (waiter.keep_alive) entry.keep_alive = waiter.keep_alive;
  if (!waiter.client) return;
  ++entry.users;
  const auto give_back = [this, &entry](const ModelService* service) {
    delete service;
    const Lock lock(mutex_);
    --entry.users;
    entry.last_used = Clock::now();
    changed_.notify_one();
  };
  waiter.client->model = {new ModelService(entry.open->service()), give_back};
}

void ModelPool::set_state(Entry& entry, ModelState state, Lock& lock) {
  entry.state = state;
  const ModelStatus status = status_of(entry);
  const auto listener = listener_;
  auto callbacks = entry.open || state == ModelState::kLoading ? decltype(entry.on_unloaded)()
                                                               : std::exchange(entry.on_unloaded, {});
  lock.unlock();
  if (listener) listener(status);
  for (const std::function<void()>& done : callbacks) done();
  callbacks.clear();
  lock.lock();
}

// Each helper that returns true has released the lock for a while, so everything is looked at afresh.
void ModelPool::run() {
  Lock lock(mutex_);
  while (!stopping_ || !loaded_.empty()) {
    if (stopping_) waiters_.clear();
    if (answer_waiters(lock) || unload_one(lock) || serve_first(lock)) continue;
    Seconds pause = waiters_.empty() ? Seconds(std::chrono::hours(1)) : kPollTime;
    for (const EntryPtr& entry : loaded_) {
      if (entry->users == 0) pause = std::min(pause, entry->time_left().value_or(pause));
    }
    changed_.wait_for(lock, pause);
  }
}

bool ModelPool::answer_waiters(Lock& lock) {
  std::list<Waiter> answered;
  for (auto next = waiters_.begin(); next != waiters_.end();) {
    const auto waiter = next++;
    if (waiter->client && waiter->client->exchange->gone()) {
      waiter->granted = nullptr;
    } else if (waiter->entry->takes_requests()) {
      lend(*waiter);
    } else {
      continue;
    }
    answered.splice(answered.end(), waiters_, waiter);
  }
  if (answered.empty()) return false;
  // Whatever was drained, the first waiter may have been the reason. It is chosen again if it is still needed.
  for (const EntryPtr& entry : loaded_)
    entry->draining = entry->draining && !waiters_.empty() && !waiters_.front().entry->open;
  lock.unlock();
  for (const Waiter& waiter : answered) {
    if (waiter.granted) waiter.granted();
  }
  answered.clear();
  lock.lock();
  return true;
}

bool ModelPool::unload_one(Lock& lock) {
  const auto found = std::ranges::find_if(loaded_, [&](const EntryPtr& entry) {
    return entry->users == 0 && (stopping_ || !entry->takes_requests() || entry->has_expired());
  });
  if (found == loaded_.end()) return false;
  const EntryPtr entry = std::move(*found);
  loaded_.erase(found);
  // Unless it was asked to go, it comes back on demand even without autoloading.
  const ModelState state = entry->takes_requests() && entry->keep_alive == options_.idle_time && options_.idle_time
                               ? ModelState::kSleeping
                               : ModelState::kUnloaded;
  entry->state = state;
  entry->retiring = entry->draining = false;
  entry->need.reset();
  std::unique_ptr<OpenModel> open = std::move(entry->open);
  lock.unlock();
  open.reset();
  options_.log("unloaded " + entry->model.name);
  lock.lock();
  set_state(*entry, entry->state, lock);
  return true;
}

// Chooses the models that must go. Gives the memory that is free, or nothing until they have gone.
std::optional<int64_t> ModelPool::make_room(const ModelShelf::Need& need) {
  std::vector<EntryPtr> dearest_first = loaded_;
  // One that is already draining stays the choice, or two busy models could take turns at it for ever.
  std::ranges::sort(dearest_first, std::greater(), [](const EntryPtr& entry) {
    return std::tuple(!entry->retiring, entry->users > 0, !entry->draining, entry->last_used);
  });
  int64_t free = options_.memory;
  int count = 1;
  for (const EntryPtr& entry : dearest_first) {
    entry->draining =
        free - entry->charge < need.bytes || count == options_.max_loaded || (need.on_gpu && entry->need->on_gpu);
    if (entry->draining) continue;
    free -= entry->charge;
    ++count;
  }
  return std::ranges::any_of(loaded_, &Entry::draining) ? std::nullopt : std::optional(free);
}

void ModelPool::refuse(const EntryPtr& entry, const HttpError& error, Lock& lock) {
  std::list<Waiter> refused;
  for (auto next = waiters_.begin(); next != waiters_.end();) {
    if (const auto waiter = next++; waiter->entry == entry) refused.splice(refused.end(), waiters_, waiter);
  }
  entry->failure = error.message;
  entry->need.reset();
  entry->retiring = false;
  set_state(*entry, ModelState::kUnloaded, lock);
  lock.unlock();
  options_.log(error.message);
  for (const Waiter& waiter : refused) {
    if (waiter.client) waiter.client->refuse(error);
  }
  refused.clear();
  lock.lock();
}

bool ModelPool::serve_first(Lock& lock) {
  if (waiters_.empty() || waiters_.front().entry->open) return false;
  const EntryPtr entry = waiters_.front().entry;
  try {
    if (!entry->need) {
      lock.unlock();
      const ModelShelf::Need need = shelf_.need(entry->model);
      lock.lock();
      if (need.bytes > options_.memory)
        fail("it needs {} MiB, and the models share {} MiB; --models-memory sets that", ceil_div(need.bytes, 1 << 20),
             options_.memory >> 20);
      entry->need = need;
      return true;
    }
    const int64_t needed = entry->need->bytes;
    const std::optional<int64_t> free = make_room(*entry->need);
    if (!free) return unload_one(lock) || answer_waiters(lock);
    set_state(*entry, ModelState::kLoading, lock);
    lock.unlock();
    // Half of what it could do without is left for the models that come later.
    std::unique_ptr<OpenModel> open =
        shelf_.open(entry->model, options_.max_loaded == 1 ? *free : (needed + *free) / 2);
    lock.lock();
    const ServedModel& served = open->service().context.model;
    entry->stamp = stamp_of(served.path);
    entry->charge = served.on_gpu ? 0 : served.memory_limit;
    entry->open = std::move(open);
  } catch (const std::exception& error) {
    if (!lock) lock.lock();
    refuse(entry, {500, fmt::format("model '{}' failed to load: {}", entry->model.name, error.what()), "model"}, lock);
    return true;
  }
  entry->failure.clear();
  entry->keep_alive = options_.idle_time;
  entry->last_used = Clock::now();
  loaded_.push_back(entry);
  set_state(*entry, ModelState::kLoaded, lock);
  return true;
}

}  // namespace quern::server
