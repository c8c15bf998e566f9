#include "executable/crew.hpp"
#include "interface/engine.hpp"
#include "interface/profile.hpp"

namespace kerf::impl {
namespace {

class PlannedCopy final : public PlannedStage {
 public:
  PlannedCopy(const LogicalTensor& tensor, size_t from, size_t to, Engines engines)
      : engines_(engines),
        from_(from),
        to_(to),
        timed_on_(engines[to].accelerator != nullptr ? to : from) {
    inputs = outputs = {tensor};
    scratch_bytes = {{from, 0}, {to, 0}};
    facts_.kernel = concat("copy of tensor ", tensor.id, " from ", engines[from].device, " to ",
                           engines[to].device);
    facts_.bytes_read = facts_.bytes_written = byte_size(tensor);
    steps.push_back({.facts = &facts_, .engine = timed_on_});
    description = facts_.kernel + "\n";
    footprint = sizeof(*this);
  }

  void run(const Run& run, const Addresses& at) const override {
    if (run.prewarming) return;
    const auto copy = [&] {
      run.crew->copy(run, to_, at.outputs[0], from_, at.inputs[0], facts_.bytes_read);
    };
    if (run.profile == nullptr) return with_context(copy, "the ", facts_.kernel);
    run.profile->record_part(engines_[timed_on_], at.first_step, 1, [&](Timeline* timeline) {
      Queue* queue = run.stream_of(timed_on_).queue.get();
      mark_outside_work(queue, timeline);
      with_context(copy, "the ", facts_.kernel);
      mark_outside_work(queue, timeline);
    });
  }

 private:
  Engines engines_;
  size_t from_;
  size_t to_;
  size_t timed_on_;
  StepFacts facts_{.auxiliary = true};
};

}  // namespace

std::unique_ptr<const PlannedStage> plan_copy(const LogicalTensor& tensor, size_t from, size_t to,
                                              Engines engines) {
  return std::make_unique<PlannedCopy>(tensor, from, to, engines);
}

}  // namespace kerf::impl
