// The ops that users register.
#pragma once

#include "interface/device.hpp"

namespace kerf::impl {

size_t custom_op_count();

// The back end that runs those with a kernel for this engine. It lives as long as the process.
const Backend& custom_kernels_for(const Engine& engine);

}  // namespace kerf::impl
