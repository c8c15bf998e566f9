// What several targets do with a graph or an executable, however they came by it.
#pragma once

#include <kerf/kerf.hpp>

#include "fuzz/targets.hpp"

namespace kerf::fuzz {

// Any refusal will do, if it says why and does not blame Kerf.
inline bool succeeded(kerf_status code) {
  if (code == KERF_SUCCESS) return true;
  require(code != KERF_INTERNAL_ERROR, "internal error: ", kerf_last_error());
  require(*kerf_last_error() != '\0', kerf_status_name(code), " has no message");
  return false;
}

template <class Work>
bool attempt(const Work& work) {
  try {
    work();
    return true;
  } catch (const error& refusal) {
    return succeeded(static_cast<kerf_status>(refusal.status()));
  }
}

// Only a lack of memory excuses a failure.
template <class Work>
bool insist(std::string_view promise, const Work& work) {
  try {
    work();
    return true;
  } catch (const error& refusal) {
    require(refusal.status() == status::out_of_memory, promise, ", but: ", refusal.what());
    return false;
  }
}

// A CPU engine that refuses large blocks, for one input. Afterwards it must have got all back.
class SmallMachine final : allocator {
 public:
  SmallMachine() : cpu_(engine_kind::cpu, {.allocator = this}) {}
  ~SmallMachine() override;
  const engine& cpu() const { return cpu_; }

 private:
  void* allocate(size_t bytes, size_t alignment) override;
  void deallocate(void* data, size_t bytes) noexcept override;

  size_t bytes_out_ = 0;
  engine cpu_;
};

inline constexpr int64_t kMostElements = 1 << 14;
inline constexpr size_t kMostBytes = 1 << 20;

// An unknown dim counts as a small one.
bool is_small(const logical_tensor& described);
bool is_quick(const std::vector<step_info>& steps);

// Of some ops, with those of their nested graphs.
struct Survey {
  bool small = true;     // so that it may be compiled
  bool complete = true;  // every type and dim is known
  bool loops = false;    // so that a run may never end
};
Survey survey(const std::vector<partition>& parts);
Survey survey(const graph& whole, const engine& cpu);

// They read every input and write every output, and take an unknown output to be like input 0.
op_callbacks stand_in_callbacks();
// With a small number for each unknown dim, and f32 for an unknown type.
logical_tensor completed(const logical_tensor& port, int64_t dim);
// In a block of its exact size, with small numbers.
tensor filled(const logical_tensor& port, const engine& cpu);

// Its JSON must give the same JSON again.
void check_rereading(const graph& whole);
void render(const explanation& explained);
// Plans and explains it. Returns whether it ran too.
bool exercise(const executable& compiled, const engine& cpu, bool may_run);

}  // namespace kerf::fuzz
