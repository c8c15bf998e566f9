#include "backend/gpu/cuda/cudnn/library.hpp"

#include <cudnn_graph.h>

#include <algorithm>
#include <bit>

#include "backend/gpu/codegen/families.hpp"
#include "backend/gpu/cuda/vendors.hpp"
#include "compiler/chains/score_chain.hpp"

namespace kerf::impl::cuda {
namespace cudnn {
namespace {

#define KERF_CUDNN_FUNCTIONS(X) \
  X(cudnnCreate)                \
  X(cudnnGetErrorString)        \
  X(cudnnGetVersion)            \
  X(cudnnSetStream)

struct Api {
  Api() {
    const gpu::SharedLibrary library(concat("libcudnn.so.", CUDNN_MAJOR).c_str(),
                                     "KERF_CUDNN_LIBRARY", KERF_CUDA_TOOLKIT_LIBRARIES);
    KERF_CUDNN_FUNCTIONS(KERF_FIND_SYMBOL)
    // For older ones the frontend works around faults with copies that a graph cannot capture.
    constexpr size_t kOldestVersion = 91600;
    if (const size_t version = cudnnGetVersion(); version < kOldestVersion) {
      fail(KERF_UNSUPPORTED, "it is version ", version / 10000, ".", version % 10000 / 100,
           ", but Kerf needs 9.16 or later");
    }
    use_library(library.handle());
  }
  KERF_CUDNN_FUNCTIONS(KERF_DECLARE_SYMBOL)
};

const Api& api() {
  static const Api loaded;
  return loaded;
}

void require(cudnnStatus_t status, const char* action, kerf_status failure) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  fail(failure, "cannot ", action, ": ", api().cudnnGetErrorString(status));
}

class Cudnn final : public gpu::Vendor {
 public:
  explicit Cudnn(Device& device) : library_(device) {}

  std::string_view name() const override { return "cuDNN"; }
  bool covers(const Node& node) const override {
    if (node.as<Attention>() != nullptr) return is_for_vendors(node, gpu::suits_decoding(node));
    return node.as<Convolution>() != nullptr &&
           is_for_vendors(node, gpu::suits_direct_convolution(node));
  }
  std::string schedule(gpu::Schedule& schedule, const Node& node) const override {
    return node.as<Attention>() != nullptr ? add_attention(schedule, library_, node)
                                           : add_convolution(schedule, library_, node);
  }
  bool covers_chain(const ScoreChain& chain) const override {
    return is_for_vendors(chain.summary, false);
  }
  std::string schedule_chain(gpu::Schedule& schedule, const ScoreChain& chain) const override {
    return add_chain(schedule, library_, chain);
  }

 private:
  Library library_;
};

}  // namespace

Library::Outcome Library::build(const Graph& graph) const {
  const SideScope scope(device_.context());
  for (Handle* handle : {&planner_, &runner_}) {
    if (handle->native != nullptr) continue;
    cudnnHandle_t created = nullptr;
    require(api().cudnnCreate(&created), "start it", KERF_UNSUPPORTED);
    handle->native = created;
  }
  // A plan unloads its kernels, which queued work may still need.
  const auto release = [&device = device_](const Plan* plan) {
    device.after_queued_work([context = device.context(), plan] {
      release_quietly(context, std::default_delete<const Plan>(), plan);
    });
  };
  try {
    return {graph, {build_plan(graph, planner_.native, device_.architecture()).release(), release}};
  } catch (const Error& error) {
    return {graph, nullptr, error.what()};
  }
}

LibraryCall Library::plan(const Graph& graph, std::string kernel) const {
  for (const Tensor& tensor : graph.tensors) {
    if (element_span(Dims(tensor.dims), Dims(tensor.strides)) > INT32_MAX) {
      fail(KERF_UNSUPPORTED, "a tensor's offsets need more than 32 bits");
    }
  }
  // Models repeat their layers, and a plan or a refusal may take a second to find.
  constexpr size_t kMostRemembered = 256;
  const std::scoped_lock lock(planner_.mutex);
  if (const auto found = std::ranges::find(recent_, graph, &Outcome::graph);
      found != recent_.end()) {
    recent_.splice(recent_.begin(), recent_, found);
  } else {
    recent_.push_front(build(graph));
    if (recent_.size() > kMostRemembered) recent_.pop_back();
  }
  const std::shared_ptr<const Plan>& plan = recent_.front().plan;
  if (plan == nullptr) fail(KERF_UNSUPPORTED, recent_.front().refusal);
  return {.kernel = std::move(kernel),
          .workspace_bytes = plan->workspace_bytes(),
          .queue = [plan, &runner = runner_, context = device_.context()](
                       std::span<void*> pointers, void* workspace, CUstream stream) {
            const SideScope scope(context);  // a first launch may load a kernel
            const std::scoped_lock running(runner.mutex);
            require(api().cudnnSetStream(static_cast<cudnnHandle_t>(runner.native), stream),
                    "give cuDNN the stream", KERF_RUNTIME_ERROR);
            plan->execute(runner.native, pointers, workspace);
          }};
}

TensorId add_tensor(Graph& graph, Tensor::Kind kind, const View& view) {
  Tensor tensor{kind, view.type, view.dims, view.strides};
  // It tells a layout by its strides, so each is that of a tensor which could be longer there.
  int64_t extent = 1;
  for (int axis = view.rank() - 1; axis >= 0; --axis) {
    if (view.dims[axis] == 1) tensor.strides[axis] = extent;
    extent = std::max(extent, tensor.dims[axis] * tensor.strides[axis]);
  }
  graph.tensors.push_back(std::move(tensor));
  return static_cast<TensorId>(graph.tensors.size() - 1);
}

TensorId add_literal(Graph& graph, float value, int rank) {
  graph.tensors.push_back({Tensor::Kind::literal, DataType::f32, Sizes(rank, 1), Sizes(rank, 1),
                           std::bit_cast<uint32_t>(value)});
  return static_cast<TensorId>(graph.tensors.size() - 1);
}

}  // namespace cudnn

std::unique_ptr<gpu::Vendor> make_cudnn(Device& device) {
  return std::make_unique<cudnn::Cudnn>(device);
}

}  // namespace kerf::impl::cuda
