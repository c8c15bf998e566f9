// Why two ops, or two nodes, were not put together.
#pragma once

#include <kerf/c/explain.h>

#include <string_view>

namespace kerf::impl {

struct Refusal {
  kerf_rule rule = KERF_RULE_NO_PATTERN;
  std::string_view text;  // static, and about "the reader" and "the producer"
};

}  // namespace kerf::impl
