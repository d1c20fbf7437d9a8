#include "gguf/reader.h"

#include <algorithm>
#include <bit>

#include "base/bits.h"
#include "base/error.h"
#include "gguf/layout.h"
#include "gguf/ollama_names.h"

namespace quern::gguf {
namespace {

// Far above any real model, and low enough that no product or sum of sizes overflows.
constexpr int64_t kMaxBytes = int64_t{1} << 50;

// Reads the header from front to back and never past the end of the file.
class Cursor {
 public:
  explicit Cursor(std::span<const uint8_t> bytes) : bytes_(bytes) {}

  size_t position() const { return at_; }

  // Checks a count from the file before anything is allocated for it.
  void expect_room(uint64_t count, size_t bytes_each) const {
    if (count > (bytes_.size() - at_) / bytes_each) {
      fail("the file ends inside its header, after {} bytes; the download is incomplete or damaged", bytes_.size());
    }
  }

  template <class T>
  T read() {
    if constexpr (std::is_same_v<T, std::string>) {
      const auto size = read<uint64_t>();
      return {reinterpret_cast<const char*>(take(size)), size};
    } else if constexpr (std::is_same_v<T, bool>) {
      return *take(1) != 0;
    } else {
      return read_as<T>(take(sizeof(T)));
    }
  }

  template <class T>
  std::vector<T> read_array() {
    const auto count = read<uint64_t>();
    expect_room(count, std::is_same_v<T, std::string> ? sizeof(uint64_t) : sizeof(T));
    std::vector<T> values;
    values.reserve(count);
    for (uint64_t i = 0; i < count; ++i) values.push_back(read<T>());
    return values;
  }

 private:
  const uint8_t* take(uint64_t count) {
    expect_room(count, 1);
    at_ += count;
    return bytes_.data() + at_ - count;
  }

  std::span<const uint8_t> bytes_;
  size_t at_ = 0;
};

template <size_t Index = 0>
Value read_value(Cursor& cursor, const std::string& key, uint32_t type, bool array) {
  if constexpr (Index == kScalarKinds) {
    fail("key {} has the unknown value type {}", describe(key), type);
  } else {
    using T = std::variant_alternative_t<Index, Value>;
    if (type != scalar_type(Index)) return read_value<Index + 1>(cursor, key, type, array);
    return array ? Value(cursor.read_array<T>()) : Value(cursor.read<T>());
  }
}

void check_magic(std::span<const uint8_t> bytes) {
  const std::string_view start(reinterpret_cast<const char*>(bytes.data()), std::min<size_t>(bytes.size(), 256));
  if (start.starts_with(kMagic)) return;
  if (kMagic.starts_with(start)) fail("the file has only {} bytes; the download is incomplete", start.size());
  if (start.starts_with("version https://git-lfs")) {
    fail("not a GGUF file but a Git LFS pointer; run `git lfs pull` to get the model");
  }
  const size_t first = start.find_first_not_of(" \t\r\n\xEF\xBB\xBF");
  if (first != std::string_view::npos && start[first] == '<') {
    fail("not a GGUF file but a web page; download the file itself, not the page that shows it");
  }
  if (start.size() > 10 && start.substr(8, 2) == "{\"") {
    fail("not a GGUF file but a safetensors file; give the folder that holds it");
  }
  fail("not a GGUF file");
}

void check_version(uint32_t version) {
  if (version == 2 || version == kVersion) return;  // version 3 only added big-endian files
  if (version != 0 && (version & 0xFFFF) == 0) fail("big-endian GGUF files are not supported");
  fail("GGUF version {} is not supported (2 and 3 are)", version);
}

struct Record {
  Tensor tensor;
  int64_t offset = 0;
};

Record read_record(Cursor& cursor) {
  Record record;
  Tensor& tensor = record.tensor;
  tensor.name = cursor.read<std::string>();
  const auto sizes = cursor.read<uint32_t>();
  if (sizes > tensor.shape.size()) fail("tensor {} has {} dimensions; at most 4 are allowed", tensor.name, sizes);
  int64_t weights = 1;
  for (uint32_t i = 0; i < sizes; ++i) {
    const auto size = cursor.read<int64_t>();
    if (size < 1 || size > kMaxBytes / weights) fail("tensor {} has the impossible size {}", tensor.name, size);
    weights *= tensor.shape[i] = size;
  }
  tensor.type = static_cast<WeightType>(cursor.read<uint32_t>());
  const TypeInfo* info = find_type(tensor.type);
  if (info == nullptr) fail("tensor {} has the unknown type {}", tensor.name, static_cast<uint32_t>(tensor.type));
  if (tensor.columns() % info->block_weights != 0) {
    fail("tensor {} has rows of {} weights, but {} needs a multiple of {}", tensor.name, tensor.columns(), info->name,
         info->block_weights);
  }
  record.offset = cursor.read<int64_t>();
  if (record.offset < 0 || record.offset > kMaxBytes) fail("tensor {} has an impossible offset", tensor.name);
  return record;
}

// Points each tensor at its bytes, once all of them are known to be there.
void place(std::vector<Record>& records, const MappedFile& file, int64_t header_bytes, int64_t alignment) {
  if (alignment < 1 || alignment > (1 << 30) || !std::has_single_bit(static_cast<uint64_t>(alignment))) {
    fail("general.alignment is {}, which is not a power of two", alignment);
  }
  if (records.empty()) return;
  std::vector<const Record*> in_order;
  in_order.reserve(records.size());
  for (const Record& record : records) in_order.push_back(&record);
  std::ranges::sort(in_order, {}, &Record::offset);
  int64_t end = 0;
  for (const Record* record : in_order) {
    if (record->offset % alignment != 0) fail("tensor {} is not aligned to {} bytes", record->tensor.name, alignment);
    if (record->offset < end) fail("tensor {} overlaps the one before it", record->tensor.name);
    end = record->offset + record->tensor.bytes();
  }
  const int64_t start = round_up(header_bytes, alignment);
  if (start + end > std::ssize(file.bytes())) {
    fail("the file should have {} bytes but has {}; the download is incomplete", start + end, file.bytes().size());
  }
  for (Record& record : records) {
    record.tensor.data = file.bytes().data() + start + record.offset;
    record.tensor.file = &file;
  }
}

struct Header {
  Metadata metadata;
  std::vector<Record> records;
};

Header read_header(const MappedFile& file) {
  check_magic(file.bytes());
  Cursor cursor(file.bytes());
  cursor.read<uint32_t>();
  check_version(cursor.read<uint32_t>());
  const auto tensors = cursor.read<uint64_t>();
  const auto keys = cursor.read<uint64_t>();

  Header header;
  for (uint64_t i = 0; i < keys; ++i) {
    auto key = cursor.read<std::string>();
    if (header.metadata.find(key) != nullptr) fail("key {} appears twice", describe(key));
    const auto type = cursor.read<uint32_t>();
    const bool array = type == kArrayType;
    Value value = read_value(cursor, key, array ? cursor.read<uint32_t>() : type, array);
    header.metadata.set(std::move(key), std::move(value));
  }
  for (uint64_t i = 0; i < tensors; ++i) header.records.push_back(read_record(cursor));
  place(header.records, file, cursor.position(),
        header.metadata.integer("general.alignment").value_or(kDefaultAlignment));
  file.release(file.bytes().first(cursor.position()));
  return header;
}

std::string part_suffix(int64_t index, int64_t parts) { return fmt::format("-{:05}-of-{:05}.gguf", index + 1, parts); }

}  // namespace

File::File(const std::filesystem::path& path, const Metadata& overrides) {
  metadata_ = add_part(path);
  const int64_t parts = metadata_.integer("split.count").value_or(1);
  if (parts > 1) open_split(path, parts);
  translate_ollama_names(metadata_, tensors_);
  for (const Tensor& tensor : tensors_) {
    if (!by_name_.emplace(tensor.name, by_name_.size()).second)
      fail("{}: tensor {} appears twice", path.string(), tensor.name);
  }
  for (const auto& [key, value] : overrides.entries()) {
    // Nothing would ever read a key of another architecture.
    const std::string group = key.substr(0, key.find('.')) + ".";
    const auto next = metadata_.entries().lower_bound(group);
    if (next == metadata_.entries().end() || !next->first.starts_with(group))
      fail("cannot override {}: no key of {} starts with '{}'", key, path.string(), group);
    metadata_.set(key, value);
  }
}

const Tensor* File::find(std::string_view name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? nullptr : &tensors_[found->second];
}

Metadata File::add_part(const std::filesystem::path& path) {
  const MappedFile& file = *parts_.emplace_back(std::make_unique<MappedFile>(path));
  try {
    Header header = read_header(file);
    for (Record& record : header.records) tensors_.push_back(std::move(record.tensor));
    return std::move(header.metadata);
  } catch (const Error& error) {
    fail("{}: {}", path.string(), error.what());
  }
}

void File::open_split(const std::filesystem::path& any_part, int64_t parts) {
  const std::string name = any_part.string();
  const std::string suffix =
      part_suffix(std::clamp<int64_t>(metadata_.integer("split.no").value_or(0), 0, parts - 1), parts);
  if (!name.ends_with(suffix)) fail("{} is one of a model's {} parts, so its name must end in {}", name, parts, suffix);
  tensors_.clear();
  parts_.clear();
  for (int64_t index = 0; index < parts; ++index) {
    const std::string path = name.substr(0, name.size() - suffix.size()) + part_suffix(index, parts);
    if (!std::filesystem::exists(path)) fail("part {} of {} of the model is missing: {}", index + 1, parts, path);
    Metadata metadata = add_part(path);
    if (metadata.integer("split.no") != index || metadata.integer("split.count") != parts) {
      fail("{} does not hold part {} of {}", path, index + 1, parts);
    }
    if (index == 0) metadata_ = std::move(metadata);
  }
  const int64_t expected = metadata_.integer("split.tensors.count").value_or(std::ssize(tensors_));
  if (expected != std::ssize(tensors_)) {
    fail("the parts of {} should hold {} tensors but hold {}", name, expected, tensors_.size());
  }
}

}  // namespace quern::gguf
