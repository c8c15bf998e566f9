// Passes OpenCL C on to the test driver in place of SPIR-V. A run of ocloc costs far more than a
// small kernel does, so the driver gives the real one many modules at once.
#include <cstdint>
#include <string>

namespace {

struct Output {
  std::string source;
  std::string name = "source.spv";
  uint8_t* bytes_pointer = nullptr;
  uint64_t size = 0;
  char* name_pointer = nullptr;
};

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

// NOLINTNEXTLINE(readability-identifier-naming)
int oclocInvoke(unsigned /*words*/, const char** /*word*/, uint32_t /*sources*/,
                const uint8_t** source, const uint64_t* /*source_size*/,
                const char** /*source_name*/, uint32_t /*headers*/, const uint8_t** /*header*/,
                const uint64_t* /*header_size*/, const char** /*header_name*/, uint32_t* outputs,
                uint8_t*** output, uint64_t** output_size, char*** output_name) {
  thread_local Output out;
  out.source = reinterpret_cast<const char*>(*source);
  out.bytes_pointer = reinterpret_cast<uint8_t*>(out.source.data());
  out.size = out.source.size();
  out.name_pointer = out.name.data();
  *outputs = 1;
  *output = &out.bytes_pointer;
  *output_size = &out.size;
  *output_name = &out.name_pointer;
  return 0;
}

// NOLINTNEXTLINE(readability-identifier-naming)
int oclocFreeOutput(uint32_t* /*outputs*/, uint8_t*** /*output*/, uint64_t** /*output_size*/,
                    char*** /*output_name*/) {
  return 0;
}
}
#pragma GCC visibility pop
