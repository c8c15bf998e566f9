#include "backend/gpu/level_zero/spirv.hpp"

#include <array>
#include <cstdint>
#include <mutex>

#include "backend/gpu/level_zero/options.hpp"
#include "backend/gpu/shared_library.hpp"
#include "ir/error.hpp"

namespace kerf::impl::level_zero {
namespace {

// Declared here so that a build needs only Level Zero's headers.
struct Ocloc {
  Ocloc() {
    const gpu::SharedLibrary library("libocloc.so", "KERF_OCLOC_LIBRARY");
    library.find("oclocInvoke", invoke);
    library.find("oclocFreeOutput", free_output);
    build = library.build();
  }

  int (*invoke)(unsigned words, const char** word, uint32_t sources, const uint8_t** source,
                const uint64_t* source_size, const char** source_name, uint32_t headers,
                const uint8_t** header, const uint64_t* header_size, const char** header_name,
                uint32_t* outputs, uint8_t*** output, uint64_t** output_size,
                char*** output_name) = nullptr;
  int (*free_output)(uint32_t* outputs, uint8_t*** output, uint64_t** output_size,
                     char*** output_name) = nullptr;
  std::string build;
  std::mutex mutex;  // it makes no promise about threads
};

Ocloc& ocloc() {
  // Never destroyed, because a caller's static objects may compile after the library's are gone.
  static auto* const loaded = new Ocloc;
  return *loaded;
}

struct Outputs {
  Outputs() = default;
  Outputs(const Outputs&) = delete;
  Outputs& operator=(const Outputs&) = delete;
  ~Outputs() { ocloc().free_output(&count, &bytes, &sizes, &names); }

  std::string ending_in(std::string_view ending) const {
    for (uint32_t i = 0; i < count; ++i) {
      if (std::string_view(names[i]).ends_with(ending)) return {bytes[i], bytes[i] + sizes[i]};
    }
    return {};
  }

  uint32_t count = 0;
  uint8_t** bytes = nullptr;
  uint64_t* sizes = nullptr;
  char** names = nullptr;
};

}  // namespace

std::string ocloc_identity() { return "ocloc build " + ocloc().build; }

std::string compile_to_spirv(const std::string& source) {
  const char* name = "kerf.cl";
  std::array words{"ocloc", "compile", "-q",       "-spv_only",
                   "-file", name,      "-options", kFrontEndFlags};
  const auto* text = reinterpret_cast<const uint8_t*>(source.c_str());
  const uint64_t size = source.size() + 1;
  const std::scoped_lock lock(ocloc().mutex);
  Outputs out;
  const int status =
      ocloc().invoke(words.size(), words.data(), 1, &text, &size, &name, 0, nullptr, nullptr,
                     nullptr, &out.count, &out.bytes, &out.sizes, &out.names);
  std::string spirv = out.ending_in(".spv");
  if (status != 0 || spirv.empty()) {
    fail(KERF_RUNTIME_ERROR, "cannot compile a kernel: ocloc gives ", status, "\n",
         out.ending_in("stdout.log"));
  }
  return spirv;
}

}  // namespace kerf::impl::level_zero
