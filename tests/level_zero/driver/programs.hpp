// Builds and runs the test driver's kernels. Every failure is a std::runtime_error.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace kerf::test_driver {

struct CpuKernel {
  // Returns when it has finished.
  void run(const std::vector<void*>& arguments, size_t groups) const;

  std::shared_ptr<void> handle;
  uint32_t argument_count = 0;
  size_t group_size = 0;  // that its source requires
  uint64_t local_bytes = 0;
};

// Calling it builds the kernel, if that is still to do.
using LazyKernel = std::function<const CpuKernel&()>;

class CpuProgram {
 public:
  // Of SPIR-V or a binary, or in either's place of the source that ocloc's stand-in passed on.
  CpuProgram(const std::string& bytes, bool is_spirv);
  std::string binary() const;
  LazyKernel kernel(const char* name) const;

 private:
  std::shared_ptr<void> handle_;  // either this
  std::string source_;            // or this
};

}  // namespace kerf::test_driver
