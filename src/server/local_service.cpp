#include "server/local_service.h"

#include <deque>

namespace quern::server {

struct LocalRequests::Inbox {
  std::atomic<bool> closed = false;
  std::mutex mutex;
  std::condition_variable changed;
  std::deque<ResponsePart> parts;

  void add(ResponsePart part) {
    const std::lock_guard lock(mutex);
    parts.push_back(std::move(part));
    changed.notify_one();
  }
};

namespace {

class LocalExchange final : public Exchange {
 public:
  LocalExchange(std::shared_ptr<LocalRequests::Inbox> inbox, int64_t tag) : inbox_(std::move(inbox)), tag_(tag) {}

  void send(HttpResponse response) override { inbox_->add({tag_, response.status, true, std::move(response.body)}); }
  void open_stream(const StreamFormat& /*format*/) override {}
  void write(std::string events) override {
    if (!events.empty()) inbox_->add({tag_, 200, false, std::move(events)});
  }
  void close_stream() override { inbox_->add({tag_}); }

  bool gone() const override { return inbox_->closed; }
  int64_t backlog() const override { return 0; }

 private:
  std::shared_ptr<LocalRequests::Inbox> inbox_;
  int64_t tag_;
};

}  // namespace

LocalRequests::LocalRequests(LocalService& service) : service_(service), inbox_(std::make_shared<Inbox>()) {}

LocalRequests::~LocalRequests() { inbox_->closed = true; }

void LocalRequests::start(std::string_view path, std::string body, int64_t tag) {
  const Route* route = find_route(path);
  if (route == nullptr) fail("there is no route {}", path);
  service_.dispatcher_.post(*route, std::move(body), "", {},
                            {.exchange = std::make_shared<LocalExchange>(inbox_, tag),
                             .api = route->api,
                             .memory = Reservation(service_.memory_),
                             .log = RequestLog(service_.log_, {})});
}

std::optional<ResponsePart> LocalRequests::next(Seconds timeout) {
  std::unique_lock lock(inbox_->mutex);
  if (!inbox_->changed.wait_for(lock, timeout, [this] { return !inbox_->parts.empty(); })) return std::nullopt;
  ResponsePart part = std::move(inbox_->parts.front());
  inbox_->parts.pop_front();
  return part;
}

}  // namespace quern::server
