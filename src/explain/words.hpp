// The words that the three forms of an explanation share.
#pragma once

#include <string>
#include <string_view>

#include "explain/explanation.hpp"

namespace kerf::impl {

const char* runner_name(kerf_runner runner);
const char* fate_name(kerf_op_fate fate);
const char* kernel_kind_name(kerf_kernel_kind kind);

// "cuda:0", or "cuda" until the device is known.
std::string to_text(const EngineName& engine);
// "1.5 MB"
std::string bytes_in_words(size_t bytes);
// How many partitions and ops there are, and the memory if any is compiled.
std::string summary_in_words(const Explanation& explanation);
// Who runs it, as in "cpu:0, matmul" or "mine on cuda:0, dense_relu".
std::string place_in_words(const ExplainedPartition& partition);
// Of a compiled one: its kernel kind and memory.
std::string kernel_in_words(const ExplainedPartition& partition);

// With U+FFFD for each byte that is not UTF-8.
std::string valid_utf8(std::string_view text);
// The same on one line, which neither a terminal nor XML takes for anything but text.
std::string printable(std::string_view text);

}  // namespace kerf::impl
