// Reads the values of flags. Each function throws an Error that quotes what it could not read.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "base/split.h"

namespace quern::cli {

// Without the white space around it.
std::string trimmed(std::string_view text);

// What stands between commas, trimmed, and without empty items.
std::vector<std::string> to_words(std::string_view list);

// llama.cpp's words for on and off, in any case.
bool to_switch(std::string text);
int64_t to_integer(std::string_view text, int64_t min, int64_t max = std::numeric_limits<int>::max());
// Infinity is a number here; NaN is not.
float to_real(const std::string& text);
// Numbers and ranges between commas: "1,2", "1-4", "0-512+128", "1-64*2".
std::vector<int> to_integers(std::string_view text, int min);
std::string one_of(const std::string& text, std::initializer_list<std::string_view> choices);

// Expands \n, \r, \t, \', \", \\ and \xHH. Any other backslash stays.
std::string unescape(std::string_view text);

}  // namespace quern::cli
