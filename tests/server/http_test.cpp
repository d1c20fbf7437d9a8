#include "server/http/http.h"

#include <future>
#include <list>

#include "server/http_client.h"

namespace quern::test {
namespace {

using namespace server;
using namespace std::chrono_literals;

// Echoes bodies, and leaves the answer to a request for /hold to the test.
class Echo final : public HttpHandler {
 public:
  explicit Echo(HttpOptions options = {})
      : http((options.port = 0, std::move(options))), port(http.port()), thread([this] { http.run(*this); }) {}
  ~Echo() override {
    http.drain();
    http.drain();
  }

  std::optional<HttpResponse> screen(const HttpRequest& head, Headers& common) override {
    common.emplace_back("X-Seen", head.header("x-name").value_or(""));
    if (head.path == "/early") return HttpResponse{401, "early"};
    return std::nullopt;
  }
  void handle(HttpRequest request, std::shared_ptr<Exchange> exchange) override {
    if (request.path == "/hold") return held_.set_value(std::move(exchange));
    if (request.path != "/drop") exchange->send({.body = request.path + ":" + request.body});
  }
  HttpResponse refuse(const HttpRequest& head, int status, const std::string& reason) override {
    return {status, head.path + ":" + reason};
  }

  std::shared_ptr<Exchange> held() { return future_.get(); }

  HttpServer http;
  int port;

 private:
  std::promise<std::shared_ptr<Exchange>> held_;
  std::future<std::shared_ptr<Exchange>> future_ = held_.get_future();

 public:
  std::jthread thread;
};

TEST(Http, AnswersPipelinedRequestsInOrderOnOneConnection) {
  Echo echo;
  Socket socket(echo.port);
  socket.post("/a?query", "one").get("/early").post("/b", std::string(100'000, 'x')).get("/c");
  EXPECT_EQ(socket.read().body, "/a:one");
  EXPECT_EQ(socket.read().status, 401);
  EXPECT_EQ(socket.read().body, "/b:" + std::string(100'000, 'x'));
  EXPECT_EQ(socket.read().body, "/c:");
}

TEST(Http, ReadsAChunkedRequestThatArrivesByteByByte) {
  Echo echo;
  Socket socket(echo.port);
  for (const char byte : std::string_view("POST /a HTTP/1.1\r\nX-NAME: Ann\r\nTransfer-Encoding: chunked\r\n\r\n"
                                          "2\r\nab\r\n1\r\nc\r\n0\r\n\r\n")) {
    socket.send({&byte, 1});
    std::this_thread::sleep_for(100us);
  }
  const Response response = socket.read();
  EXPECT_EQ(response.body, "/a:abc");
  EXPECT_THAT(response.head, HasSubstr("X-Seen: Ann\r\n"));
}

TEST(Http, InvitesABodyThatWaitsForLeave) {
  Echo echo;
  Socket socket(echo.port);
  EXPECT_EQ(socket.send("POST /a HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n").read().status, 100);
  EXPECT_EQ(socket.send("ok").read().body, "/a:ok");
}

TEST(Http, RefusesWhatIsMalformedOrTooLarge) {
  Echo echo({.max_body_bytes = 1000});
  std::string many_headers;
  for (int i = 0; i < 200; ++i) many_headers += "a: b\r\n";
  const std::pair<std::string, int> cases[] = {
      {"not http at all\r\n\r\n", 400},
      {"POST /a HTTP/1.1\r\nContent-Length: -1\r\n\r\n", 400},
      {"POST /a HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n", 400},
      {"POST /a HTTP/1.1\r\nContent-Length: 1001\r\n\r\n", 413},
      {"POST /a HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nfffff\r\n" + std::string(2000, 'x'), 413},
      {"GET /a HTTP/1.1\r\nLong: " + std::string(50'000, 'x'), 431},
      {"GET /a HTTP/1.1\r\n" + many_headers + "\r\n", 431},
  };
  for (const auto& [request, status] : cases) {
    Socket socket(echo.port);
    EXPECT_EQ(socket.send(request).read().status, status) << request.substr(0, 60);
    EXPECT_TRUE(socket.ends());
  }
  EXPECT_EQ(Socket(echo.port).post("/a", std::string(1000, 'x')).read().status, 200);
}

TEST(Http, ARefusalReachesAClientThatSendsItsWholeBodyFirst) {
  Echo echo({.max_body_bytes = 1000});
  EXPECT_THAT(Socket(echo.port).post("/a", std::string(8 << 20, 'x')).read().body, HasSubstr("/a:the request's body"));
}

TEST(Http, RefusesBodiesBeyondTheAllowanceAndGetsItBack) {
  Echo echo({.quota_bytes = 100'000});
  EXPECT_EQ(Socket(echo.port).post("/a", std::string(60'000, 'x')).read().status, 503);
  for (int i = 0; i < 5; ++i) EXPECT_EQ(Socket(echo.port).post("/a", std::string(40'000, 'x')).read().status, 200);
}

TEST(Http, RefusesConnectionsBeyondTheLimit) {
  Echo echo({.max_connections = 3});
  std::list<Socket> sockets;
  for (int i = 0; i < 3; ++i) EXPECT_EQ(sockets.emplace_back(echo.port).get("/a").read().status, 200);
  EXPECT_EQ(Socket(echo.port).get("/a").read().status, 503);
  sockets.pop_back();
  EXPECT_TRUE(eventually([&] { return Socket(echo.port).get("/a").read().status == 200; }));
}

TEST(Http, ClosesConnectionsThatStall) {
  Echo echo({.timeout = 300ms});
  Socket silent(echo.port);
  Socket halfway(echo.port);
  EXPECT_EQ(halfway.send("POST /a HTTP/1.1\r\nContent-Length: 2\r\n\r\nx").read().status, 408);
  EXPECT_TRUE(silent.ends());
}

TEST(Http, StreamsEventsWithHeartbeatsAndKeepsTheConnection) {
  Echo echo({.heartbeat = 5ms});
  Socket socket(echo.port);
  socket.get("/hold");
  const auto exchange = echo.held();
  exchange->open_stream(server::kServerSentEvents);
  EXPECT_THAT(socket.read_through("\r\n\r\n"), HasSubstr("text/event-stream"));
  EXPECT_EQ(socket.read_chunk(), ":\n\n");
  exchange->write("data: 1\n\n");
  exchange->close_stream();
  EXPECT_THAT(socket.read_through("\r\n0\r\n\r\n"), HasSubstr("data: 1\n\n"));
  EXPECT_EQ(socket.get("/a").read().body, "/a:");
}

TEST(Http, AnApiChoosesItsFramingAndHeartbeat) {
  Echo echo({.heartbeat = 5ms});
  Socket socket(echo.port);
  socket.get("/hold");
  const auto exchange = echo.held();
  exchange->open_stream({"application/x-ndjson", "{}\n"});
  EXPECT_THAT(socket.read_through("\r\n\r\n"), HasSubstr("Content-Type: application/x-ndjson\r\n"));
  EXPECT_EQ(socket.read_chunk(), "{}\n");
}

TEST(Http, StreamsToAnOldClientWithoutChunks) {
  Echo echo;
  Socket socket(echo.port);
  socket.send("GET /hold HTTP/1.0\r\n\r\n");
  const auto exchange = echo.held();
  exchange->open_stream(server::kServerSentEvents);
  exchange->write("data: 1\n\n");
  exchange->close_stream();
  EXPECT_EQ(socket.read().status, 200);
  EXPECT_EQ(socket.read_through("\n\n"), "data: 1\n\n");
  EXPECT_TRUE(socket.ends());
}

TEST(Http, NoticesAClientThatLeavesBeforeAnythingIsWritten) {
  Echo echo;
  std::optional<Socket> socket(echo.port);
  socket->get("/hold");
  const auto exchange = echo.held();
  EXPECT_FALSE(exchange->gone());
  socket.reset();
  EXPECT_TRUE(eventually([&] { return exchange->gone(); }));
}

TEST(Http, CountsTheBacklogAndDropsAClientThatNeverReads) {
  Echo echo({.timeout = 300ms});
  Socket socket(echo.port);
  socket.get("/hold");
  const auto exchange = echo.held();
  exchange->open_stream(server::kServerSentEvents);
  exchange->write(std::string(4 << 20, 'x'));
  EXPECT_GT(exchange->backlog(), 3 << 20);
  EXPECT_TRUE(eventually([&] { return exchange->gone(); }));
}

TEST(Http, ClosesTheConnectionOfARequestThatWasDropped) {
  Echo echo;
  EXPECT_TRUE(Socket(echo.port).get("/drop").ends());
}

TEST(Http, DrainingFinishesRequestsInProgressAndTakesNoMore) {
  Echo echo;
  Socket idle(echo.port);
  EXPECT_EQ(idle.get("/a").read().status, 200);
  Socket busy(echo.port);
  busy.get("/hold");
  const auto exchange = echo.held();
  echo.http.drain();
  EXPECT_TRUE(idle.ends());
  EXPECT_FALSE(Socket(echo.port).connected);
  exchange->send({.body = "late"});
  EXPECT_EQ(busy.read().body, "late");
  echo.thread.join();
}

TEST(Http, DrainingCutsOffWhatTakesTooLong) {
  Echo echo({.drain_time = 10ms});
  Socket busy(echo.port);
  busy.get("/hold");
  const auto exchange = echo.held();
  echo.http.drain();
  echo.thread.join();
  EXPECT_TRUE(exchange->gone());
}

TEST(Http, NamesAPortThatIsTaken) {
  Echo echo;
  EXPECT_THAT(error_of([&] { HttpServer({.port = echo.port}); }), HasSubstr(fmt::format("port {}", echo.port)));
}

}  // namespace
}  // namespace quern::test
