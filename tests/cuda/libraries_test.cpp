// The steps of cuBLASLt and cuDNN keep the rules for captures and for queued work.
#include "cuda/captured_graph.hpp"

namespace harness {
namespace {

using kerf::tensor;

class Libraries : public Cuda {
 protected:
  Libraries() { setenv("KERF_CUDA_KERNELS", "vendor", 1); }
  ~Libraries() override { setenv("KERF_CUDA_KERNELS", "own", 1); }
  void SetUp() override {
    if (std::getenv("KERF_CUDNN_LIBRARY") == nullptr) GTEST_SKIP() << "no stand-in for cuDNN";
  }
};

// One call of a library on ones, after which each value of y is 8.
struct Product {
  Product(const kerf::engine& gpu, kerf::stream& stream, const std::string& kind,
          const Attributes& attributes) {
    kerf::graph g;
    const Tensor a = g.input(f32, {1, 4, 4, 8}), b = g.input(f32, {1, 1, 8, 1});
    y = tensor::allocate(g.add(kind, {a, b}, attributes), gpu);
    compiled = g.partition(gpu).at(0).compile(gpu);
    inputs = {tensor::allocate(a, gpu), tensor::allocate(b, gpu)};
    for (const tensor& input : inputs) fill(stream, input, {1});
  }
  void run(kerf::stream& stream) const { compiled.execute(stream, inputs, {y}); }
  bool calls(const std::string& library) const {
    return compiled.description().find(library) != std::string::npos;
  }

  kerf::compiled_partition compiled;
  std::vector<tensor> inputs;
  tensor y;
};

Product convolution(const kerf::engine& gpu, kerf::stream& stream, int64_t stride = 1) {
  return {gpu,
          stream,
          "Convolution",
          {{"strides", {int64_t{1}, stride}},
           {"pads_begin", {0, 0}},
           {"pads_end", {0, 0}},
           {"dilations", {1, 1}}}};
}

TEST_F(Libraries, MayLoadAKernelWithinACapture) {
  const NativeStream native;
  kerf::stream capturing = native.wrap(gpu);
  const Product first(gpu, stream, "MatMul", {}), second = convolution(gpu, stream);
  ASSERT_TRUE(first.calls("cublaslt") && second.calls("cudnn"));
  for (const Product* product : {&first, &second}) {
    const CapturedGraph graph(native.get(), [&] { product->run(capturing); });
    graph.launch(stream);
    EXPECT_TRUE(same(fetch(stream, product->y), {8}));
  }
}

TEST_F(Libraries, AForgottenPlanOutlivesItsQueuedWork) {
  constexpr int64_t kRemembered = 256;
  Product product = convolution(gpu, stream);
  ASSERT_TRUE(product.calls("cudnn"));
  product.run(stream);
  product.compiled = {};
  kerf::clear_cache(kerf::cache::compile);
  for (int64_t stride = 2; stride < 2 + kRemembered; ++stride) convolution(gpu, stream, stride);
  EXPECT_GT(stand_in::queued_work_count(), 0U);
  EXPECT_TRUE(same(fetch(stream, product.y), {8}));
}

}  // namespace
}  // namespace harness
