// The handle of a profile.
#pragma once

#include <kerf/kerf.h>

#include <functional>
#include <memory>
#include <vector>

#include "interface/device.hpp"

struct kerf_profile {
 public:
  explicit kerf_profile(const kerf::impl::Engine& engine) { track_of(engine); }

  using Part = std::function<void(kerf::impl::Timeline*)>;

  // One execution. `run` marks the start of its first step and the end of each. If it throws,
  // nothing is kept.
  void record(const kerf::impl::Device& device, size_t steps, const Part& run);
  // The same for an execution that calls record_part for each of its runs of steps, on any engines.
  void record_parts(const kerf::impl::Device& device, const std::function<void()>& execute);
  void record_part(const kerf::impl::Engine& engine, size_t first_step, size_t steps,
                   const Part& run);
  void clear();
  size_t size() const;
  kerf_profile_record at(size_t index) const;

 private:
  struct MarkedStep {
    size_t execution = 0;
    size_t step = 0;
    size_t track = 0;
    size_t end_mark = 0;
  };
  // Each device has a clock of its own.
  struct Track {
    kerf::impl::Device device;
    std::unique_ptr<kerf::impl::Timeline> timeline;
    size_t mark_count = 0;
  };

  size_t track_of(const kerf::impl::Engine& engine);
  void record_on(size_t track, size_t first_step, size_t steps, const Part& run);
  void truncate(size_t records);
  void check_idle() const;

  std::vector<Track> tracks_;  // the first is of the profile's engine
  std::vector<MarkedStep> steps_;
  size_t executions_ = 0;
  bool recording_ = false;
};
