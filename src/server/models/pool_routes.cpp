#include "server/models/pool_routes.h"

#include "base/progress.h"
#include "base/stopwatch.h"
#include "hub/cached_models.h"
#include "hub/digest.h"
#include "hub/model_name.h"
#include "runtime/pull.h"
#include "server/models/listings.h"

namespace quern::server {
namespace {

constexpr size_t kMaxDownloads = 8;
constexpr double kReportSeconds = 0.2;
constexpr int64_t kMaxBacklog = 1 << 20;
constexpr const char* kSuccess = R"({"success":true})";

void check_name(const std::string& name) {
  if (hub::parse_model_name(name)) return;
  throw HttpError(404,
                  fmt::format("'{}' cannot be pulled; models come from Hugging Face, as hf.co/OWNER/REPO:QUANT",
                              name.substr(0, 200)),
                  "model");
}

}  // namespace

// The pool's thread shares it, and may outlast the routes.
struct PoolRoutes::Watchers {
  std::mutex mutex;
  std::vector<std::shared_ptr<Exchange>> exchanges;
  bool ended = false;

  void tell(const std::string& model, const char* event, Json data) {
    const std::string text = data_event({{"model", model}, {"event", event}, {"data", std::move(data)}});
    const std::lock_guard lock(mutex);
    std::erase_if(exchanges, [](const auto& each) { return each->gone() || each->backlog() > kMaxBacklog; });
    for (const std::shared_ptr<Exchange>& exchange : exchanges) exchange->write(text);
  }
};

PoolRoutes::PoolRoutes(ModelPool& pool, hub::Request hub)
    : pool_(pool), hub_(std::move(hub)), watchers_(std::make_shared<Watchers>()) {
  pool.listen([watchers = watchers_](const ModelStatus& status) {
    Json data = status_json(status);
    data["status"] = name_of(status.state);
    watchers->tell(status.model.name, "model_status", std::move(data));
  });
}

PoolRoutes::~PoolRoutes() {
  stopping_ = true;
  downloads_.clear();
  end_watches();
}

void PoolRoutes::watch(std::shared_ptr<Exchange> exchange) {
  const std::lock_guard lock(watchers_->mutex);
  exchange->open_stream(kServerSentEvents);
  if (watchers_->ended) return exchange->close_stream();
  std::erase_if(watchers_->exchanges, [](const auto& each) { return each->gone(); });
  watchers_->exchanges.push_back(std::move(exchange));
}

void PoolRoutes::end_watches() {
  const std::lock_guard lock(watchers_->mutex);
  watchers_->ended = true;
  for (const std::shared_ptr<Exchange>& exchange : std::exchange(watchers_->exchanges, {})) exchange->close_stream();
}

std::vector<ModelStatus> PoolRoutes::downloads() {
  const std::lock_guard lock(mutex_);
  downloads_.remove_if(
      [](const Download& each) { return each.done.wait_for(Seconds(0)) == std::future_status::ready; });
  std::vector<ModelStatus> running;
  for (const Download& each : downloads_) {
    if (!each.name.empty())
      running.push_back({{.name = each.name, .source = hub::LocalModel::Source::kCache}, ModelState::kDownloading});
  }
  return running;
}

void PoolRoutes::in_background(const std::string& name, std::function<void()> work) {
  if (downloads().size() >= kMaxDownloads && !name.empty())
    throw HttpError(429, fmt::format("{} downloads are running already", kMaxDownloads));
  const std::lock_guard lock(mutex_);
  // The future would keep the function, and with it a client.
  downloads_.push_back(
      {name, std::async(std::launch::async, [work = std::move(work)]() mutable { std::exchange(work, {})(); })});
}

// `report` gets Ollama's form of each step, and may throw.
void PoolRoutes::download(const std::string& name, const std::function<void(const Json&)>& report) {
  Stopwatch since_report;
  const auto check = [this] {
    if (stopping_) throw HttpError(503, "the server is stopping");
  };
  const Progress::Watch watch(check, [&](const std::string& label, int64_t done, int64_t total) {
    if (done < total && since_report.seconds() < kReportSeconds) return;
    since_report = {};
    watchers_->tell(name, "download_progress", {{label, {{"done", done}, {"total", total}}}});
    // Clients keep one bar for each digest.
    hub::Digest digest(hub::Digest::Kind::kSha256);
    digest.add(label);
    report({{"status", label}, {"digest", "sha256:" + digest.finish()}, {"total", total}, {"completed", done}});
  });
  hub::Request request = hub_;
  request.repo = name;
  try {
    pull_model(request, pool_.options().log);
    watchers_->tell(name, "download_finished", Json::object());
  } catch (const std::exception& error) {
    watchers_->tell(name, "download_failed", {{"error", error.what()}});
    throw;
  }
}

void PoolRoutes::start_download(const std::string& name, const Client& client) {
  check_name(name);
  in_background(name, [this, name] {
    try {
      download(name, [](const Json&) {});
    } catch (const std::exception& error) {
      pool_.options().log(fmt::format("a download failed: {}", error.what()));
    }
  });
  client.answer(kSuccess);
}

void PoolRoutes::pull(const std::string& name, bool streams, const std::shared_ptr<Client>& client) {
  // Clients pull a model before they use it, whether or not it is there.
  const std::vector<ModelStatus> known = pool_.list();
  const bool is_here = std::ranges::any_of(known, [&](const ModelStatus& each) {
    return each.model.source != hub::LocalModel::Source::kCache &&
           hub::name_key(each.model.name) == hub::name_key(name);
  });
  if (!is_here) check_name(name);
  in_background(name, [this, name, streams, client, is_here] {
    Exchange& exchange = *client->exchange;
    bool is_open = false;
    const auto report = [&](const Json& step) {
      if (exchange.gone()) throw HttpError::client_has_left();
      if (!streams) return;
      if (!std::exchange(is_open, true)) exchange.open_stream(kJsonLines);
      exchange.write(json_line(step));
    };
    try {
      if (!is_here) download(name, report);
      const Json success = {{"status", "success"}};
      if (!streams) return client->answer(to_text(success));
      report(success);
      client->log.answered();
    } catch (const std::exception&) {
      const HttpError error = HttpError::current(500);
      if (!is_open) return client->refuse(error);
      client->log.refused(error);
      exchange.write(error.event(client->api));
    }
    exchange.close_stream();
  });
}

void PoolRoutes::remove(const std::string& name, const std::shared_ptr<Client>& client) {
  const hub::LocalModel model = pool_.find(name).model;
  if (model.source != hub::LocalModel::Source::kCache)
    throw HttpError(403, fmt::format("'{}' is not in Quern's download cache, and nothing else is deleted", model.name),
                    "model");
  in_background("", [this, name = model.name, client] {
    try {
      const auto unloaded = std::make_shared<std::promise<void>>();
      pool_.unload(name, [unloaded] { unloaded->set_value(); });
      unloaded->get_future().wait();
      hub::remove_cached_model(name);
      watchers_->tell(name, "model_remove", Json::object());
      client->answer(kSuccess);
    } catch (const std::exception&) {
      client->refuse(HttpError::current(500));
    }
  });
}

}  // namespace quern::server
