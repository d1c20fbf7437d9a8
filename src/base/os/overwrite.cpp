#include "base/os/overwrite.h"

#include "base/error.h"
#include "base/os/mapped_file.h"

namespace quern {

void check_distinct(const std::filesystem::path& output, const std::filesystem::path& input) {
  std::error_code absent;
  if (std::filesystem::equivalent(output, input, absent)) {
    fail("writing {} would overwrite the input {}; choose another name", output.string(), input.string());
  }
}

void check_same_kind(const std::filesystem::path& output, std::string_view magic, std::string_view kind) {
  std::error_code absent;
  if (!std::filesystem::is_regular_file(output, absent)) return;
  const MappedFile file(output);
  const std::string_view bytes(reinterpret_cast<const char*>(file.bytes().data()), file.bytes().size());
  if (!bytes.empty() && !bytes.starts_with(magic)) {
    fail("{} exists and is not {}, so it is left as it is; choose another name or remove it", output.string(), kind);
  }
}

}  // namespace quern
