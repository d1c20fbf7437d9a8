#pragma once

#include <filesystem>
#include <functional>
#include <set>
#include <string>

#include "backends/cpu/cpu_backend.h"
#include "backends/pipeline/ring.h"
#include "engine/engine.h"
#include "hub/resolve.h"
#include "models/drafters/drafters.h"
#include "models/vision/vision_model.h"
#include "runtime/devices.h"

namespace quern {

// Where a model comes from: `path` or `hub` is set.
struct ModelSource {
  std::string path;  // a GGUF file or a checkpoint's folder
  hub::Request hub;
  gguf::Metadata keys;  // that replace or add to the file's

  bool is_given() const { return !path.empty() || !hub.repo.empty(); }
  // The GGUF file, downloaded or converted if need be.
  std::filesystem::path resolve() const;
};

// The weights that may draft tokens. A named file comes first, then the model's own MTP head, and then a drafter from
// the model's repository.
struct DraftOptions {
  ModelSource source;
  bool automatic = false;     // take any that is at hand and works, or else none
  std::set<DraftKind> kinds;  // or take one of these, and fail if there is none
  bool off = false;           // take not even the named file
};

struct AdapterSource {
  std::string path;  // a GGUF file or a PEFT folder
  float scale = 1;
};

// What lets a model take pictures.
struct ProjectorOptions {
  enum class Search {
    kNone,
    kIfFree,  // the one that comes with the model, if it fits and keeps the model on its GPU
    kAlways,
  };

  std::string path;  // a GGUF file, or a checkpoint's folder; it comes before any search
  Search search = Search::kNone;
  PictureTokenLimits limits;
};

struct ModelOptions {
  ModelSource source;
  DraftOptions draft;
  ProjectorOptions projector;
  std::vector<AdapterSource> adapters;
  KeyOverrides overrides;
  CpuOptions cpu;
  DeviceOptions device;
  EngineOptions engine;
  bool with_tokenizer = true;
  pipeline::Ring* ring = nullptr;  // if the layers are shared with other processes; it must outlive the model
  int ranks_on_machine = 1;
  std::function<void(std::string_view)> warn = [](std::string_view) {};
};

}  // namespace quern
