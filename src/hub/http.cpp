#include "hub/http.h"

#include <curl/curl.h>

#include <exception>
#include <memory>

#include "base/error.h"
#include "base/os/process.h"
#include "base/os/shared_library.h"
#include "base/os/system.h"
#include "base/progress.h"
#include "base/strings.h"

namespace quern::hub {
namespace {

constexpr long kConnectSeconds = 20;
// A caching mirror may be silent while it fetches a large file itself.
constexpr long kSilentSeconds = 120;

constexpr const char* kLibcurl = by_system("libcurl.so.4", "/usr/lib/libcurl.4.dylib", "libcurl.dll");

// libcurl needs some thirty other libraries, and loading them takes longer than all the rest of starting. So it is
// loaded when it is first used.
struct Libcurl {
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is the name of a member
#define QUERN_CURL_FUNCTION(name) \
  decltype(&curl_##name) name = reinterpret_cast<decltype(name)>(load_symbol(kLibcurl, "curl_" #name))
  // NOLINTEND(bugprone-macro-parentheses)
  QUERN_CURL_FUNCTION(easy_cleanup);
  QUERN_CURL_FUNCTION(easy_getinfo);
  QUERN_CURL_FUNCTION(easy_init);
  QUERN_CURL_FUNCTION(easy_perform);
  QUERN_CURL_FUNCTION(easy_setopt);
  QUERN_CURL_FUNCTION(easy_strerror);
  QUERN_CURL_FUNCTION(easy_unescape);
  QUERN_CURL_FUNCTION(free);
  QUERN_CURL_FUNCTION(global_init);
  QUERN_CURL_FUNCTION(url);
  QUERN_CURL_FUNCTION(url_cleanup);
  QUERN_CURL_FUNCTION(url_get);
  QUERN_CURL_FUNCTION(url_set);
#undef QUERN_CURL_FUNCTION
};

const Libcurl& libcurl() try {
  static const Libcurl functions;
  return functions;
} catch (const Error& error) {
  fail("downloads need libcurl: {}", error.what());
}

struct Transfer {
  CURL* curl;
  const BodySink& sink;
  int64_t offset;
  int64_t received = 0;
  HttpReply reply;
  std::exception_ptr thrown;  // must not unwind through libcurl

  int status() const {
    long status = 0;
    libcurl().easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    return static_cast<int>(status);
  }
};

size_t on_header(char* data, size_t /*one*/, size_t size, void* context) {
  auto& headers = static_cast<Transfer*>(context)->reply.headers;
  std::string line(data, size);
  // Values end up in messages, so nothing that a terminal would obey is kept.
  std::erase_if(line, [](unsigned char c) { return c < ' ' || c == 0x7F; });
  if (line.starts_with("HTTP/")) {
    headers.clear();
  } else if (const size_t colon = line.find(':'); colon != std::string::npos) {
    std::string& value = headers[upper_case(line.substr(0, colon))];
    if (!value.empty()) value += ", ";
    value += line.substr(std::min(line.size(), line.find_first_not_of(' ', colon + 1)));
  }
  return size;
}

size_t on_body(char* data, size_t /*one*/, size_t size, void* context) {
  Transfer& transfer = *static_cast<Transfer*>(context);
  const int status = transfer.status();
  if (status != 200 && status != 206) return size;
  try {
    transfer.sink((status == 206 ? transfer.offset : 0) + transfer.received, {data, size});
  } catch (...) {
    transfer.thrown = std::current_exception();
    return 0;
  }
  transfer.received += size;
  return size;
}

// libcurl calls it every second, even while nothing comes.
int on_progress(void* context, curl_off_t /*to_get*/, curl_off_t /*got*/, curl_off_t /*to_send*/, curl_off_t /*sent*/) {
  try {
    Progress::Watch::poll();
    return 0;
  } catch (...) {
    static_cast<Transfer*>(context)->thrown = std::current_exception();
    return 1;
  }
}

// The curl program and Python's clients read these; libcurl itself does not.
void trust_certificates(CURL* curl) {
  // The last one that is set counts.
  for (const auto& [name, option] : {std::pair{"SSL_CERT_DIR", CURLOPT_CAPATH},
                                     {"SSL_CERT_FILE", CURLOPT_CAINFO},
                                     {"CURL_CA_BUNDLE", CURLOPT_CAINFO},
                                     {"REQUESTS_CA_BUNDLE", CURLOPT_CAINFO}}) {
    if (const std::string path(environment_value(name)); !path.empty())
      libcurl().easy_setopt(curl, option, path.c_str());
  }
}

}  // namespace

HttpReply http_get(const HttpRequest& request, const BodySink& sink) {
  if (!request.url.starts_with("https://") && !request.url.starts_with("http://")) {
    fail("{} is not an http:// or https:// address", request.url);
  }
  static const CURLcode started = libcurl().global_init(CURL_GLOBAL_DEFAULT);
  char detail[CURL_ERROR_SIZE] = "";
  const std::unique_ptr<CURL, void (*)(CURL*)> owner(started == CURLE_OK ? libcurl().easy_init() : nullptr,
                                                     libcurl().easy_cleanup);
  CURL* curl = owner.get();
  if (curl == nullptr) fail("cannot start libcurl");

  Transfer transfer = {.curl = curl, .sink = sink, .offset = request.offset};
  libcurl().easy_setopt(curl, CURLOPT_URL, request.url.c_str());
  libcurl().easy_setopt(curl, CURLOPT_USERAGENT, "quern");
  libcurl().easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
  libcurl().easy_setopt(curl, CURLOPT_MAXREDIRS, 10L);
#if LIBCURL_VERSION_NUM >= 0x075500
  libcurl().easy_setopt(curl, CURLOPT_REDIR_PROTOCOLS_STR, "http,https");
#else
  libcurl().easy_setopt(curl, CURLOPT_REDIR_PROTOCOLS, long{CURLPROTO_HTTP | CURLPROTO_HTTPS});
#endif
  libcurl().easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  libcurl().easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
  libcurl().easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  libcurl().easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, kSilentSeconds);
  libcurl().easy_setopt(curl, CURLOPT_BUFFERSIZE, 512L << 10);
  libcurl().easy_setopt(curl, CURLOPT_ERRORBUFFER, detail);
  libcurl().easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
  libcurl().easy_setopt(curl, CURLOPT_HEADERDATA, &transfer);
  libcurl().easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
  libcurl().easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  libcurl().easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
  libcurl().easy_setopt(curl, CURLOPT_XFERINFODATA, &transfer);
  libcurl().easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  trust_certificates(curl);
  if (request.direct) libcurl().easy_setopt(curl, CURLOPT_PROXY, "");
  if (request.offset > 0 || request.end) {
    const std::string last = request.end ? std::to_string(*request.end - 1) : "";
    libcurl().easy_setopt(curl, CURLOPT_RANGE, fmt::format("{}-{}", request.offset, last).c_str());
  }
  if (!request.token.empty()) {
    // libcurl keeps credentials to the first host unless it is told otherwise.
    libcurl().easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    libcurl().easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, request.token.c_str());
  }

  const CURLcode code = libcurl().easy_perform(curl);
  if (transfer.thrown) std::rethrow_exception(transfer.thrown);
  transfer.reply.status = transfer.status();
  if (code != CURLE_OK) transfer.reply.failure = detail[0] != '\0' ? detail : libcurl().easy_strerror(code);
  return transfer.reply;
}

std::string url_encoded(const std::string& path) {
  const std::unique_ptr<CURLU, void (*)(CURLU*)> url(libcurl().url(), libcurl().url_cleanup);
  char* text = nullptr;
  if (!url || libcurl().url_set(url.get(), CURLUPART_PATH, path.c_str(), CURLU_URLENCODE) != CURLUE_OK ||
      libcurl().url_get(url.get(), CURLUPART_PATH, &text, 0) != CURLUE_OK) {
    fail("cannot make an address of {}", path);
  }
  return std::unique_ptr<char, void (*)(void*)>(text, libcurl().free).get();
}

std::string url_decoded(std::string_view path) {
  const std::unique_ptr<char, void (*)(void*)> decoded(
      libcurl().easy_unescape(nullptr, std::string(path).c_str(), 0, nullptr), libcurl().free);
  if (!decoded) throw std::bad_alloc();
  return decoded.get();
}

}  // namespace quern::hub
