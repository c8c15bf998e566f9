// Other libraries' arrays in, and Kerf's tensors out, through DLPack.
#include <nanobind/ndarray.h>

#include "binding.hpp"

namespace kerf::python {
namespace {

// Holds the producer's memory while it lives.
struct array_view {
  nb::ndarray<nb::ro> array;
  bool writable = false;
};

std::optional<array_view> view_array(nb::handle source) {
  if (nb::ndarray<> writable; nb::try_cast(source, writable, false)) {
    return array_view{nb::ndarray<nb::ro>(writable), true};
  }
  if (nb::ndarray<nb::ro> array; nb::try_cast(source, array, false)) return array_view{array};
  return std::nullopt;
}

any_tuple view_fields(const array_view& view) {
  const auto& array = view.array;
  const nb::dlpack::dtype type = array.dtype();
  // A vector is of no type that Kerf has, though a pair of f16 has the code and the size of an f32.
  constexpr std::uint8_t kOpaque = 3;
  const std::uint8_t code = type.lanes == 1 ? type.code : kOpaque;
  return nb::make_tuple(to_address(array.data()), code, type.bits * type.lanes,
                        copy(array.shape_ptr(), array.ndim()),
                        copy(array.stride_ptr(), array.ndim()), array.device_type(),
                        array.device_id(), view.writable);
}

nb::any export_array(nb::handle owner, address data, std::uint8_t code, std::uint8_t bits,
                     const std::vector<std::size_t>& dims, const std::vector<std::int64_t>& strides,
                     int device_type, int device_id, bool writable) {
  const auto make = [&]<class... Access>() {
    return nb::borrow<nb::any>(nb::ndarray<nb::array_api, Access...>(
                                   to_pointer(data), dims.size(), dims.data(), owner,
                                   strides.data(), {code, bits, 1}, device_type, device_id)
                                   .cast(nb::rv_policy::reference));
  };
  return writable ? make.operator()<>() : make.operator()<nb::ro>();
}

}  // namespace

void bind_arrays(nb::module_& module) {
  nb::class_<array_view>(module, "ArrayView").def("fields", view_fields);
  module.def("view_array", view_array);
  module.def("export_array", export_array);
}

}  // namespace kerf::python
