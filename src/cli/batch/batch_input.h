// A file of requests in OpenAI's batch format. Only an index of it is held in memory.
#pragma once

#include <array>
#include <filesystem>

#include "base/os/mapped_file.h"
#include "server/json.h"

namespace quern::cli {

struct BatchRequest {
  server::Json custom_id;  // null if the line has none
  std::string url;
  server::Json body;
  std::string fault;  // if the line is no request
};

class BatchInput {
 public:
  explicit BatchInput(const std::filesystem::path& path);

  size_t size() const { return rows_.size(); }
  BatchRequest request(size_t row) const;
  // Of its id, route and body, however they are spaced. It differs between all rows.
  uint64_t hash(size_t row) const { return rows_[row].hash; }
  // The rows in an order in which prompts that begin alike are neighbours.
  std::vector<size_t> by_prefix() const;

 private:
  // Hashes of ever longer starts of a prompt, each a quarter longer than the last, from 32 bytes to 200 KB.
  using PrefixKey = std::array<uint16_t, 40>;
  struct Row {
    std::string_view text;
    int64_t line = 0;
    int64_t first_line = 0;  // with the same custom_id, if that is another
    uint64_t hash = 0;
    PrefixKey key = {};
  };

  MappedFile file_;
  std::string decoded_;  // the whole file, if it is not in UTF-8
  std::vector<Row> rows_;
};

}  // namespace quern::cli
