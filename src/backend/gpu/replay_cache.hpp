// Recordings of the large partitions that one stream runs again and again on the same addresses.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <unordered_map>
#include <vector>

#include "compiler/queue.hpp"

namespace kerf::impl::gpu {

// Steps that are queued with one call. It may be destroyed while they run.
class Recording {
 public:
  virtual ~Recording() = default;
  // If so, the steps are recorded anew.
  virtual bool is_stale() const { return false; }
  // If not, the steps are queued one by one this time.
  virtual bool can_replay() { return true; }
  virtual void replay() = 0;
};

class ReplayCache {
 public:
  struct Entry {
    std::vector<uint64_t> bindings;
    std::shared_ptr<const void> plan;      // whose kernels the recording launches
    std::unique_ptr<Recording> recording;  // null if the steps could not be recorded
    uint64_t last_use = 0;
  };

  // Null if the submission is best run as it is. An entry without a plan is new, for the caller to
  // fill in. Bindings get one when they come for the second time; others cost no allocation.
  Entry* find(const Submission& submission);

 private:
  bool comes_again(uint64_t hash);
  bool make_room();

  std::vector<uint64_t> bindings_;
  std::unordered_map<uint64_t, Entry> by_hash_;
  std::array<uint64_t, 2048> seen_hashes_{};
  uint64_t clock_ = 0;
};

}  // namespace kerf::impl::gpu
