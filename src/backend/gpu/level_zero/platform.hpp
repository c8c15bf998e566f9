// The GPUs of all Level Zero drivers. This header needs none of Level Zero's.
#pragma once

#include "compiler/accelerator.hpp"

namespace kerf::impl::level_zero {

Census count_devices();
const DeviceFacts& device_facts(size_t index);
// In the caller's context, or in Kerf's own if that is null.
Accelerator& open_device(size_t index, void* context);

}  // namespace kerf::impl::level_zero
