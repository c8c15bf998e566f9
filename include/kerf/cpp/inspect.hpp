// Part of <kerf/kerf.hpp>: reading the ops of a graph or a partition.
#ifndef KERF_CPP_INSPECT_HPP
#define KERF_CPP_INSPECT_HPP

#include <kerf/cpp/graph.hpp>
#include <variant>

namespace kerf {

// The alternatives are in the order of kerf_attr_type. The first stands for an absent attribute.
using attr_value = std::variant<std::monostate, bool, std::int64_t, float, std::string,
                                std::vector<std::int64_t>, std::vector<float>>;

namespace detail {

inline attr_value read_value(const kerf_attr& raw) {
  switch (raw.type) {
    case KERF_ATTR_BOOL:
      return raw.integer != 0;
    case KERF_ATTR_INT:
      return raw.integer;
    case KERF_ATTR_FLOAT:
      return raw.real;
    case KERF_ATTR_STRING:
      return std::string(raw.string);
    case KERF_ATTR_INTS:
      return std::vector<std::int64_t>(raw.integers, raw.integers + raw.count);
    case KERF_ATTR_FLOATS:
      return std::vector<float>(raw.reals, raw.reals + raw.count);
    default:
      return {};
  }
}

}  // namespace detail

// An op to read. One that a callback is given is valid as long as its C counterpart.
class op_view {
 public:
  explicit op_view(const kerf_op* borrowed, std::shared_ptr<const void> owner = nullptr)
      : op_(borrowed), owner_(std::move(owner)) {}
  op_view(const op& source) : op_view(source.get(), std::make_shared<op>(source)) {}

  std::uint64_t id() const { return info().id; }
  std::string kind() const { return info().kind; }
  std::string name() const { return info().name; }
  logical_tensor input(std::size_t port) const {
    return detail::query<kerf_logical_tensor>(kerf_op_get_input, op_, port);
  }
  logical_tensor output(std::size_t port = 0) const {
    return detail::query<kerf_logical_tensor>(kerf_op_get_output, op_, port);
  }
  std::vector<logical_tensor> inputs() const { return ports(&op_view::input, info().input_count); }
  std::vector<logical_tensor> outputs() const {
    return ports(&op_view::output, info().output_count);
  }

  std::vector<std::string> attr_names() const {
    std::vector<std::string> names(info().attr_count);
    for (std::size_t i = 0; i < names.size(); ++i) names[i] = raw_attr(i).name;
    return names;
  }
  attr_value attr(const std::string& name) const {
    return detail::read_value(detail::query_info<kerf_attr>(kerf_op_find_attr, op_, name.c_str()));
  }
  // T is one of attr_value's alternatives.
  template <class T>
  T attr(const std::string& name) const {
    attr_value value = attr(name);
    if (T* found = std::get_if<T>(&value)) return std::move(*found);
    throw error(status::invalid_argument,
                "op " + std::to_string(id()) + " has no attribute '" + name + "' of that type");
  }

  // A new op with its id, kind, name and attributes.
  op with_ports(array_ref<logical_tensor> inputs, array_ref<logical_tensor> outputs) const {
    op result(id(), kind(), inputs, outputs, {}, name());
    for (std::size_t i = 0; i < info().attr_count; ++i) {
      const kerf_attr raw = raw_attr(i);
      check(kerf_op_set_attr(result.get(), &raw));
    }
    return result;
  }
  const kerf_op* get() const noexcept { return op_; }

 private:
  kerf_op_info info() const { return detail::query_info<kerf_op_info>(kerf_op_get_info, op_); }
  kerf_attr raw_attr(std::size_t index) const {
    return detail::query_info<kerf_attr>(kerf_op_get_attr, op_, index);
  }
  std::vector<logical_tensor> ports(logical_tensor (op_view::*port)(std::size_t) const,
                                    std::size_t count) const {
    std::vector<logical_tensor> all(count);
    for (std::size_t i = 0; i < count; ++i) all[i] = (this->*port)(i);
    return all;
  }

  const kerf_op* op_;
  std::shared_ptr<const void> owner_;
};

namespace detail {

inline std::vector<op_view> take_ops(kerf_op_list* owned) {
  const std::shared_ptr<const void> list(owned, kerf_op_list_destroy);
  const kerf_op* const* ops = nullptr;
  const auto count = query<std::size_t>(kerf_op_list_get_data, owned, &ops);
  std::vector<op_view> all;
  all.reserve(count);
  for (std::size_t i = 0; i < count; ++i) all.emplace_back(ops[i], list);
  return all;
}

}  // namespace detail

// Copies, in an order that can be run.
inline std::vector<op_view> ops(const graph& whole) {
  return detail::take_ops(detail::query<kerf_op_list*>(kerf_graph_get_ops, whole.get()));
}
inline std::vector<op_view> ops(const partition& part) {
  return detail::take_ops(detail::query<kerf_op_list*>(kerf_partition_get_ops, part.get()));
}

}  // namespace kerf

#endif  // KERF_CPP_INSPECT_HPP
