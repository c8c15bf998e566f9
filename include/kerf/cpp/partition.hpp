// Part of <kerf/kerf.hpp>: partitions, and compiling and running them.
#ifndef KERF_CPP_PARTITION_HPP
#define KERF_CPP_PARTITION_HPP

#include <kerf/cpp/engine.hpp>
#include <kerf/cpp/state.hpp>

namespace kerf {

using inplace_pair = kerf_inplace_pair;

struct compile_options {
  bool force_large_partition = false;
};

struct execute_options {
  void* scratch = nullptr;  // null: the stream keeps its own
  std::size_t scratch_bytes = 0;
  kerf::profile* profile = nullptr;  // null: nothing is timed
};

namespace detail {

template <class T, void (*Destroy)(T*), class Info, kerf_status (*GetInfo)(const T*, Info*)>
class with_ports : public handle<T, Destroy> {
 public:
  using handle<T, Destroy>::handle;

  std::vector<logical_tensor> inputs() const {
    const Info all = info();
    return {all.inputs, all.inputs + all.input_count};
  }
  std::vector<logical_tensor> outputs() const {
    const Info all = info();
    return {all.outputs, all.outputs + all.output_count};
  }

 protected:
  Info info() const { return query_info<Info>(GetInfo, this->get()); }
};

// What a compiled partition and a plan both tell. Their ports have type, dims and layout filled in.
template <class T, void (*Destroy)(T*), class Info, kerf_status (*GetInfo)(const T*, Info*),
          kerf_status (*GetPort)(const T*, std::uint64_t, kerf_logical_tensor*),
          kerf_status (*GetStates)(const T*, kerf_state_list**)>
class compiled : public with_ports<T, Destroy, Info, GetInfo> {
 public:
  using with_ports<T, Destroy, Info, GetInfo>::with_ports;

  logical_tensor port(std::uint64_t tensor_id) const {
    return query<kerf_logical_tensor>(GetPort, this->get(), tensor_id);
  }
  logical_tensor port(const logical_tensor& same_id) const { return port(same_id.id()); }
  std::vector<inplace_pair> inplace_pairs() const {
    const Info all = this->info();
    return {all.inplace_pairs, all.inplace_pairs + all.inplace_pair_count};
  }
  std::size_t scratch_bytes() const { return this->info().scratch_bytes; }
  std::size_t constant_bytes() const { return this->info().constant_bytes; }
  std::string description() const { return this->info().description; }
  // What is done about each input that an Assign writes into.
  std::vector<state_info> states() const { return read_states(GetStates, this->get()); }
};

}  // namespace detail

class compiled_partition
    : public detail::compiled<kerf_compiled_partition, kerf_compiled_partition_destroy,
                              kerf_compiled_partition_info, kerf_compiled_partition_get_info,
                              kerf_compiled_partition_get_logical_tensor,
                              kerf_compiled_partition_get_states> {
 public:
  using compiled::compiled;

  kerf::kernel_kind kernel_kind() const { return kerf::kernel_kind(info().kernel_kind); }
  // Without the steps that only prepare another, which steps() has too.
  std::size_t main_step_count() const { return info().main_step_count; }
  std::vector<step_info> steps() const {
    return detail::query_steps(kerf_compiled_partition_get_step_info, get(), info().step_count);
  }

  // Queues one run. Tensors are matched to ports by id, in any order.
  void execute(stream& queue, array_ref<tensor> inputs, array_ref<tensor> outputs,
               const execute_options& options = {}) const {
    const kerf_tensor* const* arguments = queue.list_arguments(inputs, outputs);
    auto raw = detail::sized<kerf_execute_options>();
    raw.scratch = options.scratch;
    raw.scratch_bytes = options.scratch_bytes;
    if (options.profile != nullptr) raw.profile = options.profile->get();
    check(kerf_compiled_partition_execute(get(), queue.get(), arguments, inputs.size(),
                                          arguments + inputs.size(), outputs.size(), &raw));
  }
};

class partition : public detail::with_ports<kerf_partition, kerf_partition_destroy,
                                            kerf_partition_info, kerf_partition_get_info> {
 public:
  using with_ports::with_ports;
  // Of one op, without a graph.
  partition(const op& only, const engine& device)
      : with_ports(detail::create(kerf_partition_create_from_op, only.get(), device.get())) {}

  bool supported() const { return info().supported != 0; }
  std::string reason() const { return info().reason; }
  std::string backend() const { return info().backend; }
  std::string pattern() const { return info().pattern; }
  kerf::engine_kind engine_kind() const { return kerf::engine_kind(info().engine_kind); }
  std::vector<std::uint64_t> op_ids() const {
    const auto all = info();
    return {all.op_ids, all.op_ids + all.op_count};
  }
  std::vector<std::uint64_t> written_input_ids() const {
    const auto all = info();
    return {all.written_input_ids, all.written_input_ids + all.written_input_count};
  }
  // Of an If or a While within the nesting limit: its graphs, and the partitions of one.
  std::vector<std::string> nested_names() const {
    const auto all = info();
    return {all.nested_names, all.nested_names + all.nested_count};
  }
  std::vector<partition> nested(const std::string& name) const {
    return take(
        detail::query<kerf_partition_list*>(kerf_partition_get_nested, get(), name.c_str()));
  }

  // For the ports as the graph describes them.
  compiled_partition compile(const engine& device, const compile_options& options = {}) const {
    return compile(device, inputs(), outputs(), options);
  }
  // For these shapes and layouts. Every port needs a tensor; they are matched by id.
  compiled_partition compile(const engine& device, array_ref<logical_tensor> inputs,
                             array_ref<logical_tensor> outputs,
                             const compile_options& options = {}) const {
    std::vector<kerf_logical_tensor> ports;
    for (const logical_tensor& input : inputs) ports.push_back(input.get());
    for (const logical_tensor& output : outputs) ports.push_back(output.get());
    auto raw = detail::sized<kerf_compile_options>();
    raw.force_large_partition = options.force_large_partition;
    return compiled_partition(detail::query<kerf_compiled_partition*>(
        kerf_partition_compile, get(), device.get(), ports.data(), inputs.size(),
        ports.data() + inputs.size(), outputs.size(), &raw));
  }

 private:
  friend class graph;

  static std::vector<partition> take(kerf_partition_list* owned) {
    const detail::handle<kerf_partition_list, kerf_partition_list_destroy> list(owned);
    std::vector<partition> result(detail::query<std::size_t>(kerf_partition_list_get_size, owned));
    for (std::size_t i = 0; i < result.size(); ++i) {
      result[i] = partition(detail::query<kerf_partition*>(kerf_partition_list_get, owned, i));
    }
    return result;
  }
};

}  // namespace kerf

#endif  // KERF_CPP_PARTITION_HPP
