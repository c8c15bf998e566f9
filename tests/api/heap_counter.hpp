#pragma once

#include <cstddef>

namespace harness {

// How often any code in the process has asked malloc or its relatives for memory. It stays zero
// without glibc, and under a sanitizer.
size_t heap_allocation_count();
// The sum of what it has asked for.
size_t heap_allocated_bytes();

}  // namespace harness
