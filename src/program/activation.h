#pragma once

namespace quern {

// A function of each element.
struct Activation {
  enum Kind {
    kNone,
    kSilu,
    kGelu,
    kSigmoid,
    kSoftCap,  // limit * tanh(x / limit)
    kSitu,     // the same, times sigmoid(x)
  };
  Kind kind = kNone;
  float limit = 0;
};

}  // namespace quern
