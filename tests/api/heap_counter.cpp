#include "api/heap_counter.hpp"

#include <atomic>
#include <cerrno>

namespace {
std::atomic<size_t> count;
std::atomic<size_t> total;

[[maybe_unused]] void note(size_t bytes) {
  count += 1;
  total += bytes;
}
}  // namespace

size_t harness::heap_allocation_count() { return count; }
size_t harness::heap_allocated_bytes() { return total; }

#if defined(__GLIBC__) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
// A program's own definitions take the place of glibc's in every library that it loads.
#pragma GCC visibility push(default)
extern "C" {

void* __libc_malloc(size_t bytes);
void* __libc_calloc(size_t items, size_t bytes);
void* __libc_realloc(void* data, size_t bytes);
void* __libc_memalign(size_t alignment, size_t bytes);

void* malloc(size_t bytes) noexcept {
  note(bytes);
  return __libc_malloc(bytes);
}

void* calloc(size_t items, size_t bytes) noexcept {
  note(items * bytes);
  return __libc_calloc(items, bytes);
}

void* realloc(void* data, size_t bytes) noexcept {
  note(bytes);
  return __libc_realloc(data, bytes);
}

void* memalign(size_t alignment, size_t bytes) noexcept {
  note(bytes);
  return __libc_memalign(alignment, bytes);
}

void* aligned_alloc(size_t alignment, size_t bytes) noexcept { return memalign(alignment, bytes); }

int posix_memalign(void** data, size_t alignment, size_t bytes) noexcept {
  *data = memalign(alignment, bytes);
  return *data != nullptr ? 0 : ENOMEM;
}
}
#pragma GCC visibility pop
#endif
