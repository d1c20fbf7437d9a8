// The launches of a graph, while they are being collected.
#pragma once

#include <memory>
#include <vector>

#include "backends/gpu/device.h"

namespace quern::gpu {

class Recording {
 public:
  // What the last launch can do for a matmul that follows, which then needs no launch to quantize its inputs.
  struct Offer {
    const Batch* batch = nullptr;
    Output* output = nullptr;  // it can quantize these results as it makes them
    int width = 0;
    ReduceArgs* reduce = nullptr;  // it can take a whole row in each block, and then quantize any value
  };

  // After the launches before `end`, the host runs an op.
  struct Pause {
    size_t end;
    size_t op;
  };

  // The arguments can still be changed through the result.
  template <class Args>
  Args& add(Kernel kernel, Grid grid, const Args& arguments, int shared_bytes = 0) {
    const auto copy = std::make_shared<Args>(arguments);
    arguments_.push_back(copy);
    launches_.push_back({kernel, grid, shared_bytes, copy.get()});
    offer_ = {};
    return *copy;
  }

  // An offer holds only for the next op, since the one after has the same scratch.
  void begin_op(size_t op) {
    if (op != offering_op_ + 1) offer_ = {};
    op_ = op;
  }
  void offer(const Offer& offer) {
    offer_ = offer;
    offering_op_ = op_;
  }
  Offer offer_for(const Batch* batch) const { return offer_.batch == batch ? offer_ : Offer{}; }

  void pause() { pauses_.push_back({launches_.size(), op_}); }

  const std::vector<Pause>& pauses() const { return pauses_; }
  std::vector<Launch>& launches() { return launches_; }

 private:
  std::vector<Launch> launches_;
  std::vector<std::shared_ptr<void>> arguments_;
  std::vector<Pause> pauses_;
  Offer offer_;
  size_t op_ = 0;
  size_t offering_op_ = 0;
};

}  // namespace quern::gpu
