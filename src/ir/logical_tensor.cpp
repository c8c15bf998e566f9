#include "ir/logical_tensor.hpp"

#include <algorithm>

#include "ir/symbol.hpp"

namespace kerf::impl {
namespace {

// A layout id holds one hexadecimal digit for each axis, outermost first, after a leading 1.
constexpr int kBitsPerAxis = 4;
constexpr uint64_t kAxisMask = (1U << kBitsPerAxis) - 1;

// It checks each time, since the rank may become known only after the layout.
Dims opaque_order(const LogicalTensor& tensor) {
  Dims order;
  uint64_t layout_id = tensor.layout_id;
  for (; layout_id > kAxisMask; layout_id >>= kBitsPerAxis) {
    order.insert(order.begin(), static_cast<int64_t>(layout_id & kAxisMask));
  }
  const bool valid = layout_id == 1 && order.rank() <= KERF_MAX_RANK &&
                     std::ranges::is_permutation(order, identity_order(order.rank()));
  if (!valid || (tensor.has_rank && order.rank() != tensor.rank())) {
    fail(KERF_INVALID_ARGUMENT, tensor.layout_id, " is not the id of an opaque layout of its rank");
  }
  return order;
}

bool is_unknown(int64_t dim) { return dim == kUnknownDim; }

void check_rank(int rank) {
  if (rank < KERF_UNKNOWN_RANK || rank > KERF_MAX_RANK) {
    fail(KERF_INVALID_SHAPE, "the rank must be unknown or from 0 to ", KERF_MAX_RANK, ", not ",
         rank);
  }
}

void check_entries(const Dims& values, std::string_view what, bool may_be_symbolic) {
  const auto is_bad = [&](int64_t value) {
    return value < kUnknownDim &&
           !(may_be_symbolic && is_symbolic(value) && !symbolic_text(value).empty());
  };
  if (std::ranges::any_of(values, is_bad)) {
    fail(KERF_INVALID_SHAPE, what, " must be unknown or at least 0, not ", values);
  }
}

template <class Enum>
Enum checked_enum(int64_t value, int64_t last, kerf_status status, std::string_view what) {
  if (value < 0 || value > last) fail(status, value, " is not a ", what);
  return static_cast<Enum>(value);
}

Dims strides_of(const LogicalTensor& tensor) {
  if (tensor.layout == Layout::opaque) return dense_strides(tensor.dims, opaque_order(tensor));
  if (tensor.strides.empty()) return dense_strides(tensor.dims);
  Dims strides = tensor.strides;
  if (std::ranges::any_of(strides, is_unknown) && !try_merge(strides, dense_strides(tensor.dims))) {
    fail(KERF_INVALID_SHAPE, "the strides ", strides, " are partly unknown, so the known ones ",
         "must be those of dense row-major ", tensor.dims);
  }
  return strides;
}

void check_fields(const LogicalTensor& tensor) {
  check_rank(tensor.rank());
  check_entries(tensor.dims, "dims", true);
  check_entries(tensor.strides, "strides", false);
  if (!tensor.strides.empty() && tensor.strides.size() != tensor.dims.size()) {
    fail(KERF_INVALID_SHAPE, "the strides ", tensor.strides, " do not fit the dims ", tensor.dims);
  }
  if (tensor.layout == Layout::opaque) opaque_order(tensor);
  const auto may_be_one = [](int64_t dim) { return dims_agree(dim, 1); };
  if (tensor.property == Property::host_scalar && !std::ranges::all_of(tensor.dims, may_be_one)) {
    fail(KERF_INVALID_SHAPE, "a host scalar has one element, not the dims ", tensor.dims);
  }
  if (!tensor.has_dims()) return;
  // These throw if a size overflows.
  bytes_of(tensor.type, element_count(tensor.dims));
  bytes_of(tensor.type, element_span(tensor.dims, strides_of(tensor)));
}

[[noreturn]] void fail_to_merge(const LogicalTensor& tensor, const LogicalTensor& other,
                                kerf_status status, std::string_view what) {
  fail(status, "the ", what, " of ", to_text(other), " conflicts with ", to_text(tensor));
}

// Unknown strides are the default, and so say the least. `any` yields to a layout that is spelled
// out.
int layout_precision(const LogicalTensor& tensor) {
  if (tensor.layout == Layout::any) return 1;
  return tensor.layout == Layout::strided && tensor.strides.empty() ? 0 : 2;
}

void merge_layout(LogicalTensor& tensor, const LogicalTensor& other, kerf_status status) {
  if (layout_precision(other) < layout_precision(tensor)) return;
  if (layout_precision(other) > layout_precision(tensor)) {
    tensor.layout = other.layout;
    tensor.strides = other.strides;
    tensor.layout_id = other.layout_id;
    return;
  }
  // The stride of a dim of 1 is never used, and frameworks report it in different ways.
  Dims strides = other.strides;
  for (size_t i = 0; i < std::min(strides.size(), tensor.strides.size()); ++i) {
    if (tensor.dims[i] == 1 && !is_unknown(tensor.strides[i])) strides[i] = kUnknownDim;
  }
  if (tensor.layout_id != other.layout_id || !try_merge(tensor.strides, strides)) {
    fail_to_merge(tensor, other, status, "layout");
  }
}

}  // namespace

bool LogicalTensor::has_dims() const {
  return has_rank && std::ranges::all_of(dims, [](int64_t dim) { return dim >= 0; });
}

bool try_merge(Dims& dims, const Dims& other) {
  if (!std::ranges::equal(dims, other, dims_agree)) return false;
  for (size_t i = 0; i < dims.size(); ++i) {
    if (is_unknown(dims[i])) dims[i] = other[i];
  }
  return true;
}

void validate(const LogicalTensor& tensor) {
  with_context([&] { check_fields(tensor); }, "tensor ", tensor.id);
}

LogicalTensor from_c(const kerf_logical_tensor& tensor) {
  LogicalTensor result{.id = tensor.id, .has_rank = tensor.rank != KERF_UNKNOWN_RANK};
  const auto read = [&] {
    result.type = checked_enum<DataType>(tensor.data_type, kDataTypeCount - 1,
                                         KERF_INVALID_DATA_TYPE, "data type");
    result.layout =
        checked_enum<Layout>(tensor.layout, KERF_LAYOUT_OPAQUE, KERF_INVALID_ARGUMENT, "layout");
    result.property = checked_enum<Property>(tensor.property, KERF_PROPERTY_HOST_SCALAR,
                                             KERF_INVALID_ARGUMENT, "property");
    if (std::ranges::any_of(tensor.reserved, [](uint64_t word) { return word != 0; })) {
      fail(KERF_INVALID_ARGUMENT, "its reserved fields must be zero");
    }
    check_rank(tensor.rank);
    const int rank = std::max(tensor.rank, 0);
    result.dims.assign(tensor.dims, tensor.dims + rank);
    if (result.layout == Layout::strided &&
        !std::all_of(tensor.strides, tensor.strides + rank, is_unknown)) {
      result.strides.assign(tensor.strides, tensor.strides + rank);
    }
    if (result.layout == Layout::opaque) result.layout_id = tensor.layout_id;
    check_fields(result);
  };
  with_context(read, "tensor ", tensor.id);
  return result;
}

kerf_logical_tensor to_c(const LogicalTensor& tensor) {
  kerf_logical_tensor result{.id = tensor.id,
                             .data_type = static_cast<kerf_data_type>(tensor.type),
                             .layout = static_cast<kerf_layout>(tensor.layout),
                             .property = static_cast<kerf_property>(tensor.property),
                             .rank = tensor.rank(),
                             .layout_id = tensor.layout_id};
  std::ranges::fill(result.dims, kUnknownDim);
  std::ranges::fill(result.strides, kUnknownDim);
  std::ranges::copy(tensor.dims, result.dims);
  std::ranges::copy(tensor.strides, result.strides);
  return result;
}

Dims concrete_strides(const LogicalTensor& tensor) {
  if (!tensor.has_dims()) fail(KERF_INVALID_SHAPE, to_text(tensor), " needs known dims");
  if (tensor.layout == Layout::any) {
    fail(KERF_INVALID_ARGUMENT, to_text(tensor), " needs a strided or opaque layout; ",
         "query the compiled partition for the one that it chose");
  }
  return with_context([&] { return strides_of(tensor); }, "tensor ", tensor.id);
}

int64_t byte_size(const LogicalTensor& tensor) {
  if (tensor.type == DataType::unknown) {
    fail(KERF_INVALID_DATA_TYPE, to_text(tensor), " needs a known data type");
  }
  return bytes_of(tensor.type, element_span(tensor.dims, concrete_strides(tensor)));
}

uint64_t opaque_layout_id(const Dims& order) {
  uint64_t layout_id = 1;
  for (const int64_t axis : order) layout_id = layout_id << kBitsPerAxis | axis;
  return layout_id;
}

void merge_type(LogicalTensor& tensor, const LogicalTensor& other, kerf_status status) {
  if (tensor.type == DataType::unknown) tensor.type = other.type;
  if (other.type != DataType::unknown && other.type != tensor.type) {
    fail_to_merge(tensor, other, status, "type");
  }
}

void merge_dims(LogicalTensor& tensor, const LogicalTensor& other, kerf_status status) {
  if (!other.has_rank) return;
  if (!tensor.has_rank) tensor.dims = other.dims;
  tensor.has_rank = true;
  if (!std::ranges::equal(tensor.dims, other.dims,
                          [](int64_t a, int64_t b) { return common_size(a, b).has_value(); })) {
    fail_to_merge(tensor, other, status, "shape");
  }
  for (int i = 0; i < tensor.rank(); ++i) {
    tensor.dims[i] = common_size(tensor.dims[i], other.dims[i]).value_or(kUnknownDim);
  }
}

void merge_property(LogicalTensor& tensor, const LogicalTensor& other, kerf_status status) {
  if (tensor.property == Property::variable) tensor.property = other.property;
  if (other.property != Property::variable && other.property != tensor.property) {
    fail_to_merge(tensor, other, status, "property");
  }
}

void merge(LogicalTensor& tensor, const LogicalTensor& other, kerf_status status) {
  merge_type(tensor, other, status);
  merge_dims(tensor, other, status);
  merge_property(tensor, other, status);
  merge_layout(tensor, other, status);
}

std::string to_text(Layout layout) {
  if (layout == Layout::strided) return "strided";
  return layout == Layout::any ? "any" : "opaque";
}

std::string to_text(Property property) {
  if (property == Property::variable) return "variable";
  return property == Property::constant ? "constant" : "host_scalar";
}

std::string to_text(const LogicalTensor& tensor) {
  std::string text = concat("tensor ", tensor.id, " (", tensor.type, " ",
                            tensor.has_rank ? to_text(tensor.dims) : "[...]");
  if (!tensor.strides.empty()) text += concat(" strides ", tensor.strides);
  if (tensor.layout == Layout::any) text += " any layout";
  if (tensor.layout == Layout::opaque) text += concat(" opaque layout ", tensor.layout_id);
  if (tensor.property != Property::variable) text += concat(" ", tensor.property);
  return text + ")";
}

}  // namespace kerf::impl
