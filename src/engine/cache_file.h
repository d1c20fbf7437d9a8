// The prefix cache in a file. Version 1, all little-endian:
//
//     "QUERNKV\0", u32 version, u64 fingerprint of the model and the layout of its state, u32 entries
//     each entry: u32 tokens shared with the entry before, u32 further tokens, those as i32, then for each of its
//     pieces
//                 u32 number within its pool; a number that is new is followed by the piece's bytes
//     u64 checksum of all that
#pragma once

#include <filesystem>

#include "engine/prefix_cache.h"

namespace quern {

class CacheFile {
 public:
  CacheFile(const Program& program, const Capacity& capacity, Backend& backend, StateStore& store, PrefixCache& cache);

  // The file appears only when it is whole.
  void save(const std::filesystem::path& path) const;
  // Adds as many of the file's states as there is room for. Fails if it is damaged or comes from another model.
  void load(const std::filesystem::path& path) const;

 private:
  int context_;
  Backend& backend_;
  StateStore& store_;
  PrefixCache& cache_;
  uint64_t fingerprint_;
};

}  // namespace quern
