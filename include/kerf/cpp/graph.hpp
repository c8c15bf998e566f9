// Part of <kerf/kerf.hpp>: graphs.
#ifndef KERF_CPP_GRAPH_HPP
#define KERF_CPP_GRAPH_HPP

#include <algorithm>
#include <kerf/cpp/partition.hpp>

namespace kerf {

class graph : public detail::handle<kerf_graph, kerf_graph_destroy> {
 public:
  using handle::handle;
  graph() : handle(detail::create(kerf_graph_create)) {}
  // Both use oneDNN Graph's JSON format.
  static graph from_json(std::string_view text) {
    return graph(detail::create(kerf_graph_create_from_json, text.data(), text.size()));
  }
  std::string to_json() const {
    return detail::take_text(detail::query<kerf_blob*>(kerf_graph_to_json, get()));
  }

  // Of the partition's ops. Its JSON reproduces the partition in benchdnn_graph.
  static graph from_partition(const kerf::partition& part) {
    return graph(detail::create(kerf_graph_create_from_partition, part.get()));
  }

  // These three hold for all that is then made from the graph.
  void disable_pass(const std::string& name) {
    check(kerf_graph_set_pass_enabled(get(), name.c_str(), 0));
  }
  void enable_pass(const std::string& name) {
    check(kerf_graph_set_pass_enabled(get(), name.c_str(), 1));
  }
  void set_dump_folder(const std::string& folder) {
    check(kerf_graph_set_dump_folder(get(), folder.c_str()));
  }

  void set_math_mode(math_mode mode, bool apply_to_int = false) {
    check(kerf_graph_set_math_mode(get(), kerf_math_mode(mode), apply_to_int));
  }

  // With the caller's own ids.
  void add_op(const op& node) { check(kerf_graph_add_op(get(), node.get())); }

  // With automatic ids. A tensor joins the graph with the first op that reads it.
  std::uint64_t new_id() {
    return detail::query<std::uint64_t>(kerf_graph_new_id, outermost_ ? outermost_.get() : get());
  }
  logical_tensor input(data_type type, array_ref<std::int64_t> dims,
                       array_ref<std::int64_t> strides = {}) {
    return {new_id(), type, dims, strides};
  }
  logical_tensor constant(data_type type, array_ref<std::int64_t> dims,
                          array_ref<std::int64_t> strides = {}) {
    return input(type, dims, strides).with_property(property::constant);
  }
  logical_tensor host_scalar(data_type type) {
    return input(type, {}).with_property(property::host_scalar);
  }
  // Adds an op of one output and returns that, with inferred dims and, by default, type.
  logical_tensor add(const std::string& kind, array_ref<logical_tensor> inputs,
                     array_ref<attribute> attributes = {},
                     data_type output_type = data_type::unknown) {
    const logical_tensor output(new_id_apart_from(inputs), output_type);
    add_op(op(new_id(), kind, inputs, {output}, attributes));
    return logical(output.id());
  }
  // The same for an op of any number of outputs.
  std::vector<logical_tensor> add_multi(const std::string& kind, array_ref<logical_tensor> inputs,
                                        std::size_t output_count,
                                        array_ref<attribute> attributes = {}) {
    const std::vector<logical_tensor> outputs = new_outputs(output_count, inputs);
    return add_with_outputs(op(new_id(), kind, inputs, {}, attributes), outputs);
  }

  // Each execution leaves `value` in the memory of the input `target`, whose readers all get the
  // old content.
  void assign(const logical_tensor& target, const logical_tensor& value) {
    add_op(op(new_id(), "Assign", {target, value}));
  }
  // The targets of the Assign ops, each with its conflict and how partitioning resolves that.
  std::vector<state_info> states() const {
    return detail::read_states(kerf_graph_get_states, get());
  }

  // An empty graph for op::set_graph, which takes its automatic ids from this one.
  graph nested() const {
    graph inner;
    inner.outermost_ = outermost_ ? outermost_ : static_cast<const handle&>(*this);
    return inner;
  }
  // Each function is called once, with a nested graph to fill, and returns a tensor or a vector of
  // them. It may use the tensors of the enclosing graphs.
  template <class Then, class Else>
  std::vector<logical_tensor> add_if(const logical_tensor& condition, Then&& if_true,
                                     Else&& if_false) {
    op node(new_id_apart_from({condition}), "If", {condition});
    const std::size_t count = nest(node, "then", {}, if_true);
    nest(node, "else", {}, if_false);
    return add_with_outputs(node, new_outputs(count, {condition}));
  }
  // The same, but the functions also get the loop's values, as a vector.
  template <class Condition, class Body>
  std::vector<logical_tensor> add_while(array_ref<logical_tensor> initial, Condition&& condition,
                                        Body&& body) {
    std::vector<logical_tensor> values = new_outputs(initial.size(), initial);
    for (std::size_t i = 0; i < values.size(); ++i) {
      values[i] = initial.begin()[i]
                      .with_id(values[i].id())
                      .with_layout(layout::strided)
                      .with_property(property::variable);
    }
    op node(new_id(), "While", initial);
    nest(node, "condition", values, [&](graph& inner) { return condition(inner, values); });
    nest(node, "body", values, [&](graph& inner) { return body(inner, values); });
    return add_with_outputs(node, new_outputs(values.size(), initial));
  }

  // Keeps a tensor as an output of its partition although other ops read it.
  void mark_output(std::uint64_t tensor_id) { check(kerf_graph_mark_output(get(), tensor_id)); }
  void mark_output(const logical_tensor& same_id) { mark_output(same_id.id()); }
  // All that the graph knows of a tensor.
  logical_tensor logical(std::uint64_t tensor_id) const {
    return detail::query<kerf_logical_tensor>(kerf_graph_get_logical_tensor, get(), tensor_id);
  }
  // The id of the op that produces a tensor.
  std::uint64_t producer(const logical_tensor& same_id) const {
    return detail::query<std::uint64_t>(kerf_graph_get_producer, get(), same_id.id());
  }

  // Every op lands in exactly one partition, and the list is in an order that can be run.
  // A nesting limit of 0 is the default, which is 5.
  std::vector<kerf::partition> partition(const engine& device, policy rule = policy::max,
                                         int nesting_limit = 0) const {
    auto raw = detail::sized<kerf_partition_options>();
    raw.policy = kerf_policy(rule);
    raw.nesting_limit = nesting_limit;
    return kerf::partition::take(
        detail::query<kerf_partition_list*>(kerf_graph_partition, get(), device.get(), &raw));
  }

  // Any ops as a graph or a partition of their own. Outputs that are not given are collected.
  graph extract_graph(array_ref<std::uint64_t> op_ids,
                      array_ref<std::uint64_t> output_ids = {}) const {
    const kerf_extract_options raw{sizeof(raw), output_ids.size(), output_ids.begin()};
    return graph(detail::query<kerf_graph*>(kerf_graph_extract_graph, get(), op_ids.begin(),
                                            op_ids.size(), &raw));
  }
  kerf::partition extract_partition(const engine& device, array_ref<std::uint64_t> op_ids,
                                    array_ref<std::uint64_t> output_ids = {}) const {
    const kerf_extract_options raw{sizeof(raw), output_ids.size(), output_ids.begin()};
    return kerf::partition(detail::query<kerf_partition*>(
        kerf_graph_extract_partition, get(), device.get(), op_ids.begin(), op_ids.size(), &raw));
  }

 private:
  // Inputs with the caller's own ids may be new to the graph.
  std::vector<logical_tensor> new_outputs(std::size_t count, array_ref<logical_tensor> inputs) {
    std::vector<std::uint64_t> taken;
    for (const logical_tensor& item : inputs) taken.push_back(item.id());
    std::sort(taken.begin(), taken.end());
    std::vector<logical_tensor> outputs;
    while (outputs.size() < count) {
      const std::uint64_t id = new_id();
      if (!std::binary_search(taken.begin(), taken.end(), id)) outputs.emplace_back(id);
    }
    return outputs;
  }
  std::uint64_t new_id_apart_from(array_ref<logical_tensor> inputs) {
    return new_outputs(1, inputs)[0].id();
  }
  std::vector<logical_tensor> add_with_outputs(op node, std::vector<logical_tensor> outputs) {
    for (const logical_tensor& output : outputs) node.add_output(output);
    add_op(node);
    for (logical_tensor& output : outputs) output = logical(output.id());
    return outputs;
  }
  // Returns the number of results.
  template <class Fill>
  std::size_t nest(op& node, const char* name, array_ref<logical_tensor> parameters, Fill&& fill) {
    graph inner = nested();
    const std::vector<logical_tensor> results{fill(inner)};
    node.set_graph(name, inner, parameters, results);
    return results.size();
  }

  handle outermost_;  // null, except in a nested graph
};

inline op& op::set_graph(const std::string& name, const graph& nested,
                         array_ref<logical_tensor> parameters, array_ref<logical_tensor> results) {
  std::vector<kerf_logical_tensor> ports;
  for (const logical_tensor& parameter : parameters) ports.push_back(parameter.get());
  for (const logical_tensor& result : results) ports.push_back(result.get());
  check(kerf_op_set_graph(get(), name.c_str(), nested.get(), ports.data(), parameters.size(),
                          ports.data() + parameters.size(), results.size()));
  return *this;
}

}  // namespace kerf

#endif  // KERF_CPP_GRAPH_HPP
