// The checked form of longjmp refuses to change stacks.
#undef _FORTIFY_SOURCE

#include "host_kernels/machine.hpp"

#include <sys/mman.h>
#include <ucontext.h>

#include <array>
#include <bit>
#include <cmath>
#include <csetjmp>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <utility>
#include <vector>

#include "host_kernels/host_module.hpp"

// NOLINTBEGIN(modernize-avoid-setjmp-longjmp)
namespace kerf::host {
namespace {

constexpr unsigned kWarp = 32;
constexpr size_t kSharedBytes = size_t{48} << 10;
constexpr size_t kStackBytes = size_t{64} << 10;

enum class Wait : uint8_t { finished, barrier, shuffle, matrix_load, matrix_product };

// What a thread brings to a meeting.
struct Meeting {
  Wait wait = Wait::finished;
  int site = 0;
  int option = 0;
  void* result = nullptr;
  const void* first = nullptr;
  const void* second = nullptr;
};

// A fiber begins through ucontext and then switches by longjmp, which makes no system call.
struct Fiber {
  std::unique_ptr<std::byte[]> stack;
  std::jmp_buf place;
  Meeting meeting;
};

struct SharedArray {
  int site = 0;
  size_t bytes = 0;
};

struct Machine {
  std::vector<SharedArray> shared;      // of the running block
  std::vector<std::byte*> guard_pages;  // one for each of those, with room before it
  std::deque<Fiber> fibers;
  std::jmp_buf scheduler;
  Fiber* running = nullptr;
  const HostKernel* kernel = nullptr;
  void* const* pointers = nullptr;
  const char* fault = nullptr;
};
// Never destroyed, because kernels may run while the process ends.
Machine& machine = *new Machine;

[[gnu::noinline]] void meet(const Meeting& meeting) {
  if (machine.running == nullptr) {
    machine.fault = "a kernel that was taken not to synchronise does";
    return;
  }
  machine.running->meeting = meeting;
  if (_setjmp(machine.running->place) == 0) _longjmp(machine.scheduler, 1);
}

void run_fiber() {
  for (;;) {
    machine.kernel->call(machine.pointers);
    meet({});
  }
}

[[gnu::noinline]] void resume(unsigned thread) {
  services().thread.x = thread;
  machine.running = &machine.fibers[thread];
  if (_setjmp(machine.scheduler) != 0) return;
  Fiber& fiber = *machine.running;
  if (fiber.stack != nullptr) _longjmp(fiber.place, 1);
  fiber.stack = std::make_unique_for_overwrite<std::byte[]>(kStackBytes);
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack = {.ss_sp = fiber.stack.get(), .ss_size = kStackBytes};
  makecontext(&context, run_fiber, 0);
  setcontext(&context);
}

std::byte* new_guard_page() {
  constexpr size_t kRoom = size_t{1} << 20;
  void* start = mmap(nullptr, 2 * kRoom, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED || mprotect(start, kRoom, PROT_READ | PROT_WRITE) != 0) std::abort();
  return static_cast<std::byte*>(start) + kRoom;
}

void* shared_array(int site, unsigned bytes) {
  size_t index = 0;
  size_t total = 0;
  for (; index < machine.shared.size(); total += machine.shared[index++].bytes) {
    const SharedArray& array = machine.shared[index];
    if (array.site == site) return machine.guard_pages[index] - array.bytes;
  }
  const size_t size = (size_t{bytes} + 15) / 16 * 16;
  if (total + size > kSharedBytes) machine.fault = "a block has too much shared memory";
  if (index == machine.guard_pages.size()) machine.guard_pages.push_back(new_guard_page());
  machine.shared.push_back({site, size});
  return std::memset(machine.guard_pages[index] - size, 0xFF, size);
}

float from_f16(unsigned bits) {
  const unsigned size = bits & 0x7FFF;
  const float magnitude = size >= 0x7C00 ? std::bit_cast<float>(0x7F800000 | size << 13)
                                         : std::bit_cast<float>(size << 13) * 0x1p112F;
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

unsigned to_f16(float value) {
  if (std::isnan(value)) return 0x7FFF;
  const float size = std::abs(value);
  const unsigned sign = std::signbit(value) ? 0x8000 : 0;
  if (size >= 65520) return sign | 0x7C00;
  if (size < 0x1p-14F) return sign | static_cast<unsigned>(std::nearbyint(size * 0x1p24F));
  const auto bits = std::bit_cast<unsigned>(size) - (112 << 23);
  return sign | (bits + 0xFFF + (bits >> 13 & 1)) >> 13;
}

unsigned to_bf16(float value) {
  const auto bits = std::bit_cast<unsigned>(value);
  return std::isnan(value) ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

bool check_alignment(const void* address, unsigned bytes) {
  if (reinterpret_cast<uintptr_t>(address) % bytes != 0) machine.fault = "a misaligned access";
  return machine.fault == nullptr;
}

using Warp = std::array<const Meeting*, kWarp>;

// Lane 8 m + r names row r of matrix m. Lane 4 r + c gets columns 2 c and 2 c + 1 of each row r.
void load_matrices(const Warp& warp) {
  for (unsigned lane = 0; lane < kWarp; ++lane) {
    if (!check_alignment(warp[lane]->first, 16)) return;
    for (unsigned matrix = 0; matrix < 4; ++matrix) {
      const auto element = [&](unsigned row, unsigned column) -> unsigned {
        if (warp[0]->option != 0) std::swap(row, column);
        return static_cast<const uint16_t*>(warp[matrix * 8 + row]->first)[column];
      };
      static_cast<unsigned*>(warp[lane]->result)[matrix] =
          element(lane / 4, lane % 4 * 2) | element(lane / 4, lane % 4 * 2 + 1) << 16;
    }
  }
}

// The fragments are laid out as in the PTX manual's section on mma.m16n8k16.
void multiply_matrices(const Warp& warp) {
  std::array<std::array<float, 16>, 16> a;
  std::array<std::array<float, 16>, 8> b;
  const auto element = [&](const void* words, unsigned i) {
    const unsigned bits = static_cast<const unsigned*>(words)[i / 2] >> i % 2 * 16;
    return warp[0]->option != 0 ? from_f16(bits) : std::bit_cast<float>(bits << 16);
  };
  for (unsigned lane = 0; lane < kWarp; ++lane) {
    for (unsigned i = 0; i < 8; ++i) {
      const unsigned pair = lane % 4 * 2 + i % 2;
      a[lane / 4 + i / 2 % 2 * 8][pair + i / 4 * 8] = element(warp[lane]->first, i);
      if (i < 4) b[lane / 4][pair + i / 2 * 8] = element(warp[lane]->second, i);
    }
  }
  for (unsigned lane = 0; lane < kWarp; ++lane) {
    for (unsigned i = 0; i < 4; ++i) {
      float sum = 0;
      for (unsigned k = 0; k < 16; ++k) {
        sum += a[lane / 4 + i / 2 * 8][k] * b[lane % 4 * 2 + i % 2][k];
      }
      static_cast<float*>(warp[lane]->result)[i] += sum;
    }
  }
}

void require_together(const Meeting& a, const Meeting& b) {
  if (a.wait != b.wait || a.site != b.site) machine.fault = "threads wait at different places";
}

// Runs up to the next barrier before any other warp moves, which exposes a missing one.
void run_warp(unsigned first, unsigned size, Order order) {
  Warp warp{};
  for (unsigned lane = 0; lane < size; ++lane) warp[lane] = &machine.fibers[first + lane].meeting;
  while (machine.fault == nullptr) {
    for (unsigned i = 0; i < size; ++i)
      resume(first + (order == Order::forward ? i : size - 1 - i));
    for (unsigned lane = 1; lane < size; ++lane) require_together(*warp[0], *warp[lane]);
    const Wait wait = warp[0]->wait;
    if (wait == Wait::finished || wait == Wait::barrier) return;
    if (size != kWarp) machine.fault = "a part of a warp does the work of a whole one";
    if (machine.fault != nullptr) return;
    if (wait == Wait::matrix_load) load_matrices(warp);
    if (wait == Wait::matrix_product) multiply_matrices(warp);
    for (unsigned lane = 0; lane < kWarp && wait == Wait::shuffle; ++lane) {
      std::memcpy(warp[lane]->result, warp.at(lane ^ warp[lane]->option)->first, sizeof(float));
    }
  }
}

void run_block(unsigned threads, Order order) {
  const unsigned warps = (threads + kWarp - 1) / kWarp;
  do {
    for (unsigned i = 0; i < warps; ++i) {
      const unsigned first = (order == Order::forward ? i : warps - 1 - i) * kWarp;
      run_warp(first, std::min(kWarp, threads - first), order);
    }
    for (unsigned first = 0; first < threads && machine.fault == nullptr; first += kWarp) {
      require_together(machine.fibers[0].meeting, machine.fibers[first].meeting);
    }
  } while (machine.fault == nullptr && machine.fibers[0].meeting.wait == Wait::barrier);
  machine.running = nullptr;
}

Services the_services{
    .shared_array = shared_array,
    .barrier = [](int site) { meet({Wait::barrier, site}); },
    .shuffle_xor =
        [](int site, float value, int mask) {
          float result = 0;
          meet({Wait::shuffle, site, mask, &result, &value});
          return result;
        },
    .matrix_load = [](int site, unsigned* words, const void* row,
                      bool transposed) { meet({Wait::matrix_load, site, transposed, words, row}); },
    .matrix_product = [](int site, float* c, const unsigned* a, const unsigned* b,
                         bool f16) { meet({Wait::matrix_product, site, f16, c, a, b}); },
    .load =
        [](unsigned* words, const void* address, unsigned bytes) {
          words[0] = 0;
          if (check_alignment(address, bytes)) std::memcpy(words, address, bytes);
        },
    .store =
        [](void* address, const unsigned* words, unsigned bytes) {
          if (check_alignment(address, bytes)) std::memcpy(address, words, bytes);
        },
    .put_nibble =
        [](unsigned char* address, int half, unsigned value) {
          *address = (*address & ~(15 << half * 4)) | value << half * 4;
        },
    .larger_of = [](float a, float b) { return a > b || std::isnan(a) ? a : b; },
    .smaller_of = [](float a, float b) { return a < b || std::isnan(a) ? a : b; },
    .from_f16 = from_f16,
    .to_f16 = to_f16,
    .to_bf16 = to_bf16};

}  // namespace

Services& services() { return the_services; }

void HostModule::launch(const HostKernel& kernel, uint32_t blocks, uint32_t threads,
                        void* const* pointers, Order order) {
  if (blocks == 0 || blocks > INT32_MAX || threads == 0 || threads > kernel.max_threads) {
    throw std::runtime_error("cannot launch " + std::to_string(blocks) + " blocks of " +
                             std::to_string(threads) + " threads");
  }
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  machine.kernel = &kernel;
  machine.pointers = pointers;
  if (kernel.synchronizes && machine.fibers.size() < threads) machine.fibers.resize(threads);
  services().grid_size.x = blocks;
  services().block_size.x = threads;
  const auto ordered = [&](uint32_t i, uint32_t count) {
    return order == Order::forward ? i : count - 1 - i;
  };
  for (uint32_t block = 0; block < blocks && machine.fault == nullptr; ++block) {
    services().block.x = ordered(block, blocks);
    machine.shared.clear();
    if (kernel.synchronizes) run_block(threads, order);
    for (uint32_t thread = 0; thread < threads && !kernel.synchronizes; ++thread) {
      services().thread.x = ordered(thread, threads);
      kernel.call(pointers);
    }
  }
  if (machine.fault == nullptr) return;
  machine.fibers.clear();  // some are stuck inside the kernel
  throw std::runtime_error(std::exchange(machine.fault, nullptr));
}

}  // namespace kerf::host
// NOLINTEND(modernize-avoid-setjmp-longjmp)
