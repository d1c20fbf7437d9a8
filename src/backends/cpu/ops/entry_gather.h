// Copies entries of a sparse cache into the form that attention's GEMMs read, as if they were one page.
#pragma once

#include <array>
#include <span>

#include "backends/cpu/workspace.h"

namespace quern::cpu {

class EntryGather {
 public:
  // Keys are transposed in squares of this many features, and so need room for a multiple of it.
  static constexpr int kSquare = kPageTokens;

  // Elements are F16 where the cache has that type, and otherwise floats.
  struct Page {
    void* keys;              // [feature][entry]
    void* values = nullptr;  // [strip][entry][feature], if they are wanted
    int strip_width = 0;
  };

  // Takes a part of each thread's scratch from `own`.
  EntryGather(const KvPages& pages, const Workspace& workspace, Offsets& own);

  // The entries are those that were stored at `positions`, at most kPageTokens.
  void gather(const Span& span, int head, std::span<const int> positions, const Page& out, int thread) const;

 private:
  struct Entries {
    std::array<const uint8_t*, kPageTokens> rows;
    int count;
    int element_bytes;

    // Some features of each row, to rows of `out_width` elements.
    void copy(int first, int features, uint8_t* out, int out_width) const;
  };

  // `offset` is that of the part within a head. A quantized part is expanded into the scratch.
  Entries find(const KvPages::Part& part, int64_t offset, const Span& span, int head, std::span<const int> positions,
               int thread) const;

  const KvPages& pages_;
  const Workspace& work_;
  int64_t square_offset_;
  int64_t codes_offset_;
  int64_t scales_offset_;
  int64_t floats_offset_;
};

}  // namespace quern::cpu
