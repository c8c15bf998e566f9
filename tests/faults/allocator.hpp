// An engine's allocator that is counted with the heap, and fails when Kerf's own allocations may.
#pragma once

#include <kerf/kerf.hpp>
#include <new>

#include "faults/heap.hpp"

namespace faults {

struct Allocator final : kerf::allocator {
  static constexpr std::align_val_t kAlignment{256};

  void* allocate(size_t bytes, size_t /*alignment*/) override {
    if (Saboteur::refuses_for_kerf()) return nullptr;
    void* data = operator new(bytes, kAlignment);
    live_bytes += bytes;
    return data;
  }

  void deallocate(void* data, size_t bytes) noexcept override {
    live_bytes -= bytes;
    operator delete(data, kAlignment);
  }

  size_t live_bytes = 0;
};

}  // namespace faults
