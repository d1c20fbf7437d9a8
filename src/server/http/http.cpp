#include "server/http/http.h"

#include <algorithm>
#include <array>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/core/buffers_to_string.hpp>
#include <boost/beast/http/chunk_encode.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <functional>
#include <sstream>
#include <unordered_set>

#include "base/error.h"
#include "base/os/process.h"
#include "base/os/signals.h"
#include "base/os/system.h"
#include "base/strings.h"
#include "server/http/transport.h"

namespace quern::server {
namespace {

namespace asio = boost::asio;
namespace beast = boost::beast;
namespace http = beast::http;
using boost::system::error_code;
using Clock = std::chrono::steady_clock;
using Head = http::response<http::empty_body>;
using Tcp = asio::ip::tcp;

constexpr size_t kReadBytes = 8 << 10;
constexpr int kMaxHeaders = 128;
// The kernel would otherwise take megabytes for a client that reads nothing, and the writer would never notice.
constexpr int kSendBufferBytes = 128 << 10;
constexpr std::chrono::seconds kLingerTime{5};
constexpr std::chrono::milliseconds kAcceptRetryTime{50};

std::string serialized(const Head& head) {
  std::ostringstream text;
  text << head.base();
  return text.str();
}

class PlainTransport final : public Transport {
 public:
  explicit PlainTransport(Tcp::socket& socket) : socket_(socket) {}

  void open(Done done) override { done({}, 0); }
  void read_some(asio::mutable_buffer bytes, Done done) override { socket_.async_read_some(bytes, std::move(done)); }
  void write_some(asio::const_buffer bytes, Done done) override { socket_.async_write_some(bytes, std::move(done)); }
  void end_output(Done done) override {
    error_code error;
    std::ignore = socket_.shutdown(Tcp::socket::shutdown_send, error);
    done(error, 0);
  }

 private:
  Tcp::socket& socket_;
};

TransportMaker transports_for(const HttpOptions& options) {
  if (options.tls) return tls_transports(*options.tls);
  return [](Tcp::socket& socket) { return std::make_unique<PlainTransport>(socket); };
}

class Connection;

// What all connections of a server have in common. Only `io` may be used from other threads.
struct Shared {
  HttpOptions options;
  TransportMaker make_transport = transports_for(options);
  HttpHandler* handler = nullptr;
  Quota quota{options.quota_bytes};
  std::unordered_set<Connection*> connections;
  bool draining = false;
  asio::io_context io{1};

  // Erasing the type keeps Asio from being compiled again for every caller.
  void post(std::function<void()> action) { asio::post(io, std::move(action)); }
};

// What other threads may know of a request's client.
struct ClientState {
  std::atomic<bool> gone = false;
  std::atomic<int64_t> backlog = 0;
};

// A read is pending in every phase, which is how a client's leaving is noticed while its request waits.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(Shared& shared, Tcp::socket socket) : shared_(shared), socket_(std::move(socket)), timer_(shared.io) {}

  void start() {
    error_code ignored;
    std::ignore = socket_.set_option(Tcp::no_delay(true), ignored);
    std::ignore = socket_.set_option(Tcp::socket::keep_alive(true), ignored);
    std::ignore = socket_.set_option(Tcp::socket::send_buffer_size(kSendBufferBytes), ignored);
    const asio::ip::address peer = socket_.remote_endpoint(ignored).address();
    // A socket that listens on :: sees an IPv4 client under a mapped address.
    const bool is_mapped = peer.is_v6() && peer.to_v6().is_v4_mapped();
    from_loopback_ = is_mapped ? make_address_v4(asio::ip::v4_mapped, peer.to_v6()).is_loopback() : peer.is_loopback();
    shared_.connections.insert(this);
    await_request();
    const bool too_many = std::ssize(shared_.connections) > shared_.options.max_connections;
    if (too_many) set_deadline(kLingerTime);
    guarded([&] {
      transport_ = shared_.make_transport(socket_);
      transport_->open([self = shared_from_this(), too_many](error_code error, size_t /*bytes*/) {
        self->guarded([&] { error ? self->close() : self->after_open(too_many); });
      });
    });
  }

  void close() {
    if (std::exchange(phase_, Phase::kClosed) == Phase::kClosed) return;
    if (client_) client_->gone = true;
    error_code ignored;
    std::ignore = socket_.close(ignored);
    timer_.cancel();
    shared_.connections.erase(this);
    if (shared_.draining && shared_.connections.empty()) shared_.io.stop();
  }

  void close_if_idle() {
    if (phase_ == Phase::kLingering || is_idle()) close();
  }

  // Whether the request that `client` belongs to still awaits its answer.
  bool serves(const ClientState& client) const { return client_.get() == &client && phase_ == Phase::kAnswering; }

  void send(HttpResponse response) {
    // A reply that waits for a slow reader is memory that other requests cannot have.
    if (response.body.size() > kSendBufferBytes && !response_memory_.resize(std::ssize(response.body))) {
      response = shared_.handler->refuse(request_, 503, "the server has no memory left for this response");
    }
    Head head = head_of(response);
    if (response.status != 204) head.content_length(response.body.size());
    std::string text = serialized(head);
    if (request_.method != "HEAD") text += response.body;
    phase_ = Phase::kAnswered;
    queue(std::move(text));
  }

  void open_stream(const StreamFormat& format) {
    keep_alive_ = keep_alive_ && can_chunk_;
    heartbeat_ = format.heartbeat;
    Head head = head_of({.content_type = std::string(format.content_type),
                         .headers = {{"Cache-Control", "no-cache"}, {"X-Accel-Buffering", "no"}}});
    head.chunked(can_chunk_);
    queue(serialized(head));
  }

  void write_events(std::string_view events) {
    queue(can_chunk_ ? beast::buffers_to_string(http::make_chunk(asio::buffer(events))) : std::string(events));
  }

  void close_stream() {
    phase_ = Phase::kAnswered;
    queue(can_chunk_ ? beast::buffers_to_string(http::make_chunk_last()) : "");
  }

 private:
  enum class Phase { kHead, kBody, kAnswering, kAnswered, kLingering, kClosed };

  std::shared_ptr<Exchange> make_exchange();
  bool is_idle() const { return phase_ == Phase::kHead && input_.empty() && !parser_->got_some(); }

  void after_open(bool too_many) {
    if (too_many)
      refuse(503, fmt::format("the server has its limit of {} connections open", shared_.options.max_connections));
    read();
  }

  void await_request() {
    phase_ = Phase::kHead;
    request_ = {.memory = Reservation(shared_.quota)};
    response_memory_ = Reservation(shared_.quota);
    common_.clear();
    client_.reset();
    keep_alive_ = false;
    heartbeat_ = {};
    parser_.emplace();
    parser_->header_limit(shared_.options.max_header_bytes);
    // The size is checked here, after the head, so that the refusal can have the route's own shape.
    parser_->body_limit(std::numeric_limits<int64_t>::max());
    set_deadline(shared_.options.timeout);
  }

  void read() {
    // A client that sends far ahead of its answers is not read until they have caught up.
    if (reading_ || phase_ == Phase::kClosed || std::ssize(input_) > shared_.options.max_header_bytes) return;
    reading_ = true;
    transport_->read_some(asio::buffer(incoming_), [self = shared_from_this()](error_code error, size_t bytes) {
      self->reading_ = false;
      self->guarded([&] { error ? self->after_input() : self->take(bytes); });
    });
  }

  // A failure, which can only be a lack of memory or a fault in the handler, costs one connection and no more.
  void guarded(const std::function<void()>& action) {
    try {
      if (phase_ != Phase::kClosed) action();
    } catch (const std::exception&) {
      close();
    }
  }

  void after_input() {
    if (phase_ != Phase::kAnswered) return close();
    keep_alive_ = false;
  }

  void take(size_t bytes) {
    if (is_idle()) set_deadline(shared_.options.timeout);
    if (phase_ != Phase::kLingering) input_.append(incoming_.data(), bytes);
    parse();
    read();
  }

  void parse() {
    while (!input_.empty() && (phase_ == Phase::kHead || phase_ == Phase::kBody)) {
      error_code error;
      input_.erase(0, parser_->put(asio::buffer(input_), error));
      const bool incomplete = error == http::error::need_more;
      if (error == http::error::header_limit || (incomplete && std::ssize(input_) > shared_.options.max_header_bytes)) {
        return refuse(431, fmt::format("the headers are longer than {} bytes", shared_.options.max_header_bytes));
      }
      if (incomplete) return;
      if (error) return refuse(400, "the request is not valid HTTP: " + error.message());
      if (phase_ == Phase::kHead && parser_->is_header_done()) after_head();
      if (phase_ == Phase::kBody) after_some_body();
    }
  }

  void after_head() {
    const auto& message = parser_->get();
    request_.method = std::string(message.method_string());
    request_.path = std::string(message.target().substr(0, message.target().find('?')));
    request_.query = std::string(message.target().substr(request_.path.size()));
    if (std::distance(message.begin(), message.end()) > kMaxHeaders) {
      return refuse(431, fmt::format("the request has more than {} headers", kMaxHeaders));
    }
    for (const auto& field : message)
      request_.headers.emplace_back(lower_case(std::string(field.name_string())), std::string(field.value()));
    request_.from_loopback = from_loopback_;
    can_chunk_ = message.version() >= 11;
    if (auto response = shared_.handler->screen(request_, common_)) {
      keep_alive_ = parser_->is_done() && parser_->keep_alive();
      return send(std::move(*response));
    }
    phase_ = Phase::kBody;
    if (!check_body_size(parser_->content_length().value_or(0))) return;
    if (!parser_->is_done() && request_.header("expect") == "100-continue")
      queue(serialized(Head(http::status::continue_, 11)));
  }

  bool check_body_size(uint64_t bytes) {
    const HttpOptions& options = shared_.options;
    const uint64_t max = shared_.handler->takes_pictures() ? options.max_picture_body_bytes : options.max_body_bytes;
    if (bytes > max) refuse(413, fmt::format("the request's body is larger than the limit of {} bytes", max));
    return bytes <= max;
  }

  void after_some_body() {
    std::string& body = parser_->get().body();
    if (!check_body_size(body.size())) return;
    // Only bytes that have arrived count, so that announcing a large body takes nothing from others.
    if (!request_.memory.resize(2 * std::ssize(body))) {
      return refuse(503, "the server has no memory left for more requests; try again later");
    }
    if (!parser_->is_done()) return;
    keep_alive_ = parser_->keep_alive();
    phase_ = Phase::kAnswering;
    deadline_ = Clock::time_point::max();
    HttpRequest request{request_.method, request_.path, request_.headers, std::move(body), std::move(request_.memory),
                        request_.query,  from_loopback_};
    shared_.handler->handle(std::move(request), make_exchange());
  }

  void refuse(int status, const std::string& reason) {
    keep_alive_ = false;
    parser_.reset();
    request_.memory = {};
    send(shared_.handler->refuse(request_, status, reason));
  }

  Head head_of(const HttpResponse& response) {
    keep_alive_ = keep_alive_ && !shared_.draining;
    Head head;
    head.result(response.status);
    head.set(http::field::server, "quern");
    // Also for an HTTP/1.0 client, which closes by default.
    head.set(http::field::connection, keep_alive_ ? "keep-alive" : "close");
    if (!response.content_type.empty()) head.set(http::field::content_type, response.content_type);
    for (const Headers* headers : {&std::as_const(common_), &response.headers}) {
      for (const auto& [name, value] : *headers) head.insert(name, value);
    }
    return head;
  }

  void queue(std::string bytes) {
    if (client_) client_->backlog += std::ssize(bytes);
    queued_ = queued_.empty() ? std::move(bytes) : std::move(queued_) + bytes;
    write();
  }

  void write() {
    if (writing_) return;
    if (written_ == outgoing_.size()) {
      outgoing_ = std::exchange(queued_, {});
      outgoing_.shrink_to_fit();
      written_ = 0;
    }
    if (outgoing_.empty()) return after_output();
    writing_ = true;
    set_deadline(shared_.options.timeout);
    transport_->write_some(asio::buffer(outgoing_) + written_,
                           [self = shared_from_this()](error_code error, size_t bytes) {
                             self->writing_ = false;
                             self->written_ += bytes;
                             if (self->client_) self->client_->backlog -= static_cast<int64_t>(bytes);
                             self->guarded([&] { error ? self->close() : self->write(); });
                           });
  }

  void after_output() {
    if (phase_ == Phase::kAnswering) {
      deadline_ = Clock::time_point::max();
      if (!heartbeat_.empty()) set_deadline(shared_.options.heartbeat);
    }
    if (phase_ != Phase::kAnswered) return;
    if (shared_.draining) return close();
    if (keep_alive_) {
      await_request();
      parse();
    } else {
      // Closing with input unread would reset the connection, and the client might never see the response.
      phase_ = Phase::kLingering;
      input_.clear();
      response_memory_ = {};
      end_output();
      set_deadline(kLingerTime);
    }
    read();
  }

  // To TLS, the rest of a request that arrives after its own ending is an error, so then only the socket's is used.
  void end_output() {
    PlainTransport plain(socket_);
    Transport& transport = parser_ && parser_->is_done() ? *transport_ : plain;
    transport.end_output([self = shared_from_this()](error_code /*error*/, size_t /*bytes*/) {});
  }

  // Most deadlines are later than the last one, and those do not touch the timer.
  void set_deadline(Clock::duration from_now) {
    deadline_ = Clock::now() + from_now;
    if (!timing_ || deadline_ < timer_.expiry()) start_timer();
  }

  void start_timer() {
    timing_ = true;
    timer_.expires_at(deadline_);
    timer_.async_wait([self = shared_from_this()](error_code cancelled) {
      if (cancelled) return;
      self->timing_ = false;
      self->guarded([&] { Clock::now() < self->deadline_ ? self->start_timer() : self->at_deadline(); });
    });
  }

  void at_deadline() {
    if (writing_) return close();
    if (phase_ == Phase::kAnswering) return write_events(heartbeat_);
    if (phase_ == Phase::kBody) return refuse(408, "the request's body did not arrive in time");
    close();
  }

  Shared& shared_;
  Tcp::socket socket_;
  std::unique_ptr<Transport> transport_;
  bool from_loopback_ = false;
  Phase phase_ = Phase::kHead;

  asio::steady_timer timer_;
  Clock::time_point deadline_;
  bool timing_ = false;

  std::array<char, kReadBytes> incoming_;
  std::string input_;  // read and not yet parsed
  bool reading_ = false;
  std::optional<http::request_parser<http::string_body>> parser_;
  HttpRequest request_;

  std::shared_ptr<ClientState> client_;
  Headers common_;
  bool keep_alive_ = false;
  bool can_chunk_ = true;
  std::string_view heartbeat_;  // empty unless the response is a stream

  std::string outgoing_;  // must not change while a write is pending
  size_t written_ = 0;
  std::string queued_;
  bool writing_ = false;
  Reservation response_memory_;
};

// Hands each call to the server's thread. It does not keep the connection alive, so no other thread ever frees one.
class SocketExchange final : public Exchange {
 public:
  SocketExchange(Shared& shared, std::weak_ptr<Connection> connection, std::shared_ptr<ClientState> client)
      : shared_(shared), connection_(std::move(connection)), client_(std::move(client)) {}

  // A client whose request was dropped must not wait for ever.
  ~SocketExchange() override {
    if (!answered_) post([](Connection& connection) { connection.close(); });
  }

  void send(HttpResponse response) override {
    answered_ = true;
    post([response = std::move(response)](Connection& connection) mutable { connection.send(std::move(response)); });
  }

  void open_stream(const StreamFormat& format) override {
    post([format](Connection& connection) { connection.open_stream(format); });
  }

  void write(std::string events) override {
    if (events.empty()) return;
    client_->backlog += std::ssize(events);
    post([client = client_, events = std::move(events)](Connection& connection) {
      connection.write_events(events);
      client->backlog -= std::ssize(events);
    });
  }

  void close_stream() override {
    answered_ = true;
    post([](Connection& connection) { connection.close_stream(); });
  }

  bool gone() const override { return client_->gone; }
  int64_t backlog() const override { return client_->backlog; }

 private:
  void post(std::function<void(Connection&)> action) {
    shared_.post([weak = connection_, client = client_, action = std::move(action)] {
      const std::shared_ptr<Connection> connection = weak.lock();
      if (!connection || !connection->serves(*client)) return;
      try {
        action(*connection);
      } catch (const std::exception&) {
        connection->close();
      }
    });
  }

  Shared& shared_;
  std::weak_ptr<Connection> connection_;
  std::shared_ptr<ClientState> client_;
  bool answered_ = false;
};

std::shared_ptr<Exchange> Connection::make_exchange() {
  client_ = std::make_shared<ClientState>();
  return std::make_shared<SocketExchange>(shared_, weak_from_this(), client_);
}

}  // namespace

class HttpServer::Listener {
 public:
  explicit Listener(HttpOptions options)
      : shared{.options = std::move(options)}, acceptor_(shared.io), timer_(shared.io), signals_(shared.io) {
    try {
      endpoint = resolve(shared.options.host, shared.options.port);
      acceptor_.open(endpoint.protocol());
      // On Windows this would let two servers have one port.
      acceptor_.set_option(Tcp::acceptor::reuse_address(kSystem != System::kWindows));
      acceptor_.bind(endpoint);
      acceptor_.listen();
      endpoint = acceptor_.local_endpoint();
    } catch (const boost::system::system_error& error) {
      fail("cannot listen on {}, port {}: {}", shared.options.host, shared.options.port, error.code().message());
    }
  }

  void accept() {
    acceptor_.async_accept([this](error_code error, Tcp::socket socket) {
      if (shared.draining) return;
      if (!error) {
        accept();
        return std::make_shared<Connection>(shared, std::move(socket))->start();
      }
      // With no file descriptor left, trying again at once would spin.
      timer_.expires_after(kAcceptRetryTime);
      timer_.async_wait([this](error_code) {
        if (!shared.draining) accept();
      });
    });
  }

  void drain() {
    if (std::exchange(shared.draining, true)) return for_each_connection(&Connection::close);
    acceptor_.close();
    shared.handler->drain();
    timer_.expires_after(shared.options.drain_time);
    timer_.async_wait([this](error_code) { drain(); });
    for_each_connection(&Connection::close_if_idle);
  }

  void watch_signals() {
    for (const int number : shutdown_signals()) signals_.add(number);
    signals_.async_wait([this](error_code cancelled, int /*number*/) {
      if (cancelled) return;
      drain();
      watch_signals();
    });
  }

  Shared shared;
  Tcp::endpoint endpoint;

 private:
  // A name with addresses of both kinds, such as localhost, gets the IPv4 one, which every client tries.
  Tcp::endpoint resolve(const std::string& host, int port) {
    const auto found = Tcp::resolver(shared.io).resolve(host, std::to_string(port), Tcp::resolver::numeric_service);
    for (const auto& entry : found) {
      if (entry.endpoint().address().is_v4()) return entry.endpoint();
    }
    return found.begin()->endpoint();
  }

  void for_each_connection(void (Connection::*action)()) {
    for (Connection* connection : std::vector(shared.connections.begin(), shared.connections.end())) {
      (connection->*action)();
    }
    if (shared.connections.empty()) shared.io.stop();
  }

  Tcp::acceptor acceptor_;
  asio::steady_timer timer_;
  asio::signal_set signals_;
};

HttpServer::HttpServer(HttpOptions options) : listener_(std::make_unique<Listener>(std::move(options))) {
  raise_open_file_limit();
}

HttpServer::~HttpServer() = default;

int HttpServer::port() const { return listener_->endpoint.port(); }

bool HttpServer::on_loopback() const { return listener_->endpoint.address().is_loopback(); }

int64_t HttpServer::memory_limit() const {
  const HttpOptions& options = listener_->shared.options;
  const int64_t each = sizeof(Connection) + 3 * options.max_header_bytes + (options.tls ? kTlsConnectionBytes : 0);
  return options.quota_bytes + options.max_connections * each;
}

void HttpServer::run(HttpHandler& handler) {
  listener_->shared.handler = &handler;
  listener_->accept();
  listener_->shared.io.run();
}

void HttpServer::drain() {
  listener_->shared.post([this] { listener_->drain(); });
}

void HttpServer::drain_on_signals() { listener_->watch_signals(); }

}  // namespace quern::server
