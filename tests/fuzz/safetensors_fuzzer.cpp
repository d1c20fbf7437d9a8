#include "base/bits.h"
#include "convert/safetensors.h"
#include "fuzz/driver.h"

namespace quern::fuzz {
namespace {

constexpr size_t kDataBytes = 64;

void read(const std::filesystem::path& path) {
  convert::Safetensors files;
  files.add_file(path);
  for (const auto& [name, tensor] : files.tensors()) {
    const std::span<const uint8_t> whole = tensor.file->bytes();
    const size_t offset = tensor.bytes.data() - whole.data();
    expect(offset <= whole.size() && tensor.bytes.size() <= whole.size() - offset, "a tensor lies inside its file");
    if (!tensor.type) continue;
    double bytes = type_info(*tensor.type).block_bytes;
    for (const int64_t size : tensor.shape) bytes = size == 0 ? 0 : bytes * size;
    expect(bytes == tensor.bytes.size(), "a tensor's bytes match its shape");
  }
}

}  // namespace

std::vector<std::string> seeds() {
  return {R"( {"__metadata__": {"format": "pt"}, "a": {"dtype": "F32", "shape": [2, 4], "data_offsets": [0, 32]}})",
          R"( {"b": {"dtype": "BF16", "shape": [8], "data_offsets": [0, 16]},
               "c": {"dtype": "F16", "shape": [], "data_offsets": [16, 18]},
               "d": {"dtype": "I64", "shape": [0, 3], "data_offsets": [24, 24]}})",
          std::string("\2\0\0\0\0\0\0\0{}", 10)};
}

// An input that starts with a space is only the header, and gets the right length.
void feed(std::string_view input) {
  if (!input.starts_with(' ')) return read(as_file(input));
  std::string length(sizeof(uint64_t), 0);
  write_as<uint64_t>(length.data(), input.size() - 1);
  read(as_file(length.append(input.substr(1)), kDataBytes));
}

}  // namespace quern::fuzz
