#include "cli/batch/batch_output.h"

#include <unordered_map>

#include "base/os/atomic_file.h"
#include "base/os/mapped_file.h"
#include "base/strings.h"
#include "cli/batch/lines.h"

namespace quern::cli {
namespace {

namespace fs = std::filesystem;
using server::Json;

constexpr std::string_view kRowStart = R"({"id":"batch_req_)";
constexpr size_t kIdDigits = 16;

// A killed run may have left only its start.
bool is_row(std::string_view line) { return line.starts_with(kRowStart) || kRowStart.starts_with(line); }

}  // namespace

BatchOutput::BatchOutput(fs::path path) : path_(std::move(path)) {
  if (std::error_code absent; fs::exists(path_, absent) && !fs::is_regular_file(path_, absent))
    fail("{} is not a plain file, which a batch needs in order to go on after a break", path_.string());
  if (!file_.emplace(path_).try_lock() || file_->is_unlinked()) fail("another batch is writing {}", path_.string());
  const MappedFile mapped(path_);
  const std::string_view text = as_text(mapped.bytes());
  for_each_line(text, [&](std::string_view line, int64_t number) {
    take_prefix(line, "\xEF\xBB\xBF");
    line = line.substr(0, line.find('\0'));  // a power cut can leave zeros
    if (!is_row(line))
      fail("{} is not the output of a batch, as line {} shows; name another file", path_.string(), number);
    const Json json = Json::parse(line, nullptr, false);
    if (!json.is_object() || !Field(&json)["response"] || json["response"].value("status_code", 0) != 200) return;
    const auto id = parse_integer<uint64_t>(line.substr(kRowStart.size(), kIdDigits), 16);
    found_.emplace_back(id.value_or(0), Place{line.data() - text.data(), std::ssize(line)});
    if (const Field time = Field(&json)["created"]) created_ = time.integer(0, std::numeric_limits<int64_t>::max());
  });
  size_ = std::ssize(text);
  ends_in_line_ = !text.empty() && !text.ends_with('\n');
}

void BatchOutput::expect(std::vector<uint64_t> ids) {
  ids_ = std::move(ids);
  places_.resize(ids_.size());
  std::unordered_map<uint64_t, Place> by_id(found_.begin(), found_.end());
  for (size_t row = 0; row < ids_.size(); ++row) {
    if (const auto found = by_id.extract(ids_[row])) places_[row] = found.mapped();
  }
  if (!by_id.empty()) {
    fail(
        "{} holds {} replies to other requests, or from another model, release or flags; name another file, or remove "
        "it",
        path_.string(), by_id.size());
  }
  found_ = {};
}

void BatchOutput::add(size_t row, const Json& fields) {
  // A torn row stays until the end, on a line of its own.
  const std::string gap = std::exchange(ends_in_line_, false) ? "\n" : "";
  const std::string line = fmt::format("{}{:016x}\",{}", kRowStart, ids_[row], to_text(fields).substr(1));
  file_->append(gap + line + "\n");
  places_[row] = {size_ + std::ssize(gap), std::ssize(line)};
  size_ += std::ssize(gap) + std::ssize(line) + 1;
}

void BatchOutput::finish() {
  int64_t end = 0;
  const auto follows = [&end](const Place& place) {
    return std::exchange(end, place.offset + place.length + 1) == place.offset;
  };
  if (std::ranges::all_of(places_, follows) && end == size_ && !ends_in_line_) return;
  AtomicFile sorted(path_);
  {
    const MappedFile mapped(path_);
    if (std::ssize(mapped.bytes()) != size_) fail("{} was changed during the batch; run it again", path_.string());
    for (const auto& [offset, length] : places_) {
      sorted.write(mapped.bytes().data() + offset, length);
      sorted.write("\n", 1);
    }
  }
  file_.reset();  // Windows cannot replace a file that is open
  sorted.commit();
}

}  // namespace quern::cli
