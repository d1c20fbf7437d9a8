// A blocking HTTP client for servers that the tests start on loopback.
#pragma once

#include <arpa/inet.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <thread>

#include "support/testing.h"

namespace quern::test {

struct Response {
  int status = 0;  // 0 if the connection was closed first
  std::string head;
  std::string body;
};

class Socket {
 public:
  explicit Socket(int port) : file_(socket(AF_INET, SOCK_STREAM, 0)) {
    const timeval patience{.tv_sec = 60};
    setsockopt(file_, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    // A fixed size keeps the kernel from reading far ahead on behalf of a test that plays a slow reader.
    const int buffer_bytes = 64 << 10;
    setsockopt(file_, SOL_SOCKET, SO_RCVBUF, &buffer_bytes, sizeof buffer_bytes);
    const sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    connected = connect(file_, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
  }
  ~Socket() { close(file_); }
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;

  Socket& send(std::string_view bytes) {
    for (ssize_t sent = 0; !bytes.empty() && sent >= 0; bytes.remove_prefix(std::max<ssize_t>(sent, 0))) {
      sent = ::send(file_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    }
    return *this;
  }
  Socket& get(std::string_view path) { return send(fmt::format("GET {} HTTP/1.1\r\n\r\n", path)); }
  Socket& post(std::string_view path, std::string_view body) {
    return send(fmt::format("POST {} HTTP/1.1\r\nContent-Length: {}\r\n\r\n{}", path, body.size(), body));
  }

  // Both give nothing if the connection ends first.
  std::string read_through(std::string_view end) {
    while (unread_.find(end) == std::string::npos) {
      if (!fill()) return "";
    }
    return read_bytes(unread_.find(end) + end.size());
  }
  std::string read_bytes(size_t count) {
    while (unread_.size() < count) {
      if (!fill()) return "";
    }
    std::string bytes = unread_.substr(0, count);
    unread_.erase(0, count);
    return bytes;
  }

  std::string read_chunk() {
    const std::string chunk = read_bytes(std::strtol(read_through("\r\n").c_str(), nullptr, 16));
    read_bytes(2);
    return chunk;
  }

  Response read() {
    Response response{.head = read_through("\r\n\r\n")};
    if (response.head.empty()) return response;
    response.status = std::stoi(response.head.substr(9));
    if (const size_t at = response.head.find("Content-Length: "); at != std::string::npos) {
      response.body = read_bytes(std::stoi(response.head.substr(at + 16)));
    } else if (response.head.find("chunked") != std::string::npos) {
      for (std::string chunk = read_chunk(); !chunk.empty(); chunk = read_chunk()) response.body += chunk;
    }
    return response;
  }

  // Whether the server closes the connection, with no more to say.
  bool ends() {
    char byte = 0;
    return unread_.empty() && (recv(file_, &byte, 1, 0) == 0 || errno == ECONNRESET);
  }

  bool connected = false;

 private:
  bool fill() {
    std::array<char, 4096> bytes;
    const ssize_t count = recv(file_, bytes.data(), bytes.size(), 0);
    if (count > 0) unread_.append(bytes.data(), count);
    return count > 0;
  }

  int file_;
  std::string unread_;
};

// Waits for another thread to bring something about.
template <class Condition>
bool eventually(const Condition& holds) {
  for (int tries = 0; tries < 30'000; ++tries) {
    if (holds()) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return false;
}

}  // namespace quern::test
