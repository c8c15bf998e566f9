#include "interface/profile.hpp"

#include <algorithm>

#include "interface/boundary.hpp"
#include "interface/engine.hpp"

using namespace kerf::impl;

void kerf_profile::record(const Device& device, size_t steps, const Part& run) {
  record_parts(device, [&] { record_on(0, 0, steps, run); });
}

void kerf_profile::record_parts(const Device& device, const std::function<void()>& execute) {
  if (device != tracks_.front().device) {
    fail(KERF_INVALID_ARGUMENT, "the profile belongs to the engine ", tracks_.front().device,
         ", but the stream to ", device);
  }
  const size_t records = size();
  recording_ = true;
  try {
    execute();
  } catch (...) {
    recording_ = false;
    truncate(records);
    throw;
  }
  recording_ = false;
  ++executions_;
}

// The marks of the run that is under way are counted, but not all made.
void kerf_profile::check_idle() const {
  if (recording_) fail(KERF_INVALID_ARGUMENT, "a callback cannot use the profile of its own run");
}

size_t kerf_profile::size() const {
  check_idle();
  return steps_.size();
}

size_t kerf_profile::track_of(const Engine& engine) {
  const size_t track = std::ranges::find(tracks_, engine.device, &Track::device) - tracks_.begin();
  if (track == tracks_.size()) tracks_.push_back({engine.device, engine.backend->make_timeline()});
  return track;
}

void kerf_profile::record_part(const Engine& engine, size_t first_step, size_t steps,
                               const Part& run) {
  record_on(track_of(engine), first_step, steps, run);
}

void kerf_profile::record_on(size_t track, size_t first_step, size_t steps, const Part& run) {
  size_t& marks = tracks_[track].mark_count;
  for (size_t step = 0; step < steps; ++step) {
    steps_.push_back({executions_, first_step + step, track, marks + step + 1});
  }
  if (steps != 0) marks += steps + 1;
  run(tracks_[track].timeline.get());
}

void kerf_profile::truncate(size_t records) {
  steps_.resize(records);
  for (Track& track : tracks_) track.mark_count = 0;
  for (const MarkedStep& step : steps_) tracks_[step.track].mark_count = step.end_mark + 1;
  for (const Track& track : tracks_) track.timeline->truncate(track.mark_count);
}

void kerf_profile::clear() {
  check_idle();
  truncate(0);
  executions_ = 0;
}

kerf_profile_record kerf_profile::at(size_t index) const {
  if (index >= size()) fail(KERF_INVALID_ARGUMENT, "there is no record ", index, " among ", size());
  const MarkedStep& marked = steps_[index];
  const Timeline& timeline = *tracks_[marked.track].timeline;
  const int64_t start = timeline.nanoseconds(marked.end_mark - 1);
  return {.execution = marked.execution,
          .step = marked.step,
          .start_ns = start,
          .duration_ns = timeline.nanoseconds(marked.end_mark) - start};
}

kerf_status kerf_profile_create(kerf_profile** profile, const kerf_engine* engine) {
  return guarded([&] {
    kerf_profile*& result = required(profile, "profile");
    result = new kerf_profile(required(engine, "engine").engine);
  });
}

void kerf_profile_destroy(kerf_profile* profile) { delete profile; }

kerf_status kerf_profile_clear(kerf_profile* profile) {
  return guarded([&] { required(profile, "profile").clear(); });
}

kerf_status kerf_profile_get_size(const kerf_profile* profile, size_t* size) {
  return guarded([&] { required(size, "size") = required(profile, "profile").size(); });
}

kerf_status kerf_profile_get_record(const kerf_profile* profile, size_t index,
                                    kerf_profile_record* record) {
  return guarded([&] {
    const kerf_profile_record found = required(profile, "profile").at(index);
    write_sized(&required(record, "record"), &found, sizeof found, "record");
  });
}
