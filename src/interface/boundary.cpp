#include "interface/boundary.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <new>
#include <span>
#include <stdexcept>
#include <string_view>

namespace kerf::impl {
namespace {

// A message may quote a name or a list of any length. Its start has the place, and its end the
// rule.
constexpr size_t kBytesAtEachEnd = 4096;
constexpr std::string_view kGap = " ... ";
// An array needs no memory when there is none, and has no destructor that a caller's could follow.
thread_local std::array<char, 2 * kBytesAtEachEnd + kGap.size() + 4> last_error;

kerf_status record(kerf_status status, std::string_view message) {
  const auto start_of_character = [&](size_t at) {
    for (int back = 0; back < 3 && (message[at] & 0xc0) == 0x80; ++back) --at;
    return at;
  };
  char* end = last_error.data();
  if (message.size() > 2 * kBytesAtEachEnd) {
    end += message.copy(end, start_of_character(kBytesAtEachEnd));
    end += kGap.copy(end, kGap.size());
    message.remove_prefix(start_of_character(message.size() - kBytesAtEachEnd));
  }
  end[message.copy(end, message.size())] = '\0';
  return status;
}

kerf_status out_of_memory() { return record(KERF_OUT_OF_MEMORY, "out of memory"); }

size_t struct_size_of(const void* theirs, const char* name) {
  // A larger size is a field that was never set.
  constexpr size_t kLargestStruct = 4096;
  size_t size = 0;
  std::memcpy(&size, theirs, sizeof(size));
  if (size < sizeof(size) || size > kLargestStruct || size % sizeof(uint32_t) != 0) {
    fail(KERF_INVALID_ARGUMENT, "the struct_size of `", name, "` must be the struct's sizeof, not ",
         size);
  }
  return size;
}

}  // namespace

kerf_status status_of_exception() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return record(error.status(), error.what());
  } catch (const std::bad_alloc&) {
    return out_of_memory();
  } catch (const std::length_error&) {
    return out_of_memory();
  } catch (const std::exception& error) {
    return record(KERF_INTERNAL_ERROR, error.what());
  } catch (...) {
    return record(KERF_INTERNAL_ERROR, "an unknown exception");
  }
}

void check_reserved(uint32_t reserved) {
  if (reserved != 0) fail(KERF_INVALID_ARGUMENT, "the reserved field of `options` must be zero");
}

void read_sized(void* ours, size_t our_size, const void* theirs, const char* name) {
  const std::span bytes(static_cast<const char*>(theirs), struct_size_of(theirs, name));
  const size_t common = std::min(bytes.size(), our_size);
  if (std::ranges::any_of(bytes.subspan(common), [](char byte) { return byte != 0; })) {
    fail(KERF_UNSUPPORTED, "`", name, "` sets a field that Kerf ", kerf_version(), " lacks");
  }
  std::memcpy(ours, theirs, common);
}

void write_sized(void* theirs, const void* ours, size_t our_size, const char* name) {
  const size_t size = struct_size_of(theirs, name);
  std::memset(theirs, 0, size);
  std::memcpy(theirs, ours, std::min(size, our_size));
  std::memcpy(theirs, &size, sizeof(size));
}

}  // namespace kerf::impl

const char* kerf_last_error() { return kerf::impl::last_error.data(); }

const char* kerf_status_name(kerf_status status) {
  // In the order of the enum's values.
  static constexpr std::array<const char*, KERF_FILE_ERROR + 1> kNames{
      "success",     "out_of_memory", "invalid_argument",  "invalid_graph",
      "invalid_op",  "invalid_shape", "invalid_data_type", "invalid_format",
      "unsupported", "runtime_error", "internal_error",    "file_error"};
  const auto index = static_cast<size_t>(status);
  return index < kNames.size() ? kNames[index] : "unknown";
}

#define KERF_QUOTE(number) #number
#define KERF_VERSION_TEXT(a, b, c) KERF_QUOTE(a) "." KERF_QUOTE(b) "." KERF_QUOTE(c)

const char* kerf_version() {
  return KERF_VERSION_TEXT(KERF_VERSION_MAJOR, KERF_VERSION_MINOR, KERF_VERSION_PATCH);
}
