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
    kGeluErf,  // exact, where kGelu is the tanh approximation
    kReluSquared,
    kSoftplus,
    kClamp,        // to [-limit, limit]
    kClampedSilu,  // silu(min(x, limit))
    kOaiGate,      // gpt-oss's SwiGLU: g * sigmoid(1.702 g), with g = min(x, limit)
    kOaiUp,        // and its other factor: kClamp, plus 1
  };
  static constexpr int kKinds = kOaiUp + 1;

  Kind kind = kNone;
  float limit = 0;
};

}  // namespace quern
