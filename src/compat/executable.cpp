#include "compat/executable.hpp"

#include <cstdint>
#include <cstring>
#include <unordered_map>

#include "compat/tensor.hpp"

namespace kerf::compat {
namespace {

// libdnnl's CPU streams hold no state, and threads may share one. So each thread has a Kerf stream.
struct ThreadState {
  kerf_stream* stream = nullptr;
  size_t number = 0;
};
// It has no destructor, so that a static object's destructor can still execute.
thread_local ThreadState thread_state;

[[gnu::noinline]] void start_thread() {
  struct Cleanup {
    ~Cleanup() { kerf_stream_destroy(std::exchange(thread_state.stream, nullptr)); }
  };
  static std::atomic<size_t> thread_count;
  check(kerf_stream_create(&thread_state.stream, default_engine()->get().get(), nullptr));
  thread_state.number = thread_count++;
  thread_local const Cleanup cleanup;
}

const ThreadState& this_thread() {
  if (thread_state.stream == nullptr) start_thread();
  return thread_state;
}

// Scratch from the program's allocator, which oneDNN borrows for one execution at a time.
class BorrowedScratch {
 public:
  explicit BorrowedScratch(const dnnl_graph_allocator& functions) : functions_(functions) {}
  BorrowedScratch(const BorrowedScratch&) = delete;
  BorrowedScratch& operator=(const BorrowedScratch&) = delete;
  ~BorrowedScratch() {
    if (data_ != nullptr) functions_.deallocate(data_);
  }

  void* take(size_t bytes) {
    constexpr size_t kAlignment = 64;
    // aligned_alloc wants a multiple of the alignment.
    data_ = functions_.allocate((bytes + kAlignment - 1) / kAlignment * kAlignment, kAlignment);
    if (data_ == nullptr) fail(dnnl_out_of_memory, "the engine's allocator gave no scratch");
    return data_;
  }

 private:
  const dnnl_graph_allocator& functions_;
  void* data_ = nullptr;
};

bool overlap(const void* a, size_t a_bytes, const void* b, size_t b_bytes) {
  const auto a_begin = reinterpret_cast<uintptr_t>(a);
  const auto b_begin = reinterpret_cast<uintptr_t>(b);
  return a != nullptr && a_begin < b_begin + b_bytes && b_begin < a_begin + a_bytes;
}

}  // namespace

Executable::Executable(std::shared_ptr<Engine> engine, compiled_partition compiled,
                       const std::vector<size_t>& input_ids, const std::vector<size_t>& output_ids)
    : engine_(std::move(engine)),
      compiled_(std::move(compiled)),
      scratch_bytes_(compiled_.scratch_bytes()) {
  const auto add_ports = [&](const std::vector<logical_tensor>& ports,
                             const std::vector<size_t>& ids) {
    std::unordered_map<size_t, size_t> first_position;
    for (size_t i = 0; i < ids.size(); ++i) first_position.try_emplace(ids[i], i);
    for (const logical_tensor& port : ports) {
      ports_.push_back({port, port.bytes()});
      positions_.push_back(first_position.at(port.id()));
    }
  };
  add_ports(compiled_.inputs(), input_ids);
  input_count_ = ports_.size();
  add_ports(compiled_.outputs(), output_ids);
}

Executable::~Executable() {
  for (Lane& lane : lanes_) delete lane.idle.load();
}

std::unique_ptr<Executable::Frame> Executable::make_frame() const {
  auto frame = std::make_unique<Frame>();
  for (const Port& port : ports_) {
    frame->tensors.emplace_back(port.logical, engine_->get(), nullptr);
    frame->handles.push_back(frame->tensors.back().get());
  }
  frame->addresses.resize(ports_.size());
  return frame;
}

void Executable::bind(Frame& frame, Tensors inputs, Tensors outputs) const {
  for (size_t port = 0; port < positions_.size(); ++port) {
    const Tensors given = port < input_count_ ? inputs : outputs;
    const size_t position = positions_[port];
    if (position >= given.size() || given[position] == nullptr) {
      fail(dnnl_invalid_arguments, "tensor " + std::to_string(ports_[port].logical.id()) +
                                       " is missing at position " + std::to_string(position));
    }
    void* address = given[position]->data;
    if (address == frame.addresses[port]) continue;
    frame.tensors[port].set_data(address);
    frame.addresses[port] = address;
  }
}

kerf_status Executable::execute(const kerf_tensor* const* handles,
                                const kerf_execute_options& options) const {
  return kerf_compiled_partition_execute(compiled_.get(), this_thread().stream, handles,
                                         input_count_, handles + input_count_,
                                         positions_.size() - input_count_, &options);
}

// Programs run in place wherever oneDNN's kernels bear it, and Kerf takes only its own pairs.
void Executable::execute_with_inputs_copied(const Frame& frame,
                                            const kerf_execute_options& options) const {
  std::vector<const kerf_tensor*> handles = frame.handles;
  std::vector<tensor> copies;
  for (size_t input = 0; input < input_count_; ++input) {
    const void* data = frame.addresses[input];
    for (size_t output = input_count_; output < ports_.size(); ++output) {
      if (!overlap(data, ports_[input].bytes, frame.addresses[output], ports_[output].bytes)) {
        continue;
      }
      copies.push_back(tensor::allocate(ports_[input].logical, engine_->get()));
      std::memcpy(copies.back().data(), data, ports_[input].bytes);
      handles[input] = copies.back().get();
      break;
    }
  }
  check(execute(handles.data(), options));
}

void Executable::run(Tensors inputs, Tensors outputs, const dnnl_graph_tensor* scratchpad) const {
  std::atomic<Frame*>& idle = lanes_[this_thread().number % kLaneCount].idle;
  std::unique_ptr<Frame> frame(idle.exchange(nullptr, std::memory_order_acquire));
  if (frame == nullptr) frame = make_frame();
  bind(*frame, inputs, outputs);

  kerf_execute_options options{.struct_size = sizeof options};
  BorrowedScratch borrowed(engine_->functions());
  if (scratch_bytes_ != 0 && scratchpad != nullptr && scratchpad->data != nullptr) {
    options.scratch = scratchpad->data;
    options.scratch_bytes = memory_size(scratchpad->logical);
  } else if (scratch_bytes_ != 0 && engine_->has_callers_allocator()) {
    options.scratch = borrowed.take(scratch_bytes_);
    options.scratch_bytes = scratch_bytes_;
  }
  const kerf_status code = execute(frame->handles.data(), options);
  if (code == KERF_INVALID_ARGUMENT) {
    execute_with_inputs_copied(*frame, options);
  } else {
    check(code);
  }
  delete idle.exchange(frame.release(), std::memory_order_acq_rel);
}

}  // namespace kerf::compat
