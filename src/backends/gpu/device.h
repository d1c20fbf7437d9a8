// The contract between the program and a GPU module, which is loaded at run time. A module holds the kernels and a thin
// layer over its vendor's runtime; all planning is on this side.
#pragma once

#include <cstdint>
#include <string>
#include <utility>

#include "backends/gpu/arguments.h"

namespace quern::gpu {

struct Grid {
  int x = 1;
  int y = 1;
  int z = 1;
};

struct DeviceInfo {
  char name[256];
  int warp_lanes;
  int multiprocessors;
  int shared_bytes;         // the most that a block may have
  bool flushes_subnormals;  // of F16, in the matrix instructions
  bool shares_host_memory;
  int64_t total_bytes;
  double bytes_per_second;  // 0 if it is not known
  int64_t max_allocation = INT64_MAX;
  bool plain_matmuls;  // they have no large tile, no split-K, and quantize neither their inputs nor their results
};

// Every block has kBlockThreads threads.
struct Launch {
  Kernel kernel;
  Grid grid;
  int shared_bytes;       // beyond the kernel's own
  const void* arguments;  // the kernel's struct from arguments.h
};

enum class Direction { kToDevice, kToHost, kOnDevice };

// Work is queued and runs in order. After a fault, calls do nothing and `finish` names it, for good.
class Device {
 public:
  virtual ~Device() = default;

  // Before any other call from a thread.
  virtual void enter() = 0;
  virtual const DeviceInfo& info() const = 0;
  virtual int64_t free_bytes() = 0;

  // Null if there is too little, which is not a fault. Host memory is pinned.
  virtual void* allocate(int64_t bytes, bool on_host) = 0;
  virtual void release(void* memory, bool on_host) = 0;
  virtual void* address_for_kernels(void* pinned) { return pinned; }
  virtual void clear(void* memory, int64_t bytes) = 0;
  virtual void copy(void* to, const void* from, int64_t bytes, Direction direction) = 0;

  // Returns the number of a graph of these launches. Each may start early; see kernels/list.h.
  virtual int record(const Launch* launches, int count) = 0;
  virtual void replay(int graph) = 0;
  virtual void forget_graphs() = 0;

  // Waits for all the work. Returns null, or what went wrong.
  virtual const char* finish() = 0;
};

// A module of another build would read arguments wrongly, so the number changes whenever these headers do.
inline constexpr int kModuleVersion = 5;

// What a module's one function, `quern_gpu_module`, returns.
struct Module {
  int version;
  // On failure these set `reason`, and return 0 or null. A count of -1 says that there may be devices, but that their
  // driver cannot be used.
  int (*count)(bool hardware_only, const char** reason);
  Device* (*open)(int index, const char** reason);
  // How many of the first devices are of the best kind that there is, such as discrete cards. Null if all are.
  int (*count_best)();
};

// For a module's reasons. The text lasts until the thread's next one.
inline const char* kept_reason(std::string text) {
  thread_local std::string last;
  last = std::move(text);
  return last.c_str();
}

}  // namespace quern::gpu
