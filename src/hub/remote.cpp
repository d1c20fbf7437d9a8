#include "hub/remote.h"

#include <charconv>
#include <chrono>
#include <optional>
#include <thread>

#include "base/error.h"
#include "base/json.h"
#include "base/progress.h"
#include "hub/partial_file.h"
#include "hub/settings.h"

namespace quern::hub {
namespace {

constexpr int kTries = 4;
// The hub counts requests in windows of five minutes.
constexpr int kLongestWaitSeconds = 5 * 60 + 1;
constexpr int kMaxPages = 1000;
constexpr size_t kLargestPage = 64 << 20;

// A token read from a file often brings its line ending along.
std::string clean_token(std::string token) {
  std::erase_if(token, [](unsigned char c) { return c <= ' '; });
  return token;
}

void add_entries(const Json& page, Listing& listing) {
  for (const Json& entry : page.items()) {
    if (entry["type"].text() != "file" || !stays_inside(entry["path"].text())) continue;
    const Json content = entry["lfs"].otherwise(entry);
    listing[entry["path"].text()] = {content["size"].integer(), content["oid"].text()};
  }
}

void check_room(const std::filesystem::path& folder, int64_t needed, const std::string& what) {
  std::error_code unknown;
  const auto room = std::filesystem::space(folder, unknown);
  if (!unknown && room.capacity > 0 && room.available < static_cast<uint64_t>(needed)) {
    fail("not enough disk space for {}: it needs {}, and {} has {} free; QUERN_CACHE can name a folder elsewhere", what,
         size_text(needed), folder.string(), size_text(static_cast<int64_t>(room.available)));
  }
}

}  // namespace

std::string next_page(std::string_view link) {
  for (size_t open = link.find('<'); open != std::string_view::npos;) {
    const size_t close = link.find('>', open);
    if (close == std::string_view::npos) break;
    const size_t following = link.find('<', close);
    if (link.substr(close, following - close).find("next") != std::string_view::npos) {
      return std::string(link.substr(open + 1, close - open - 1));
    }
    open = following;
  }
  return "";
}

std::optional<int> asked_wait(const HttpReply& reply) {
  const auto number_at = [](std::string_view text) -> std::optional<int> {
    uint16_t number = 0;
    if (std::from_chars(text.data(), text.data() + text.size(), number).ec != std::errc()) return std::nullopt;
    return number;
  };
  // "api";r=0;t=55 says that no requests remain, and that the count starts afresh within the 56th second.
  std::string limit = reply.header("RATELIMIT");
  std::erase(limit, ' ');
  constexpr std::string_view kSpent = ";r=0;t=";
  if (const size_t at = limit.find(kSpent); reply.status == 429 && at != std::string::npos) {
    if (const auto seconds = number_at(std::string_view(limit).substr(at + kSpent.size()))) return *seconds + 1;
  }
  return number_at(reply.header("RETRY-AFTER"));
}

std::optional<int64_t> range_end(int64_t offset, int64_t size) {
  // The hub's storage sends at most 50 GB in one reply, and so a larger file only in ranges.
  constexpr int64_t kLargestWhole = 50'000'000'000;
  constexpr int64_t kRangeBytes = 10'000'000'000;
  if (size <= kLargestWhole) return std::nullopt;
  return std::min(size, offset + kRangeBytes);
}

Remote::Remote(std::string repo, const std::string& token)
    : repo_(std::move(repo)), endpoint_(hub_endpoint()), token_(clean_token(token.empty() ? hub_token() : token)) {}

Listing Remote::list() const {
  const std::string what = "the list of files in " + repo_;
  Listing listing;
  std::string url = fmt::format("{}/api/models/{}/tree/main?recursive=true", endpoint_, repo_);
  for (int pages = 0, failures = 0; !url.empty();) {
    std::string body;
    // The server picks the next page's address, which may be on another host.
    const HttpRequest request = {.url = url, .token = url.starts_with(endpoint_ + "/") ? token_ : ""};
    const HttpReply reply = http_get(request, [&](int64_t /*position*/, std::string_view bytes) {
      body += bytes;
      if (body.size() > kLargestPage) fail("{} does not end", what);
    });
    if (!reply.ok()) {
      wait_to_retry(reply, ++failures, what);
      continue;
    }
    if (++pages > kMaxPages) fail("{} does not end", what);
    add_entries(Json::parse(body, fmt::format("{} from {}", what, endpoint_)), listing);
    url = next_page(reply.header("LINK"));
    if (url.starts_with('/')) url.insert(0, endpoint_.substr(0, endpoint_.find('/', endpoint_.find("//") + 2)));
  }
  // The hub hides the hashes of a gated repository from those who may not read it.
  if (!std::ranges::all_of(listing, [](const auto& entry) { return entry.second.valid(); })) {
    fail("{} has no usable hashes; if the repository is gated, accept its terms at {}/{} and set HF_TOKEN", what,
         endpoint_, repo_);
  }
  return listing;
}

void Remote::download(const std::string& path, const RemoteFile& file, const std::filesystem::path& partial,
                      const std::filesystem::path& target) const {
  const std::string what = fmt::format("{} in {}", path, repo_);
  const std::string url = fmt::format("{}/{}/resolve/main{}", endpoint_, repo_, url_encoded("/" + path));
  PartialFile part(partial, file);
  if (part.size() > file.size) part.clear();
  check_room(partial.parent_path(), file.size - part.size(), what);
  std::optional<Progress> progress;
  const auto receive = [&](int64_t position, std::string_view bytes) {
    if (position < part.size()) part.clear();
    if (std::ssize(bytes) > file.size - part.size()) {
      part.clear();
      fail("{} is longer than the {} bytes that the hub lists", what, file.size);
    }
    part.append(bytes);
    if (!progress) progress.emplace("Downloading " + path, file.size);
    progress->update(part.size());
  };

  // Bytes left by an earlier run may be the bad ones, so a resumed download gets a second chance from the start.
  for (int chances = part.size() > 0 ? 2 : 1; chances > 0; --chances) {
    int failures = 0;
    for (int64_t furthest = part.size(); part.size() < file.size;) {
      HttpReply reply = http_get(
          {.url = url, .token = token_, .offset = part.size(), .end = range_end(part.size(), file.size)}, receive);
      progress.reset();
      if (part.size() > furthest) {
        furthest = part.size();
        failures = 0;
      } else if (reply.status == 416 && failures++ == 0) {
        part.clear();
      } else if (part.size() < file.size) {
        if (reply.ok()) reply.failure = fmt::format("it ends after {} of {} bytes", part.size(), file.size);
        wait_to_retry(reply, ++failures, what);
      }
    }
    if (part.finish(target)) return;
  }
  fail("{} does not match the hash that the hub lists, and was discarded; try again", what);
}

// Returns only if another try is worth making.
void Remote::wait_to_retry(const HttpReply& reply, int failures, const std::string& what) const {
  const bool passing = reply.status == 429 || reply.status >= 500 || reply.status / 100 == 2;
  const int seconds = asked_wait(reply).value_or(1 << (failures - 1));
  if (!passing || failures >= kTries || seconds > kLongestWaitSeconds) explain(reply, what);
  fmt::print(stderr, "Cannot get {} ({}); trying again in {} s\n", what,
             reply.failure.empty() ? fmt::format("HTTP {}", reply.status) : reply.failure, seconds);
  for (int64_t waited = 0; waited < seconds; ++waited) {
    Progress::Watch::poll();
    std::this_thread::sleep_for(std::chrono::seconds(1));
  }
}

void Remote::explain(const HttpReply& reply, const std::string& what) const {
  if (!reply.failure.empty()) fail("cannot get {} from {}: {}", what, endpoint_, reply.failure);
  std::string advice = "the hub could not answer; try again later";
  if (reply.status == 401) {
    // The hub answers 401 for a repository that does not exist, too.
    advice = token_.empty() ? "check the name; if the repository is private or gated, set HF_TOKEN"
                            : "the hub refused the token; check HF_TOKEN or `hf auth login`, and the name";
  } else if (reply.status == 403) {
    advice = fmt::format("access is denied; if the repository is gated, accept its terms at {}/{}", endpoint_, repo_);
  } else if (reply.status == 404) {
    advice = "it was not found; check the name";
  } else if (reply.status == 429) {
    advice = token_.empty() ? "too many requests; wait a while, or set HF_TOKEN for a higher limit"
                            : "too many requests; wait a while";
  }
  const std::string said = reply.header("X-ERROR-MESSAGE");
  fail("cannot get {}: {} (HTTP {} from {}{}{})", what, advice, reply.status, endpoint_, said.empty() ? "" : ": ",
       said);
}

}  // namespace quern::hub
