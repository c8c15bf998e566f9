// Intel's compiler, on many generated kernels at once. Every failure is a std::runtime_error.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace kerf::test_driver {

struct KernelSource {
  bool uses_sub_groups() const;

  std::string entry;
  std::string macros;                // which depend on the device alone
  std::vector<std::string> helpers;  // each calls only those before it
  std::string text;
};

bool is_source(std::string_view module);
std::vector<KernelSource> kernels_in(std::string_view module);
// They must have the same macros.
std::string module_of(std::span<const KernelSource> kernels);

// Both give ocloc the options that Kerf does.
std::string compile_to_spirv(const std::string& source);
void compile_for_gpu(const std::string& spirv, const std::string& gpu);

}  // namespace kerf::test_driver
