// The formulas of program/ops.h, on the features of one token.
#pragma once

#include <span>
#include <vector>

#include "program/program.h"

namespace quern::reference {

using Row = std::vector<double>;

// The `index`th run of `width` numbers.
template <class Numbers>
auto part(Numbers& numbers, int index, int width) {
  return std::span(numbers).subspan(static_cast<size_t>(index) * width, width);
}

double sigmoid(double x);
double softplus(double x);
double activate(double x, Activation activation);
double dot(std::span<const double> a, std::span<const double> b);
Row softmax(Row scores);

// Each of these works in place on one run of features.
void normalize(std::span<double> x, const Norm& norm, const Program& program, int run = 0);
void rotate(std::span<double> x, const Rope& rope, int position, const Coordinates& coordinates);
// The orthonormal Walsh-Hadamard transform of each `block` features, which is its own inverse.
void hadamard(std::span<double> x, int block);
// Loses what caching `x` as `type` would lose. Q4_0 is rounded between two transforms of `hadamard_block`.
void round_to(std::span<double> x, WeightType type, int hadamard_block);

Row rotated(std::span<const double> x, const Rotation& rotation, const Program& program);

Row decode_row(const Tensor& tensor, int64_t row);
// The matrix meets as many of x's first features as it has columns.
Row multiply(const Tensor& matrix, std::span<const double> x);

}  // namespace quern::reference
