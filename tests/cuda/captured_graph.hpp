// A CUDA graph that the test captures, as a framework would.
#pragma once

#include "cuda/fixture.hpp"

namespace harness {

// In the strictest mode, which frameworks use.
class CapturedGraph {
 public:
  CapturedGraph(CUstream stream, const std::function<void()>& work) {
    EXPECT_EQ(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL), CUDA_SUCCESS);
    EXPECT_NO_THROW(work());
    CUgraph graph = nullptr;
    EXPECT_EQ(cuStreamEndCapture(stream, &graph), CUDA_SUCCESS);
    EXPECT_EQ(cuGraphInstantiate(&executable_, graph, 0), CUDA_SUCCESS);
    cuGraphDestroy(graph);
  }
  CapturedGraph(const CapturedGraph&) = delete;
  ~CapturedGraph() { cuGraphExecDestroy(executable_); }

  void launch(const kerf::stream& stream) const {
    EXPECT_EQ(cuGraphLaunch(executable_, static_cast<CUstream>(stream.native())), CUDA_SUCCESS);
  }

 private:
  CUgraphExec executable_ = nullptr;
};

}  // namespace harness
