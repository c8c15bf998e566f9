// Makes a failing graph small.
#pragma once

#include "case/case.hpp"

namespace benchdnn::random {

// Keeps each simplification under which `still_fails` holds. It is also asked about invalid graphs.
Case shrink(Case graph, const std::function<bool(const Case&)>& still_fails);

}  // namespace benchdnn::random
