// Cuts a program in two, for two back ends that work one after the other.
#pragma once

#include <vector>

#include "program/program.h"

namespace quern {

// `first` ends by gathering the values that cross the cut into its `embedding`, and `second` takes them as its `input`.
// Each has only its own caches. Only `first` keeps its layer starts, and can be cut again.
struct Halves {
  Program first;
  Program second;
};

// Drops the caches that none of its ops uses, and renumbers the others.
void keep_own_caches(Program& part);

// `at` is the first op of the second half, and one of `layer_cuts`.
Halves cut(const Program& program, size_t at);

// Entry i is the earliest op at which the program can be cut so that the first half has at least i + 1 layers. Layers
// that share a cache stay together. The last entry leaves only the head. But layers that share a cache with a
// drafter stay with the head, and their entries repeat the last cut before them, or are 0.
std::vector<size_t> layer_cuts(const Program& program);

// Part `index` of `count`, cut between layers so that each multiplies by about as many bytes of weights. Fails if there
// are too few layers.
Program part_of(const Program& program, int index, int count);

}  // namespace quern
