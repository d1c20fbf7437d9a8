// How a connection's bytes cross its socket: as they are, or through TLS.
#pragma once

#include <boost/asio/ip/tcp.hpp>
#include <functional>
#include <memory>

#include "server/http/http.h"

namespace quern::server {

// One read and one write may be pending at a time. Each `done` must keep the transport and its socket alive.
class Transport {
 public:
  using Done = std::function<void(boost::system::error_code, size_t bytes)>;

  virtual ~Transport() = default;

  // Must have ended before anything else begins. It may do so before it returns.
  virtual void open(Done done) = 0;
  virtual void read_some(boost::asio::mutable_buffer bytes, Done done) = 0;
  virtual void write_some(boost::asio::const_buffer bytes, Done done) = 0;
  // Tells the client that nothing more will come, and that nothing was cut off.
  virtual void end_output(Done done) = 0;
};

using TransportMaker = std::function<std::unique_ptr<Transport>(boost::asio::ip::tcp::socket&)>;

// What one connection's buffers in Asio and OpenSSL take.
inline constexpr int64_t kTlsConnectionBytes = 128 << 10;

// Fails if the certificate or the key cannot be used.
TransportMaker tls_transports(const TlsOptions& options);

}  // namespace quern::server
