#include "interface/outside/custom_op.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <deque>
#include <map>
#include <mutex>

#include "interface/outside/kernel_backend.hpp"

namespace kerf::impl {
namespace {

class CustomOp {
 public:
  explicit CustomOp(const kerf_custom_op& given)
      : maker{.name = read_name(given.kind, "kind"),
              .version = text_or_empty(given.version),
              .context = given.context,
              .compile = given.compile,
              .run = given.run,
              .takes_strides = given.takes_strides != 0},
        given_(given) {
    with_context([&] { define(); }, "the custom op ", maker.name);
  }

  bool has_kernel_for(kerf_engine_kind kind) const {
    return (maker.run != nullptr || maker.compile != nullptr) && serves(given_.engine_kinds, kind);
  }

  bool has_code_of(const kerf_custom_op& other) const {
    return given_.context == other.context && given_.infer == other.infer &&
           given_.run == other.run && given_.compile == other.compile;
  }

  // The kind outlives whoever loaded the library that holds its functions.
  void keep_code_loaded() const {
    for (void* function :
         {reinterpret_cast<void*>(given_.infer), reinterpret_cast<void*>(given_.run),
          reinterpret_cast<void*>(given_.compile)}) {
      Dl_info place{};
      if (dladdr(function, &place) != 0) dlopen(place.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    }
  }

  KernelMaker maker;
  OpDef def;

 private:
  void define() {
    const size_t dot = maker.name.find('.');
    if (dot == std::string::npos || dot == 0 || maker.name.back() == '.') {
      fail(KERF_INVALID_ARGUMENT, "its kind needs a prefix and a dot, as in \"acme.Swish\"");
    }
    check_reserved(given_.reserved);
    if (given_.infer == nullptr) fail(KERF_INVALID_ARGUMENT, "`infer` is null");
    if (given_.run != nullptr && given_.compile != nullptr) {
      fail(KERF_INVALID_ARGUMENT, "it may have `run` or `compile`, but not both");
    }
    if (given_.output_count == 0) fail(KERF_INVALID_ARGUMENT, "it needs at least one output");
    def = {.kind = maker.name, .fusion_class = FusionClass::custom};
    add_ports(def.inputs, "src", given_.input_count, PortDef::Count::one);
    add_ports(def.inputs, "src", given_.optional_input_count, PortDef::Count::optional);
    add_ports(def.outputs, "dst", given_.output_count, PortDef::Count::one);
    for (const kerf_custom_attr& attr : read_list(given_.attrs, given_.attr_count, "attrs")) {
      add_attribute(attr);
    }
    def.infer = std::bind_front(&CustomOp::infer, this);
  }

  void add_ports(std::vector<PortDef>& ports, const char* stem, size_t count, PortDef::Count need) {
    constexpr size_t kMostPorts = 4096;
    if (count > kMostPorts) fail(KERF_INVALID_ARGUMENT, count, " ports are more than ", kMostPorts);
    for (size_t i = 0; i < count; ++i) {
      ports.push_back({names_.emplace_back(concat(stem, "_", ports.size())), ~TypeSet{0}, need});
    }
  }

  void add_attribute(const kerf_custom_attr& given) {
    check_reserved(given.reserved);
    const kerf_attr attr = read_options(&required(given.attr, "attr"), "attr");
    const std::string& name = names_.emplace_back(read_name(attr.name, "an attribute's name"));
    if (std::ranges::count(def.attrs, name, &AttrDef::name) != 0) {
      fail(KERF_INVALID_ARGUMENT, "two attributes have the name ", name);
    }
    const bool is_required = given.required != 0;
    AttrValue value = value_of(is_required ? kerf_attr{.type = attr.type, .string = ""} : attr);
    AttrDef& added = def.attrs.emplace_back(AttrDef{name, type_of(value), is_required});
    if (!is_required) added.default_value = std::move(value);
  }

  void infer(const OpSpec& spec, std::span<const LogicalTensor* const> inputs,
             std::span<LogicalTensor> outputs) const {
    kerf_op op{{spec, {}, {outputs.begin(), outputs.end()}}};
    for (const LogicalTensor* input : inputs) {
      if (input->type == DataType::unknown) return;
      if (!input->has_dims() && given_.infers_unknown_dims == 0) return;
      op.op.inputs.push_back(*input);
    }
    std::vector<kerf_logical_tensor> answers;
    for (const LogicalTensor& output : outputs) answers.push_back(to_c(output));
    call_outside(given_.infer, given_.context, &op, answers.data());
    for (size_t i = 0; i < outputs.size(); ++i) {
      // A rule may well copy an input, with its id and strides.
      kerf_logical_tensor plain = to_c(LogicalTensor{.id = outputs[i].id});
      plain.data_type = answers[i].data_type;
      plain.rank = answers[i].rank;
      std::ranges::copy(answers[i].dims, plain.dims);
      std::ranges::fill(plain.strides, KERF_UNKNOWN_DIM);
      const LogicalTensor answer = from_c(plain);
      merge_type(outputs[i], answer, KERF_INVALID_DATA_TYPE);
      merge_dims(outputs[i], answer, KERF_INVALID_SHAPE);
      if (outputs[i].type == DataType::unknown) {
        fail(KERF_INVALID_DATA_TYPE, "its shape rule gives no type for ", outputs[i]);
      }
    }
  }

  kerf_custom_op given_;           // its strings and lists are valid only in the constructor
  std::deque<std::string> names_;  // of ports and attributes
};

class Registry {
 public:
  void add(const kerf_custom_op& given) {
    auto op = std::make_shared<const CustomOp>(given);
    {
      const std::scoped_lock lock(mutex_);
      const auto [entry, is_new] = ops_.emplace(op->maker.name, op);
      if (!is_new && entry->second->has_code_of(given)) return;
      if (!is_new)
        fail(KERF_INVALID_ARGUMENT, "the custom op ", entry->first, " is registered already");
      try {
        add_op_def(op->def);
      } catch (...) {
        ops_.erase(entry);
        throw;
      }
    }
    op->keep_code_loaded();
  }

  size_t size() {
    const std::scoped_lock lock(mutex_);
    return ops_.size();
  }

  std::shared_ptr<const CustomOp> find(const std::string& kind) {
    const std::scoped_lock lock(mutex_);
    const auto found = ops_.find(kind);
    return found != ops_.end() ? found->second : nullptr;
  }

 private:
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<const CustomOp>> ops_;
};

Registry& registry() {
  static auto* const ops = new Registry;
  return *ops;
}

class CustomKernels final : public KernelBackend {
 public:
  explicit CustomKernels(const Engine& engine) : KernelBackend("custom", engine) {
    open_offer().merges_ops = false;
    open_offer().declines = [this](const Graph& /*graph*/, const GraphOp& op) {
      return declines(op);
    };
  }

 private:
  std::string declines(const OpSpec& op) const {
    if (def_of(op).fusion_class != FusionClass::custom) return "it is not a custom op";
    const bool runs = registry().find(op.kind)->has_kernel_for(native_target().engine_kind);
    return runs ? "" : "it was registered without a kernel for this kind of engine";
  }

  std::shared_ptr<const KernelMaker> maker_for(const Op& first) const override {
    if (const std::string reason = declines(first); !reason.empty()) fail(KERF_UNSUPPORTED, reason);
    const std::shared_ptr<const CustomOp> op = registry().find(first.kind);
    return {op, &op->maker};
  }
};

}  // namespace

size_t custom_op_count() { return registry().size(); }

const Backend& custom_kernels_for(const Engine& engine) {
  static std::mutex mutex;
  static auto* const by_device = new std::map<const Backend*, CustomKernels>;
  const std::scoped_lock lock(mutex);
  return by_device->try_emplace(engine.backend, engine).first->second;
}

}  // namespace kerf::impl

kerf_status kerf_custom_op_register(const kerf_custom_op* op) {
  using namespace kerf::impl;
  return guarded([&] { registry().add(read_options(&required(op, "op"), "op")); });
}
