#include "cli/batch/batch_input.h"

#include <numeric>
#include <unordered_map>

#include "base/hash.h"
#include "cli/batch/lines.h"
#include "server/dispatcher.h"
#include "server/http_error.h"
#include "text/text_file.h"

namespace quern::cli {
namespace {

using server::Json;

constexpr size_t kMaxLineBytes = 64 << 20;

void read_request(std::string_view text, BatchRequest& request) {
  if (text.size() > kMaxLineBytes) fail("it is longer than {} MiB", kMaxLineBytes >> 20);
  server::Quota unbounded(std::numeric_limits<int64_t>::max() / 2);
  server::Reservation memory(unbounded);
  Json json = server::parse_body(text, memory);
  const Field line(&json);
  if (!line["custom_id"].is_number()) line["custom_id"].text();
  request.custom_id = json["custom_id"];
  if (upper_case(line["method"].text_or("POST")) != "POST") line["method"].reject("must be POST");
  request.url = line["url"].text();
  const server::Route* route = server::find_route(request.url);
  if (route == nullptr || route->takes_list || route->api == server::Api::kOllama)
    line["url"].reject("must be a route of OpenAI's, Anthropic's or llama-server's, such as /v1/chat/completions");
  line["body"].object();
  request.body = std::move(json["body"]);
}

std::string prompt_text(const Json& body) {
  std::string text;
  for (const char* name : {"tools", "system", "instructions", "messages", "query", "prompt", "input"}) {
    if (body.contains(name)) text += to_text(body[name]);
  }
  return text;
}

}  // namespace

BatchInput::BatchInput(const std::filesystem::path& path) : file_(path) {
  std::string_view text = as_text(file_.bytes());
  // UTF-16 and UTF-32 have a zero among their first bytes.
  if (text.substr(0, 4).find('\0') != std::string_view::npos) text = decoded_ = decode_text(text, path.string());
  std::unordered_map<uint64_t, int64_t> line_of_id;
  for_each_line(text, [&](std::string_view line, int64_t number) {
    take_prefix(line, "\xEF\xBB\xBF");  // files that were joined have one in the middle
    if (line.empty()) return;
    Row& row = rows_.emplace_back(Row{line, number});
    const BatchRequest read = request(rows_.size() - 1);
    const std::string id = to_text(read.custom_id);
    if (read.fault.empty()) row.first_line = line_of_id.try_emplace(Hash().add(id).value(), number).first->second;
    if (row.first_line != number) {
      row.hash = Hash().add(std::array{number}).value();
      return;
    }
    row.first_line = 0;
    row.hash = Hash().add(id).add(read.url).add(to_text(read.body)).value();
    const std::string prompt = prompt_text(read.body);
    Hash start;
    for (size_t part = 0, done = 0, end = 32; part < row.key.size() && done < prompt.size(); ++part, end += end / 4) {
      row.key[part] = static_cast<uint16_t>(start.add(std::string_view(prompt).substr(done, end - done)).value());
      done = end;
    }
  });
}

BatchRequest BatchInput::request(size_t row) const {
  file_.check_unchanged();
  const auto& [text, line, first_line, hash, key] = rows_[row];
  BatchRequest request;
  try {
    read_request(text, request);
    if (first_line > 0) fail("its custom_id is that of line {}", first_line);
  } catch (const std::exception&) {
    request.fault = fmt::format("line {}: {}", line, server::HttpError::current(400).message);
  }
  return request;
}

std::vector<size_t> BatchInput::by_prefix() const {
  std::vector<size_t> order(rows_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order,
                    [this](size_t a, size_t b) { return std::tie(rows_[a].key, a) < std::tie(rows_[b].key, b); });
  return order;
}

}  // namespace quern::cli
