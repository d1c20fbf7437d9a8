#include <boost/asio/ssl/context.hpp>
#include <boost/asio/ssl/stream.hpp>

#include "base/error.h"
#include "server/http/transport.h"

namespace quern::server {
namespace {

namespace asio = boost::asio;
namespace ssl = asio::ssl;
using boost::system::error_code;

class TlsTransport final : public Transport {
 public:
  TlsTransport(asio::ip::tcp::socket& socket, ssl::context& context) : stream_(socket, context) {}

  void open(Done done) override {
    stream_.async_handshake(ssl::stream_base::server, [done = std::move(done)](error_code error) { done(error, 0); });
  }
  void read_some(asio::mutable_buffer bytes, Done done) override { stream_.async_read_some(bytes, std::move(done)); }
  void write_some(asio::const_buffer bytes, Done done) override { stream_.async_write_some(bytes, std::move(done)); }
  void end_output(Done done) override {
    stream_.async_shutdown([done = std::move(done)](error_code error) { done(error, 0); });
  }

 private:
  ssl::stream<asio::ip::tcp::socket&> stream_;
};

}  // namespace

TransportMaker tls_transports(const TlsOptions& options) {
  const auto context = std::make_shared<ssl::context>(ssl::context::tls_server);
  context->set_options(ssl::context::no_tlsv1 | ssl::context::no_tlsv1_1 | SSL_OP_NO_RENEGOTIATION);
  // Clients resume with tickets, which take no memory here.
  SSL_CTX_set_session_cache_mode(context->native_handle(), SSL_SESS_CACHE_OFF);
  error_code error;
  std::ignore = context->use_certificate_chain(asio::buffer(options.certificates), error);
  if (error) fail("the TLS certificate is not one in PEM form that OpenSSL accepts: {}", error.message());
  std::ignore = context->use_private_key(asio::buffer(options.key), ssl::context::pem, error);
  if (error || SSL_CTX_check_private_key(context->native_handle()) != 1)
    fail("the TLS key is not the certificate's private key in PEM form");
  return [context](asio::ip::tcp::socket& socket) { return std::make_unique<TlsTransport>(socket, *context); };
}

}  // namespace quern::server
