// What goes round the ring. Rank 0 starts every message, and each rank adds its answer and passes it on.
//
//     kGreet     | signature |                      each adds its description and its state format
//     kSurvey    | capacity |                       each adds a PartMemory
//     kLoad      | capacity |
//     kStep      | step | rows |                    each replaces the rows with its own
//     kSave      | pool | id |                      each adds its bytes of the state block
//     kRestore   | pool | id | bytes | bytes ...    each takes its bytes from the end
//     kStop
//
// All ranks run the same version, so numbers and plain structs go as they lie in memory.
#pragma once

#include <span>
#include <string>

#include "backends/pipeline/ring.h"
#include "base/bits.h"
#include "program/step.h"

namespace quern::pipeline {

enum class Kind : int32_t { kGreet, kSurvey, kLoad, kStep, kSave, kRestore, kStop };

// Written at its end, and read from its start.
class Message {
 public:
  explicit Message(Kind kind) { add(kind); }
  explicit Message(Bytes bytes) : bytes_(std::move(bytes)) {}

  template <class Item>
  Message& add(const Item& item) {
    return append(std::span(&item, 1));
  }
  template <class Items>
  Message& add_list(const Items& items) {
    add(items.size()).append(items);
    bytes_.resize(round_up(bytes_.size(), 4));  // so that lists can be read in place
    return *this;
  }
  template <class Items>
  Message& append(const Items& items) {
    const auto* first = reinterpret_cast<const uint8_t*>(items.data());
    bytes_.insert(bytes_.end(), first, first + std::span(items).size_bytes());
    return *this;
  }
  Message& add_step(const Step& step);

  template <class Item>
  Item read() {
    return read_as<Item>(next(sizeof(Item)));
  }
  template <class Item>
  std::span<const Item> read_list() {
    const auto count = read<size_t>();
    return {reinterpret_cast<const Item*>(next(round_up(count * sizeof(Item), 4))), count};
  }
  std::string read_text();
  // The step points into the message. The unread rest holds its inputs, `input_width` floats for each token.
  void read_step(Step& step, int input_width);

  std::span<const uint8_t> unread() const { return std::span(bytes_).subspan(read_); }
  void drop_last(size_t count) { bytes_.resize(bytes_.size() - count); }
  Bytes release() { return std::move(bytes_); }

 private:
  const uint8_t* next(size_t count);

  Bytes bytes_;
  size_t read_ = 0;
};

}  // namespace quern::pipeline
