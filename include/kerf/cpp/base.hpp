// Part of <kerf/kerf.hpp>: enums, errors and handles.
#ifndef KERF_CPP_BASE_HPP
#define KERF_CPP_BASE_HPP

#include <kerf/kerf.h>

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>

namespace kerf {

// ---- Enums and errors -------------------------------------------------------------------------

enum class status {
  success = KERF_SUCCESS,
  out_of_memory = KERF_OUT_OF_MEMORY,
  invalid_argument = KERF_INVALID_ARGUMENT,
  invalid_graph = KERF_INVALID_GRAPH,
  invalid_op = KERF_INVALID_OP,
  invalid_shape = KERF_INVALID_SHAPE,
  invalid_data_type = KERF_INVALID_DATA_TYPE,
  invalid_format = KERF_INVALID_FORMAT,
  unsupported = KERF_UNSUPPORTED,
  runtime_error = KERF_RUNTIME_ERROR,
  internal_error = KERF_INTERNAL_ERROR,
  file_error = KERF_FILE_ERROR,
};

enum class data_type {
  unknown = KERF_TYPE_UNKNOWN,
  f32 = KERF_TYPE_F32,
  bf16 = KERF_TYPE_BF16,
  f16 = KERF_TYPE_F16,
  s8 = KERF_TYPE_S8,
  u8 = KERF_TYPE_U8,
  s4 = KERF_TYPE_S4,
  u4 = KERF_TYPE_U4,
  s32 = KERF_TYPE_S32,
  s64 = KERF_TYPE_S64,
  boolean = KERF_TYPE_BOOLEAN,
  f8_e5m2 = KERF_TYPE_F8_E5M2,
  f8_e4m3 = KERF_TYPE_F8_E4M3,
};

enum class layout {
  strided = KERF_LAYOUT_STRIDED,
  any = KERF_LAYOUT_ANY,
  opaque = KERF_LAYOUT_OPAQUE,
};

enum class property {
  variable = KERF_PROPERTY_VARIABLE,
  constant = KERF_PROPERTY_CONSTANT,
  host_scalar = KERF_PROPERTY_HOST_SCALAR,
};

enum class math_mode {
  strict = KERF_MATH_STRICT,
  tf32 = KERF_MATH_TF32,
  bf16 = KERF_MATH_BF16,
  f16 = KERF_MATH_F16,
  any = KERF_MATH_ANY,
};

enum class engine_kind {
  cpu = KERF_ENGINE_CPU,
  cuda = KERF_ENGINE_CUDA,
  level_zero = KERF_ENGINE_LEVEL_ZERO,
};

enum class policy { max = KERF_POLICY_MAX, fusion = KERF_POLICY_FUSION, debug = KERF_POLICY_DEBUG };

enum class kernel_kind {
  fused = KERF_KERNEL_FUSED,
  large_partition = KERF_KERNEL_LARGE_PARTITION,
  dummy = KERF_KERNEL_DUMMY,
};

enum class cache { compile = KERF_CACHE_COMPILE, constant = KERF_CACHE_CONSTANT };

inline constexpr int max_rank = KERF_MAX_RANK;
inline constexpr int unknown_rank = KERF_UNKNOWN_RANK;
inline constexpr int no_nesting = KERF_NO_NESTING;
inline constexpr std::int64_t unknown_dim = KERF_UNKNOWN_DIM;

inline const char* version() { return kerf_version(); }
inline const char* status_name(status code) { return kerf_status_name(kerf_status(code)); }

// what() is the library's message, which names the op, the tensor and the rule.
class KERF_API error : public std::runtime_error {
 public:
  error(kerf::status code, const std::string& message) : runtime_error(message), status_(code) {}
  kerf::status status() const noexcept { return status_; }

 private:
  kerf::status status_;
};

// Turns the result of a C call into an exception.
inline void check(kerf_status code) {
  if (code != KERF_SUCCESS) throw error(status(code), kerf_last_error());
}

// ---- Plumbing ---------------------------------------------------------------------------------

// A parameter that takes {a, b}, a vector, an array or {pointer, count}. It owns nothing.
template <class T>
class array_ref {
 public:
  array_ref() = default;
  array_ref(const T* data, std::size_t size) : data_(data), size_(size) {}
  array_ref(std::initializer_list<T> items) : array_ref(items.begin(), items.size()) {}
  template <class Range, class = std::enable_if_t<std::is_same_v<
                             std::decay_t<decltype(*std::data(std::declval<const Range&>()))>, T>>>
  array_ref(const Range& items) : array_ref(std::data(items), std::size(items)) {}

  const T* begin() const { return data_; }
  const T* end() const { return data_ + size_; }
  std::size_t size() const { return size_; }

 private:
  const T* data_ = nullptr;
  std::size_t size_ = 0;
};

namespace detail {

template <class T, void (*Destroy)(T*)>
class handle {
 public:
  handle() = default;
  // Takes over a handle from the C API.
  explicit handle(T* owned) : object_(owned, Destroy) {}
  // The handle for the C API, which stays owned by this object.
  T* get() const noexcept { return object_.get(); }
  explicit operator bool() const noexcept { return object_ != nullptr; }

 protected:
  // Refers to a handle that stays the library's.
  void borrow(T* object) noexcept { object_ = {std::shared_ptr<T>(), object}; }

 private:
  std::shared_ptr<T> object_;
};

// The C API gives results through its first parameter (create) or its last (query).
template <class T, class... Parameters, class... Arguments>
T* create(kerf_status (*function)(T**, Parameters...), Arguments... arguments) {
  T* object = nullptr;
  check(function(&object, arguments...));
  return object;
}

template <class Result, class Function, class... Arguments>
Result query(Function function, Arguments... arguments) {
  Result result{};
  check(function(arguments..., &result));
  return result;
}

template <class Struct>
Struct sized() {
  Struct value{};
  value.struct_size = sizeof(Struct);
  return value;
}

template <class Info, class Function, class... Arguments>
Info query_info(Function function, Arguments... arguments) {
  auto info = sized<Info>();
  check(function(arguments..., &info));
  return info;
}

inline std::string take_text(kerf_blob* owned) {
  const handle<kerf_blob, kerf_blob_destroy> blob(owned);
  const char* text = nullptr;
  const auto size = query<std::size_t>(kerf_blob_get_data, owned, &text);
  return {text, size};
}

struct number {
  template <class T, class = std::enable_if_t<std::is_arithmetic_v<T>>>
  number(T value) : real(static_cast<float>(value)), is_real(std::is_floating_point_v<T>) {
    if constexpr (std::is_integral_v<T>) integer = static_cast<std::int64_t>(value);
  }
  // A kerf::size.
  template <class T, class = decltype(std::declval<const T&>().is_symbolic()), class = void>
  number(const T& value) : number(static_cast<std::int64_t>(value)) {}
  std::int64_t integer = 0;
  float real;
  bool is_real;
};

}  // namespace detail

}  // namespace kerf

#endif  // KERF_CPP_BASE_HPP
