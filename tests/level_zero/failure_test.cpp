// Each injected failure gives a clear status, and leaves nothing behind.
#include <cstdlib>

#include "level_zero/fixture.hpp"

namespace harness {
namespace {

// The disk cache spares all but the first round the compiler.
class Failures : public LevelZero {
 protected:
  Failures() { setenv("KERF_CACHE_DIR", cache_.path.c_str(), 1); }
  ~Failures() override { setenv("KERF_CACHE_DIR", "", 1); }

  // The third call is a replay.
  static void compile_and_run(size_t stream_kind) {
    const Net net(framework().engine);
    kerf::stream own = framework().streams()[stream_kind];
    for (int call = 0; call < 3; ++call) {
      net.run(own);
      EXPECT_EQ(fetch(own, net.y), Values(kResults, 64));
    }
  }

  // Fails the first call of the driver, then the second and so on. Returns how many Kerf reported.
  size_t fail_each_call(bool loses_device, status expected, const std::string& word) {
    compile_and_run(0);
    const size_t objects = settled_objects();
    size_t reported = 0;
    for (const size_t kind : {1, 2}) {
      for (size_t call = 1, unused = 0; unused == 0 && !HasFailure(); ++call) {
        driver().faults = {.calls_until_failure = call, .failure_loses_device = loses_device};
        try {
          compile_and_run(kind);
        } catch (const kerf::error& error) {
          ++reported;
          EXPECT_TRUE(fails(expected, {word}, [] { throw; })) << "at call " << call;
        }
        unused = std::exchange(driver().faults, {}).calls_until_failure;
        EXPECT_EQ(settled_objects(), objects) << "after call " << call << " failed";
      }
    }
    return reported;
  }

 private:
  TemporaryFolder cache_;
};

TEST_F(Failures, TheDeviceMayFillUpAtAnyAllocation) {
  const size_t objects = settled_objects(), bytes = driver().live_device_bytes;
  size_t allowed = 0;
  for (;; ++allowed) {
    driver().faults = {.allocations_left = allowed};
    try {
      compile_and_run(0);
      break;
    } catch (const kerf::error&) {
      ASSERT_TRUE(fails(status::out_of_memory, {}, [] { throw; }));
    }
    ASSERT_EQ(settled_objects(), objects) << "with " << allowed << " allocations";
    ASSERT_EQ(driver().live_device_bytes, bytes);
  }
  EXPECT_GE(allowed, 5U) << "three tensors, the constants and the scratch";
}

TEST_F(Failures, ABuildErrorCarriesTheLogAndIsNotRemembered) {
  const size_t objects = settled_objects();
  driver().faults.builds_left = 0;
  EXPECT_TRUE(fails(status::runtime_error,
                    {"MODULE_BUILD_FAILURE", kerf::test_driver::kInjectedBuildLog},
                    [] { compile_and_run(0); }));
  EXPECT_EQ(settled_objects(), objects);
  driver().faults = {};
  compile_and_run(0);
}

TEST_F(Failures, NativeBinariesComeFromTheDiskCacheUnlessTheDriverRefusesThem) {
  compile_and_run(0);
  settled_objects();
  const size_t builds = driver().spirv_builds;
  compile_and_run(0);
  EXPECT_EQ(driver().spirv_builds, builds);
  settled_objects();
  driver().faults.builds_left = 0;
  EXPECT_TRUE(fails(status::runtime_error, {"MODULE_BUILD_FAILURE"}, [] { compile_and_run(0); }));
}

TEST_F(Failures, ALostDeviceIsReportedAndAllIsReleasedWhileItStaysLost) {
  const size_t objects = settled_objects();
  {
    const Net net(gpu);
    kerf::stream own(gpu);
    kerf::event done(gpu);
    for (int call = 0; call < 3; ++call) net.run(own);
    own.record(done);
    driver().faults.device_lost = true;
    for (const std::function<void()>& call : std::vector<std::function<void()>>{
             [&] { own.wait(); }, [&] { done.wait(); }, [&] { net.run(own); },
             [&] { fetch(own, net.y); }, [&] { kerf::tensor::allocate(net.x.logical(), gpu); },
             [&] { Net(gpu, 3); }}) {
      EXPECT_TRUE(fails(status::runtime_error, {"DEVICE_LOST"}, call));
    }
  }
  kerf::clear_cache(kerf::cache::compile);
  EXPECT_EQ(driver().live_objects, objects);
}

TEST_F(Failures, AnyCallMayLackMemory) {
  EXPECT_GT(fail_each_call(false, status::out_of_memory, ""), 100U);
}

TEST_F(Failures, AnyCallMayLoseTheDevice) {
  EXPECT_GT(fail_each_call(true, status::runtime_error, "DEVICE_LOST"), 100U);
}

}  // namespace
}  // namespace harness
