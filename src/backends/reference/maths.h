// The formulas of program/ops.h, on the features of one token.
#pragma once

#include <span>
#include <vector>

#include "program/program.h"

namespace quern::reference {

using Row = std::vector<double>;

double sigmoid(double x);
double softplus(double x);
double activate(double x, Activation activation);
double dot(std::span<const double> a, std::span<const double> b);
Row softmax(Row scores);

// Each of these works in place on one run of features.
void normalize(std::span<double> x, const Norm& norm, const Program& program);
void rotate(std::span<double> x, const Rope& rope, int position);
// Loses what storing `x` as F16 or Q8_0 would lose.
void round_to(std::span<double> x, WeightType type);

Row decode_row(const Tensor& tensor, int64_t row);
// The matrix meets as many of x's first features as it has columns.
Row multiply(const Tensor& matrix, std::span<const double> x);

}  // namespace quern::reference
