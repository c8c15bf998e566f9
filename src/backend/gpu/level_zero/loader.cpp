#include "backend/gpu/level_zero/loader.hpp"

#include <dlfcn.h>

#include <array>
#include <charconv>

#include "ir/error.hpp"

namespace kerf::impl::level_zero {
namespace {

std::string name_of(ze_result_t result) {
  switch (result) {
#define KERF_NAME(error)        \
  case ZE_RESULT_ERROR_##error: \
    return "ZE_RESULT_ERROR_" #error;
    KERF_NAME(DEVICE_LOST)
    KERF_NAME(INVALID_ARGUMENT)
    KERF_NAME(INVALID_NATIVE_BINARY)
    KERF_NAME(MODULE_BUILD_FAILURE)
    KERF_NAME(OUT_OF_DEVICE_MEMORY)
    KERF_NAME(OUT_OF_HOST_MEMORY)
    KERF_NAME(UNINITIALIZED)
    KERF_NAME(UNSUPPORTED_FEATURE)
#undef KERF_NAME
    default:
      return "Level Zero error " + in_hexadecimal(result);
  }
}

}  // namespace

std::string in_hexadecimal(uint32_t number) {
  std::array<char, 8> digits{};
  return "0x" +
         std::string(digits.begin(), std::to_chars(digits.begin(), digits.end(), number, 16).ptr);
}

Loader::Loader() {
  const gpu::SharedLibrary library("libze_loader.so.1", "KERF_LEVEL_ZERO_LIBRARY");
  KERF_LEVEL_ZERO_FUNCTIONS(KERF_FIND_SYMBOL)
  init_drivers = reinterpret_cast<decltype(init_drivers)>(dlsym(library.handle(), "zeInitDrivers"));
}

const Loader& api() {
  static const Loader loaded;
  return loaded;
}

void fail_with(ze_result_t result, const std::string& action, const std::string& log) {
  const bool no_room = result == ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY ||
                       result == ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY;
  fail(no_room ? KERF_OUT_OF_MEMORY : KERF_RUNTIME_ERROR, "cannot ", action, ": ", name_of(result),
       log.empty() ? "" : "\n", log);
}

}  // namespace kerf::impl::level_zero
