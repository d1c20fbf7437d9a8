// Limits that turn a runaway template into an Error. Templates come with downloaded files, so none is trusted to end.
#pragma once

#include <cstddef>
#include <functional>

namespace quern::jinja {

inline constexpr size_t kMaxSourceBytes = size_t{1} << 20;
inline constexpr int kMaxSyntaxDepth = 100;       // brackets and blocks within each other
inline constexpr int kMaxExpressionHeight = 400;  // the operators in a chain such as a + b + c
inline constexpr int kMaxValueDepth = 200;        // lists and dictionaries within each other

// What one rendering may use.
struct Limits {
  size_t steps = 50'000'000;                // a step is one operation, one item visited, or a short run of bytes copied
  int depth = 1000;                         // expressions, blocks and macro calls in progress
  size_t text_bytes = size_t{64} << 20;     // any one string, the output included
  size_t memory_bytes = size_t{512} << 20;  // all values alive at one time
  // Some templates look at every message for each message, so the longest list given adds this many steps for each
  // pair of its items.
  size_t steps_per_pair = 16;
  size_t max_paired_items = 10'000;
};

// While a Budget exists, work on its thread is charged to it. It is found through the thread, not passed around, since
// nearly every function that touches a value does some work.
class Budget {
 public:
  explicit Budget(const Limits& limits);
  ~Budget();
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;

  static void spend(size_t steps = 1);
  static void spend_on_copy(size_t bytes) { spend(1 + bytes / 64); }
  static void spend_on_scan(size_t bytes) { spend(1 + bytes / 8); }
  static void check_text_size(size_t bytes);
  static void check_room(size_t bytes);

  // While one exists, a long rendering on its thread asks `wanted` now and then, and fails once that says no.
  class Watch {
   public:
    explicit Watch(std::function<bool()> wanted);
    ~Watch();
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;

   private:
    std::function<bool()> outer_;
  };

  // One level of recursion.
  class Level {
   public:
    Level();
    ~Level();
    Level(const Level&) = delete;
    Level& operator=(const Level&) = delete;
  };

  // Memory that counts against the limit until this is destroyed, which must be before the Budget is.
  class Memory {
   public:
    explicit Memory(size_t bytes);
    ~Memory();
    Memory(const Memory&) = delete;
    Memory& operator=(const Memory&) = delete;

    void grow_to(size_t bytes);

   private:
    Budget* budget_;
    size_t bytes_ = 0;
  };

 private:
  Limits limits_;
  Budget* outer_;
  size_t steps_ = 0;
  size_t memory_ = 0;
  int depth_ = 0;
};

}  // namespace quern::jinja
