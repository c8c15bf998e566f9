// Whole graphs in device memory: changing shapes, callbacks, control flow, state and saved models.
#include "api/on_device.hpp"
#include "level_zero/fixture.hpp"

namespace harness {
namespace {

TEST_F(LevelZero, AnExecutableUploadsItsConstantsAndSharesThemAmongShapes) {
  check_constants_are_shared_among_shapes(gpu, stream);
}

TEST_F(LevelZero, ALoopWithABranchUpdatesItsStateOnEveryKindOfStream) {
  check_loop_with_a_branch(framework().engine, framework().streams());
}

TEST_F(LevelZero, ASavedModelBringsNativeBinariesForItsDeviceAndShapes) {
  Layer layer(gpu);
  layer.expect_right(gpu, stream, 3);
  const std::string bytes = layer.model.save_to_buffer();
  const kerf::saved_model saved = kerf::saved_model::from_buffer(bytes.data(), bytes.size());
  EXPECT_EQ(saved.engine_kind(), kLevelZero);

  const auto builds_on = [&](const kerf::engine& engine, int64_t rows) {
    layer.model = {};
    settled_objects();
    const size_t before = driver().spirv_builds;
    layer.model = kerf::executable(saved, engine, kerf::load_options{{Layer::copy_on(engine)}});
    kerf::stream own(engine);
    layer.expect_right(engine, own, rows);
    return driver().spirv_builds - before;
  };
  EXPECT_EQ(builds_on(gpu, 3), 0U);
  EXPECT_EQ(builds_on(framework().engine, 3), 0U);
  EXPECT_GT(builds_on(gpu, 4), 0U);
  EXPECT_GT(builds_on(small_gpu, 3), 0U);
  EXPECT_EQ(builds_on(kerf::engine(kerf::engine_kind::cpu), 3), 0U);
}

}  // namespace
}  // namespace harness
