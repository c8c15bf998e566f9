// Ops and attributes as the C API shows them.
#pragma once

#include <kerf/c/inspect.h>

#include <vector>

#include "interface/graph.hpp"

struct kerf_op_list {
  explicit kerf_op_list(std::vector<kerf::impl::Op> all);
  kerf_op_list(const kerf_op_list&) = delete;
  kerf_op_list& operator=(const kerf_op_list&) = delete;

  std::vector<kerf_op> ops;
  std::vector<const kerf_op*> pointers;
};

namespace kerf::impl {

AttrValue value_of(const kerf_attr& attr);

}  // namespace kerf::impl
