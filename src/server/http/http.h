// An asynchronous HTTP/1.1 server on one thread. Boost stays out of this header, since it is slow to compile.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "server/http/quota.h"

namespace quern::server {

using Headers = std::vector<std::pair<std::string, std::string>>;

std::string percent_decoded(std::string_view text);

struct HttpRequest {
  std::string method;
  std::string path;  // without the query
  Headers headers;   // with names in lower case
  std::string body;
  Reservation memory;  // covers the body, and may be grown to cover what is made of it
  std::string query;   // with its question mark
  bool from_loopback = false;

  std::optional<std::string_view> header(std::string_view name) const {
    for (const auto& [key, value] : headers) {
      if (key == name) return value;
    }
    return std::nullopt;
  }
  // The decoded value of one field of the query.
  std::optional<std::string> parameter(std::string_view name) const;
};

struct HttpResponse {
  int status = 200;
  std::string body;
  std::string content_type = "application/json; charset=utf-8";
  Headers headers;
};

// How an API frames a streamed response. Both texts must be static.
struct StreamFormat {
  std::string_view content_type;
  std::string_view heartbeat;  // written into a silent stream; may be empty
};

inline constexpr StreamFormat kServerSentEvents = {"text/event-stream; charset=utf-8", ":\n\n"};
inline constexpr StreamFormat kJsonLines = {"application/x-ndjson", ""};

// The way back to one request's client, for use on any thread. The answer is one `send`, or else `open_stream`, some
// `write`s and `close_stream`. Nothing blocks, and nothing fails if the client has left.
class Exchange {
 public:
  virtual ~Exchange() = default;

  virtual void send(HttpResponse response) = 0;
  virtual void open_stream(const StreamFormat& format) = 0;
  virtual void write(std::string events) = 0;
  virtual void close_stream() = 0;

  virtual bool gone() const = 0;
  // Bytes that were written and that the client's socket has not yet taken.
  virtual int64_t backlog() const = 0;
};

// Its functions run on the server's one thread, so they must be quick.
class HttpHandler {
 public:
  virtual ~HttpHandler() = default;

  // Sees a request before its body is read, and may answer it there and then. It may add to `common`, the headers of
  // whichever response the request gets.
  virtual std::optional<HttpResponse> screen(const HttpRequest& head, Headers& common) = 0;
  virtual void handle(HttpRequest request, std::shared_ptr<Exchange> exchange) = 0;
  virtual bool takes_pictures() const { return false; }
  // Ends the streams that would otherwise never end.
  virtual void drain() {}
  // The response to a request that the server itself turns down. `head` is empty if it could not be read.
  virtual HttpResponse refuse(const HttpRequest& head, int status, const std::string& reason) = 0;
};

// Both in PEM form.
struct TlsOptions {
  std::string certificates;  // the server's own, and then any that sign it
  std::string key;
};

struct HttpOptions {
  std::string host = "127.0.0.1";
  int port = 8080;                    // 0 for any free one
  int64_t max_body_bytes = 16 << 20;  // unless HttpHandler::takes_pictures
  int64_t max_picture_body_bytes = 64 << 20;
  int64_t quota_bytes = 512 << 20;  // for all requests together
  int max_header_bytes = 16 << 10;
  int max_connections = 4096;
  std::chrono::milliseconds timeout{60'000};     // to send a request, or to take any of a response
  std::chrono::milliseconds heartbeat{15'000};   // keeps proxies from closing a silent event stream
  std::chrono::milliseconds drain_time{30'000};  // for requests in progress, after `drain`
  std::optional<TlsOptions> tls;
};

class HttpServer {
 public:
  // Takes the port, or fails. Connections wait there until `run`. Also raises the process's limit on open files.
  explicit HttpServer(HttpOptions options);
  // No Exchange or HttpRequest may be left.
  ~HttpServer();

  int port() const;
  bool on_loopback() const;
  // The most that connections and their requests take.
  int64_t memory_limit() const;

  // Serves on the calling thread until a drain has ended.
  void run(HttpHandler& handler);
  // Takes no more requests, and lets those in progress finish. A second call cuts them off. For any thread.
  void drain();
  // Makes SIGTERM, SIGINT and SIGHUP call `drain`.
  void drain_on_signals();

 private:
  class Listener;
  std::unique_ptr<Listener> listener_;
};

}  // namespace quern::server
