// Counts what operator new gives to the whole process, and fails the allocations that Kerf makes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace faults {

struct LiveMemory {
  int64_t blocks = 0;
  int64_t bytes = 0;
  int64_t mapped_bytes = 0;  // that Kerf has from mmap; not counted under a sanitizer
};
LiveMemory live_memory();

// Chooses the allocations that fail: each in turn, over many trials of the same work.
class Saboteur {
 public:
  // Whether memory comes back after a failure, or stays away for the rest of the trial.
  enum class Shortage { brief, lasting };

  // KERF_FAILED_ALLOCATIONS says which allocations count as the same: see doc/testing.md.
  explicit Saboteur(Shortage shortage);

  // The trial fails the first allocation that no earlier one did, or else the same as the last.
  void begin_trial(bool repeat = false);
  bool has_struck() const { return has_struck_; }
  size_t strike_count() const { return struck_.size(); }

  // While it lives, Kerf's allocations on this thread may fail.
  class Turn {
   public:
    explicit Turn(Saboteur& saboteur);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();
  };

  // Of a request that returns to `caller`, which may be anyone's.
  static bool refuses(const void* caller);
  // Of a request to an engine's allocator.
  static bool refuses_for_kerf();

 private:
  bool strikes(const void* asker);

  Shortage shortage_;
  std::vector<uint64_t> struck_;  // sorted
  uint64_t last_ = 0;
  uint64_t position_ = 0;
  bool has_struck_ = false;
};

}  // namespace faults
