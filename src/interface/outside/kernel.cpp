#include "interface/outside/kernel.hpp"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "compiler/binaries.hpp"
#include "compiler/compile.hpp"
#include "compiler/pipeline.hpp"

namespace kerf::impl {
namespace {

class Kernel {
 public:
  explicit Kernel(KernelRequest request)
      : maker_(std::move(request.maker)),
        accelerator_(request.host.accelerator),
        shown_(std::move(request.subgraph), request.host.target, request.pattern),
        key_(std::move(request.key)),
        name_(concat(maker_->name, request.pattern.empty() ? "" : ":", request.pattern)) {}
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;

  ~Kernel() {
    if (fields_.destroy == nullptr) return;
    try {
      aside([&] { fields_.destroy(fields_.state); });
    } catch (const std::exception&) {
      fields_.destroy(fields_.state);  // the device is lost, but the host's memory is not
    }
  }

  void compile(const std::optional<std::string>& saved) {
    if (maker_->compile == nullptr) {
      fields_ = {.state = maker_->context, .run = maker_->run};
      return;
    }
    if (saved) {
      subgraph_.saved = saved->data();
      subgraph_.saved_bytes = saved->size();
    }
    const kerf_kernel* made = nullptr;
    aside([&] { call_outside(maker_->compile, maker_->context, &subgraph_, &made); });
    subgraph_ = *shown_.get();
    adopt(required(made, "*kernel"));
  }

  void call(kerf_run_function function, kerf_kernel_call call, Queue* queue) const {
    call.struct_size = sizeof(call);
    call.subgraph = &subgraph_;
    if (queue != nullptr) {
      accelerator_->order_work(*queue);
      call.native_stream = queue->target();
    }
    with_context([&] { call_outside(function, fields_.state, &call); }, "the kernel ", name_);
  }

  void save(Binaries& binaries) const {
    if (fields_.save == nullptr || binaries.by_key.contains(key_)) return;
    struct Sink {
      std::string bytes;
      kerf_status status = KERF_SUCCESS;
    } sink;
    const kerf_write_function write = [](void* to, const void* data, size_t size) {
      Sink& target = *static_cast<Sink*>(to);
      const kerf_status status = guarded([&] {
        require_array(data, size, "data");
        target.bytes.append(static_cast<const char*>(data), size);
      });
      if (status != KERF_SUCCESS) target.status = status;
      return status;
    };
    const auto collect = [&] {
      aside([&] { call_outside(fields_.save, fields_.state, write, &sink); });
      check_answer(sink.status, kerf_last_error());
    };
    with_context(collect, "the kernel ", name_);
    if (!sink.bytes.empty()) binaries.by_key.emplace(key_, std::move(sink.bytes));
  }

  const kerf_kernel& fields() const { return fields_; }
  bool is_constant(size_t input) const {
    return subgraph_.inputs[input].property == KERF_PROPERTY_CONSTANT;
  }
  const std::string& name() const { return name_; }
  const std::string& packed_format() const { return packed_format_; }

 private:
  void aside(const std::function<void()>& work) const {
    accelerator_ != nullptr ? accelerator_->call_aside(work) : work();
  }

  void adopt(const kerf_kernel& made) {
    // Even a kernel that is refused is destroyed.
    if (made.struct_size >= offsetof(kerf_kernel, name)) {
      fields_ = {.state = made.state, .destroy = made.destroy};
    }
    fields_ = read_options(&made, "*kernel");
    if (fields_.run == nullptr) fail(KERF_INVALID_ARGUMENT, "the kernel's `run` is null");
    if ((fields_.pack == nullptr) != (fields_.packed_bytes == 0)) {
      fail(KERF_INVALID_ARGUMENT, "a kernel needs both `pack` and `packed_bytes`, or neither");
    }
    constexpr size_t kMostBytes = size_t{1} << 60;
    if (std::max(fields_.workspace_bytes, fields_.packed_bytes) > kMostBytes) {
      fail(KERF_OUT_OF_MEMORY, "the kernel asks for more memory than can be addressed");
    }
    if (fields_.name != nullptr) name_ = concat(maker_->name, ":", fields_.name);
    // Bytes of no named format may depend on anything in the subgraph.
    const std::string format = text_or_empty(fields_.packed_format);
    packed_format_ = concat("of ", maker_->name, " ", maker_->instance, " \"", maker_->version,
                            "\" ", fields_.packed_bytes, " ", format.empty() ? key_ : format);
  }

  std::shared_ptr<const KernelMaker> maker_;
  Accelerator* accelerator_;
  ShownSubgraph shown_;
  kerf_subgraph subgraph_ = *shown_.get();
  std::string key_;
  std::string name_;
  std::string packed_format_;
  kerf_kernel fields_{};
};

std::shared_ptr<const Kernel> make_kernel(KernelRequest request) {
  const std::optional<std::string> saved = std::move(request.saved);
  const auto release = [accelerator = request.host.accelerator](const Kernel* kernel) {
    if (accelerator == nullptr) return delete kernel;
    accelerator->after_queued_work([kernel] { delete kernel; });
  };
  const std::shared_ptr<Kernel> kernel(new Kernel(std::move(request)), release);
  kernel->compile(saved);
  return kernel;
}

class KernelStep final : public Step {
 public:
  struct Buffers {
    std::vector<BufferId> ports;  // the inputs, then the outputs; kNoBuffer for a null address
    size_t input_count = 0;
    BufferId packed = kNoBuffer;
  };

  KernelStep(std::shared_ptr<const Kernel> kernel, Buffers buffers, bool packs)
      : kernel_(std::move(kernel)), buffers_(std::move(buffers)), packs_(packs) {}

  void run(const Frame& frame) const override {
    const auto address = [&](BufferId id) -> void* {
      return id != kNoBuffer ? frame.buffers[id] : nullptr;
    };
    constexpr size_t kMostPortsOnStack = 256;
    std::array<void*, kMostPortsOnStack> few;
    std::vector<void*> many(buffers_.ports.size() > few.size() ? buffers_.ports.size() : 0);
    void** ports = many.empty() ? few.data() : many.data();
    std::ranges::transform(buffers_.ports, ports, address);
    const kerf_kernel& fields = kernel_->fields();
    kerf_kernel_call call{.inputs = ports, .packed = address(buffers_.packed)};
    if (!packs_) {
      call.outputs = ports + buffers_.input_count;
      call.workspace = fields.workspace_bytes != 0 ? frame.workspace : nullptr;
    }
    kernel_->call(packs_ ? fields.pack : fields.run, call, frame.queue);
  }

  void export_binaries(Binaries& binaries) const override { kernel_->save(binaries); }

 private:
  std::shared_ptr<const Kernel> kernel_;
  Buffers buffers_;
  bool packs_;
};

class KernelPlanner {
 public:
  KernelPlanner(const Subgraph& given, const Backend& backend, const OpPositions& positions)
      : backend_(backend),
        target_(backend.target()),
        positions_(positions),
        folds_(given.pipeline.allows(kFoldConstants)),
        program_{.math = given.math} {
    add_ports(given.inputs, BufferRole::input);
    add_ports(given.outputs, BufferRole::output);
  }

  Plan plan(KernelRequest request, const PortLayouts& layouts) {
    Node node{.primitive = Pack{}, .ops = positions_};
    for (const LogicalTensor& input : request.subgraph.inputs) {
      node.operands.push_back(view_for(input, /*is_read=*/true));
    }
    schedule_copies();
    for (const LogicalTensor& output : request.subgraph.outputs) {
      node.outputs.push_back(view_for(output, /*is_read=*/false));
    }
    add_kernel(make_kernel(std::move(request)), std::move(node));
    schedule_copies();
    return {program_, std::move(jobs_), layouts, backend_, target_};
  }

 private:
  void add_ports(const std::vector<LogicalTensor>& ports, BufferRole role) {
    for (int port = 0; port < std::ssize(ports); ++port) {
      const LogicalTensor& tensor = ports[port];
      const bool constant = role == BufferRole::input && tensor.property == Property::constant;
      views_[tensor.id] = add_buffer(tensor, {.role = role, .constant = constant, .port = port});
    }
  }

  View add_buffer(const LogicalTensor& tensor, Buffer buffer) {
    const Dims strides = concrete_strides(tensor);
    buffer.type = tensor.type;
    buffer.elements = element_span(tensor.dims, strides);
    program_.buffers.push_back(std::move(buffer));
    return make_view(static_cast<BufferId>(program_.buffers.size() - 1), tensor.type, tensor.dims,
                     strides);
  }

  // The caller's memory if that is laid out as the kernel wants, and else a temporary.
  View view_for(const LogicalTensor& wanted, bool is_read) {
    const auto found = views_.find(wanted.id);
    if (found == views_.end()) return add_buffer(wanted, {});
    View given = found->second;
    if (given.count() == 0 ||
        given == make_view(given.buffer, wanted.type, wanted.dims, wanted.strides)) {
      return given;
    }
    View staged = add_buffer(wanted, {.constant = folds_ && program_.is_constant(given)});
    Node& copy = copies_.emplace_back(
        Node{.space = given.dims, .outputs = {is_read ? staged : given}, .ops = positions_});
    copy.expr.results = {copy.read(is_read ? given : staged)};
    found->second = staged;
    return staged;
  }

  void schedule_copies() {
    if (copies_.empty()) return;
    program_.nodes = std::exchange(copies_, {});
    for (Job& job : backend_.schedule(program_, target_)) {
      job.auxiliary = true;
      jobs_.push_back(std::move(job));
    }
  }

  void add_kernel(const std::shared_ptr<const Kernel>& kernel, Node node) {
    KernelStep::Buffers buffers{.input_count = node.operands.size()};
    for (const View& view : node.operands) buffers.ports.push_back(view.buffer);
    if (kernel->fields().pack != nullptr) {
      node.operands.push_back(add_packing(kernel, node.operands));
      buffers.packed = node.operands.back().buffer;
    }
    for (const View& view : node.outputs) buffers.ports.push_back(view.buffer);
    node.space = node.outputs.front().dims;
    node.primitive_flops = kernel->fields().flops;
    jobs_.push_back({.node = std::move(node),
                     .kernel = kernel->name(),
                     .step = std::make_unique<KernelStep>(kernel, std::move(buffers), false),
                     .workspace_bytes = kernel->fields().workspace_bytes});
  }

  View add_packing(const std::shared_ptr<const Kernel>& kernel, const std::vector<View>& inputs) {
    const Dims bytes{static_cast<int64_t>(kernel->fields().packed_bytes)};
    View packed = program_.add_temporary(DataType::u8, bytes, {0});
    program_.buffers[packed.buffer].constant = folds_;
    Node node{.space = bytes, .outputs = {packed}, .ops = positions_};
    KernelStep::Buffers buffers{.packed = packed.buffer};
    std::string format = kernel->packed_format() + " from";
    for (size_t port = 0; port < inputs.size(); ++port) {
      const bool constant = kernel->is_constant(port);
      buffers.ports.push_back(constant ? inputs[port].buffer : kNoBuffer);
      if (!constant) continue;
      node.operands.push_back(inputs[port]);
      format += concat(" ", port);
    }
    if (node.operands.empty()) {
      fail(KERF_INVALID_ARGUMENT, "the kernel has `pack`, but none of its inputs is constant");
    }
    node.primitive = Pack{std::move(format)};
    jobs_.push_back({.node = std::move(node),
                     .kernel = kernel->name() + " pack",
                     .step = std::make_unique<KernelStep>(kernel, std::move(buffers), true),
                     .auxiliary = true});
    return packed;
  }

  const Backend& backend_;
  Target target_;
  const OpPositions& positions_;
  bool folds_;
  Program program_;
  std::unordered_map<uint64_t, View> views_;  // by tensor
  std::vector<Node> copies_;                  // that are not scheduled yet
  std::vector<Job> jobs_;
};

}  // namespace

Plan plan_kernel(KernelRequest request, const Subgraph& given, const OpPositions& positions) {
  const Backend& backend = *request.host.backend;
  const PortLayouts layouts = number_layouts(given.inputs, given.outputs);
  const auto is_empty = [](const LogicalTensor& port) { return element_count(port.dims) == 0; };
  if (std::ranges::all_of(given.outputs, is_empty)) {
    return {Program(), std::vector<Job>(), layouts, backend, backend.target()};
  }
  return KernelPlanner(given, backend, positions).plan(std::move(request), layouts);
}

}  // namespace kerf::impl
