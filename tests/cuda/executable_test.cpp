// Whole graphs in device memory: changing shapes, callbacks, control flow and state.
#include "api/on_device.hpp"
#include "cuda/fixture.hpp"

namespace harness {
namespace {

TEST_F(Cuda, AnExecutableUploadsItsConstantsAndSharesThemAmongShapes) {
  check_constants_are_shared_among_shapes(gpu, stream);
}

TEST_F(Cuda, ALoopWithABranchUpdatesItsState) { check_loop_with_a_branch(gpu, {stream}); }

}  // namespace
}  // namespace harness
