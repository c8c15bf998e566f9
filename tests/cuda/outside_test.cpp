#include "backends/on_device.hpp"
#include "cuda/fixture.hpp"

namespace harness {
namespace {

TEST_F(Cuda, RunsABackEndFromOutsideOnItsStream) {
  const auto copy = [](void* native, void* to, const void* from, size_t bytes) {
    EXPECT_EQ(cuMemcpyAsync(reinterpret_cast<CUdeviceptr>(to), reinterpret_cast<CUdeviceptr>(from),
                            bytes, static_cast<CUstream>(native)),
              CUDA_SUCCESS);
  };
  check_outside_backend(gpu, stream, copy, [](const kerf_target& target) {
    CUcontext current = nullptr;
    EXPECT_EQ(cuCtxGetCurrent(&current), CUDA_SUCCESS);
    EXPECT_NE(current, nullptr);
    EXPECT_EQ(target.native_context, current);
  });
}

}  // namespace
}  // namespace harness
