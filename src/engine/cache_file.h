// The prefix cache in a file. Version 2, all little-endian:
//
//     "QUERNKV\0", u32 version
//     u64 fingerprint, u64 stamp of the model's files, u64 hash of all its weights or 0, u32 entries
//     each entry: its owner's 16 bytes, u32 tokens shared with the entry before, u32 further tokens, those as i32,
//                 then for each of its state blocks its u32 number within its pool, and after a new number the state
//                 block's bytes
//     u64 XXH3 of all that
//
// Version 1 has no stamp, hash or owners, its fingerprint leaves out the ops' settings, and its checksum is not XXH3.
#pragma once

#include <filesystem>

#include "engine/prefix_cache.h"
#include "program/identity.h"

namespace quern {

// Whether a file begins as a saved cache does.
bool is_cache_file(const std::filesystem::path& path);

class CacheFile {
 public:
  // All of these must outlive it. It reads nothing until it is used.
  CacheFile(const Program& program, const WeightFiles& files, const Capacity& capacity, Backend& backend,
            StateStore& store, PrefixCache& cache);

  // Of the program's settings, a row of each matrix, the back end's arithmetic and the types of the cache.
  uint64_t fingerprint();
  uint64_t stamp() const { return files_.stamp(); }

  // The file appears only when it is whole, and only its owner may read it.
  void save(const std::filesystem::path& path);
  // Adds as many of the file's states as there is room for. Fails if it is damaged or comes from another model.
  void load(const std::filesystem::path& path);

 private:
  template <class SomeHash>
  uint64_t layout_and_rows() const;
  uint64_t weights_hash();
  bool has_weights(uint64_t saved_stamp, uint64_t saved_hash);

  const Program& program_;
  const WeightFiles& files_;
  const Capacity& capacity_;
  Backend& backend_;
  StateStore& store_;
  PrefixCache& cache_;
  std::optional<uint64_t> fingerprint_;
  std::optional<uint64_t> weights_hash_;
};

}  // namespace quern
