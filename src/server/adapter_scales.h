#pragma once

#include <mutex>

#include "program/program.h"
#include "server/json.h"

namespace quern::server {

// The scales of the LoRA adapters for requests that give none. Any thread may use it.
class AdapterScales {
 public:
  explicit AdapterScales(std::span<const LoadedAdapter> adapters);

  // Both take llama-server's list of ids and scales, in which an adapter that is left out has the scale 0.
  std::vector<float> of_request(const Field& list) const;
  void set_defaults(const Field& list);

  std::string describe() const;

 private:
  std::vector<float> read(const Field& list) const;
  std::vector<float> defaults() const;

  std::span<const LoadedAdapter> adapters_;
  mutable std::mutex mutex_;
  std::vector<float> defaults_;
};

}  // namespace quern::server
