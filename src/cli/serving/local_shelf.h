#pragma once

#include <atomic>
#include <set>

#include "base/os/writable_file.h"
#include "cli/serving/presets.h"
#include "cli/serving/serving_flags.h"
#include "server/models/model_pool.h"

namespace quern::cli {

struct ShelfOptions {
  std::filesystem::path folder;
  std::string preset_file;
  std::set<std::string> given;  // the flags on the command line, which no preset overrides
};

// The models on this machine, each with the server's flags and its own.
class LocalShelf final : public server::ModelShelf {
 public:
  // Fails if the preset file is faulty.
  LocalShelf(ServingFlags common, ShelfOptions options);
  ~LocalShelf() override;

  std::vector<hub::LocalModel> scan() override;
  Need need(const hub::LocalModel& model) override;
  std::unique_ptr<server::OpenModel> open(const hub::LocalModel& model, int64_t allowance) override;

  // For the server's end, after which nobody would read a cache that is not in --cache-dir.
  void forget_parked_caches() { parks_ = false; }

 private:
  void apply_presets(std::vector<hub::LocalModel>& models) const;
  ServingFlags flags_for(const hub::LocalModel& model) const;
  std::filesystem::path parking_folder();

  ServingFlags common_;
  ShelfOptions options_;
  std::vector<Preset> presets_;
  // Without --cache-dir, an unloaded model's prefix cache waits here, in a folder that only its owner may enter.
  std::filesystem::path parking_;
  std::optional<WritableFile> parking_lock_;
  std::atomic<bool> parks_ = true;
};

}  // namespace quern::cli
