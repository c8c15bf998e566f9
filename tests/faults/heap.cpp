#include "faults/heap.hpp"

#include <execinfo.h>
#include <link.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <new>
#include <span>
#include <string_view>

namespace faults {
namespace {

std::atomic<int64_t> live_blocks, live_bytes, mapped_bytes;
thread_local Saboteur* on_duty = nullptr;

// Where a loaded library's code is.
class Code {
 public:
  explicit Code(const char* library) : library_(library) { dl_iterate_phdr(look_at, this); }
  bool holds(const void* address) const {
    return reinterpret_cast<uintptr_t>(address) - begin_ < bytes_;
  }

 private:
  static int look_at(dl_phdr_info* object, size_t /*size*/, void* result) {
    Code& code = *static_cast<Code*>(result);
    if (std::strstr(object->dlpi_name, code.library_) == nullptr) return 0;
    for (const auto& segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
      if (segment.p_type != PT_LOAD || (segment.p_flags & PF_X) == 0) continue;
      code.begin_ = object->dlpi_addr + segment.p_vaddr;
      code.bytes_ = segment.p_memsz;
    }
    return 1;
  }

  const char* library_;
  uintptr_t begin_ = 0;
  size_t bytes_ = 0;
};

bool is_in_kerf(const void* address) {
  static const Code kerf("/libkerf.so");
  return kerf.holds(address);
}

// The instruction of Kerf that asks, by itself or through the standard library; or null. So the
// tests, oneDNN and the stand-in for CUDA always get their memory.
const void* asker_in_kerf(const void* caller) {
  static const Code standard_library("/libstdc++.so");
  if (standard_library.holds(caller)) {
    std::array<void*, 16> frames{};
    const auto end = frames.begin() + backtrace(frames.data(), frames.size());
    const auto outer = std::find_if_not(std::find(frames.begin(), end, caller), end,
                                        [](void* frame) { return standard_library.holds(frame); });
    caller = outer != end ? *outer : nullptr;
  }
  return is_in_kerf(caller) ? caller : nullptr;
}

std::string_view failed_allocations() {
  const char* given = std::getenv("KERF_FAILED_ALLOCATIONS");
  const std::string_view which = given != nullptr ? given : "instructions";
  if (which == "instructions" || which == "callers" || which == "all") return which;
  std::fputs("KERF_FAILED_ALLOCATIONS must be instructions, callers or all\n", stderr);
  std::abort();
}

void* allocate(const void* caller, size_t bytes, std::align_val_t alignment = {}) {
  if (Saboteur::refuses(caller)) return nullptr;
  void* data = nullptr;
  if (posix_memalign(&data, std::max(static_cast<size_t>(alignment), alignof(std::max_align_t)),
                     std::max<size_t>(bytes, 1)) != 0) {
    return nullptr;
  }
  live_blocks += 1;
  live_bytes += malloc_usable_size(data);
  return data;
}

void* or_throw(void* data) { return data != nullptr ? data : throw std::bad_alloc(); }

void release(void* data) {
  if (data == nullptr) return;
  live_blocks -= 1;
  live_bytes -= malloc_usable_size(data);
  std::free(data);
}

}  // namespace

LiveMemory live_memory() { return {live_blocks, live_bytes, mapped_bytes}; }

Saboteur::Saboteur(Shortage shortage) : shortage_(shortage) {
  struck_.reserve(1 << 17);  // so that it does not grow like a leak
}

void Saboteur::begin_trial(bool repeat) {
  if (repeat) std::erase(struck_, last_);
  position_ = 0;
  has_struck_ = false;
}

Saboteur::Turn::Turn(Saboteur& saboteur) { on_duty = &saboteur; }
Saboteur::Turn::~Turn() { on_duty = nullptr; }

bool Saboteur::refuses(const void* caller) {
  if (on_duty == nullptr) return false;
  const void* asker = asker_in_kerf(caller);
  return asker != nullptr && on_duty->strikes(asker);
}

bool Saboteur::refuses_for_kerf() { return on_duty != nullptr && on_duty->strikes(nullptr); }

bool Saboteur::strikes(const void* asker) {
  if (has_struck_) return shortage_ == Shortage::lasting;
  static const std::string_view which = failed_allocations();
  auto site = reinterpret_cast<uintptr_t>(asker);
  // The depth of the stack tells most callers of a shared function apart, and costs nothing.
  if (which == "callers") site ^= reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) << 32;
  if (which == "all" || asker == nullptr) site = position_++;
  const auto place = std::ranges::lower_bound(struck_, site);
  if (place != struck_.end() && *place == site) return false;
  struck_.insert(place, site);
  last_ = site;
  has_struck_ = true;
  return true;
}

}  // namespace faults

// A program's own definitions take the place of the library's, and of a sanitizer's.
#pragma GCC visibility push(default)

#define CALLER __builtin_return_address(0)
#define REPLACE_OPERATORS(NEW, DELETE)                                                           \
  void* operator NEW(size_t bytes) { return faults::or_throw(faults::allocate(CALLER, bytes)); } \
  void* operator NEW(size_t bytes, std::align_val_t alignment) {                                 \
    return faults::or_throw(faults::allocate(CALLER, bytes, alignment));                         \
  }                                                                                              \
  void* operator NEW(size_t bytes, const std::nothrow_t&) noexcept {                             \
    return faults::allocate(CALLER, bytes);                                                      \
  }                                                                                              \
  void* operator NEW(size_t bytes, std::align_val_t alignment, const std::nothrow_t&) noexcept { \
    return faults::allocate(CALLER, bytes, alignment);                                           \
  }                                                                                              \
  void operator DELETE(void* data) noexcept { faults::release(data); }                           \
  void operator DELETE(void* data, size_t) noexcept { faults::release(data); }                   \
  void operator DELETE(void* data, std::align_val_t) noexcept { faults::release(data); }         \
  void operator DELETE(void* data, size_t, std::align_val_t) noexcept { faults::release(data); }

REPLACE_OPERATORS(new, delete)
REPLACE_OPERATORS(new[], delete[])

#ifndef KERF_SANITIZER
namespace {
int64_t in_whole_pages(size_t bytes) {
  const size_t page = getpagesize();
  return static_cast<int64_t>((bytes + page - 1) / page * page);
}
}  // namespace

void* mmap(void* address, size_t bytes, int protection, int flags, int file,
           off_t offset) noexcept {
  if (faults::Saboteur::refuses(CALLER)) {
    errno = ENOMEM;
    return MAP_FAILED;
  }
  auto* data =
      reinterpret_cast<void*>(syscall(SYS_mmap, address, bytes, protection, flags, file, offset));
  if (data != MAP_FAILED && faults::is_in_kerf(CALLER))
    faults::mapped_bytes += in_whole_pages(bytes);
  return data;
}

int munmap(void* address, size_t bytes) noexcept {
  if (faults::is_in_kerf(CALLER)) faults::mapped_bytes -= in_whole_pages(bytes);
  return static_cast<int>(syscall(SYS_munmap, address, bytes));
}
#endif

#pragma GCC visibility pop
