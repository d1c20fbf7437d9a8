// The server's POST routes without a socket, for `quern batch` and the library.
#pragma once

#include <memory>

#include "server/dispatcher.h"

namespace quern::server {

class LocalService {
 public:
  // The model must outlive it, and it must outlive its LocalRequests.
  explicit LocalService(ModelService model) : models_(model) {}

 private:
  friend class LocalRequests;

  OneModel models_;
  LogOptions log_;
  Quota memory_{std::numeric_limits<int64_t>::max() / 2};  // the caller bounds what it starts
  Dispatcher dispatcher_{models_};
};

// A whole response, or a part of a stream.
struct ResponsePart {
  int64_t tag = 0;  // of its request
  int status = 200;
  bool is_last = true;
  std::string text;
};

// Some requests, whose responses arrive in one queue.
class LocalRequests {
 public:
  explicit LocalRequests(LocalService& service);
  // Cancels those that have not ended.
  ~LocalRequests();
  LocalRequests(const LocalRequests&) = delete;
  LocalRequests& operator=(const LocalRequests&) = delete;

  // Fails if there is no such route. A fault in the body comes back as a response.
  void start(std::string_view path, std::string body, int64_t tag);
  // Nothing if no part has come in that time.
  std::optional<ResponsePart> next(Seconds timeout);

  struct Inbox;

 private:
  LocalService& service_;
  std::shared_ptr<Inbox> inbox_;
};

}  // namespace quern::server
