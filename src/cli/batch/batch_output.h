// The file of a batch's results, which is also all that a run needs to go on after a break.
#pragma once

#include <filesystem>
#include <optional>

#include "base/os/writable_file.h"
#include "server/json.h"

namespace quern::cli {

class BatchOutput {
 public:
  // Locks the file. Fails if it holds anything but a batch's rows.
  explicit BatchOutput(std::filesystem::path path);

  // The time that the file's replies were given, if it has any.
  std::optional<int64_t> created() const { return created_; }
  // Gives each row of the input its id. Fails if the file has replies to other requests, which would be lost.
  void expect(std::vector<uint64_t> ids);

  // Rows that failed are not done.
  bool is_done(size_t row) const { return places_[row].length > 0; }
  // Puts the row's id before `fields`, and appends it in one write.
  void add(size_t row, const server::Json& fields);
  // Once every row is there, writes them in the input's order.
  void finish();

 private:
  struct Place {
    int64_t offset = 0;
    int64_t length = 0;
  };

  std::filesystem::path path_;
  std::optional<WritableFile> file_;
  int64_t size_ = 0;
  bool ends_in_line_ = false;
  std::optional<int64_t> created_;
  std::vector<std::pair<uint64_t, Place>> found_;  // the replies that were there, by id
  std::vector<uint64_t> ids_;
  std::vector<Place> places_;
};

}  // namespace quern::cli
