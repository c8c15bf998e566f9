#include <dlfcn.h>
#include <omp.h>
#include <oneapi/dnnl/dnnl.h>

#include <array>
#include <atomic>
#include <set>
#include <thread>

#include "backend/cpu/cpu_backend.hpp"
#include "backend/cpu/onednn/advantage.hpp"
#include "backend/cpu/onednn/thread_count.hpp"
#include "onednn/trial.hpp"

namespace {

// Counts down with each primitive that is created. The one that finds it at 0 fails.
std::atomic<int> creations_before_failure = -1;

}  // namespace

// Stands in front of oneDNN's own.
dnnl_status_t dnnl_primitive_create(dnnl_primitive_t* primitive,
                                    const_dnnl_primitive_desc_t primitive_desc) {
  static const auto create =
      reinterpret_cast<decltype(&dnnl_primitive_create)>(dlsym(RTLD_NEXT, "dnnl_primitive_create"));
  const int left = creations_before_failure;
  if (left >= 0) --creations_before_failure;
  return left == 0 ? dnnl_runtime_error : create(primitive, primitive_desc);
}

namespace kerf::impl {
namespace {

using enum DataType;
using Steps = OnednnTest;

void add_layer(Sketch& s, int64_t rows, int64_t width, DataType type = f32) {
  s.output(s.matmul(s.input({rows, width}, type), s.constant({width, width}, type)));
}

TEST_F(Steps, FallBackWhereAPrimitiveOrItsPackingCannotBeCreated) {
  for (const int failing : {0, 1}) {
    for (const bool has_post_ops : {false, true}) {
      Sketch s;
      const View y = convolve(s, s.input({1, 6, 6, 16}), s.constant({3, 3, 16, 32}),
                              square_window(2, 3, 1, 1));
      s.output(has_post_ops ? y : s.mul(y, y));
      creations_before_failure = failing;
      const Trial trial(s);
      EXPECT_EQ(creations_before_failure.exchange(-1), -1);
      EXPECT_EQ(trial.fault(), "");
      // A primitive without post-ops is tried before Kerf's kernel.
      EXPECT_EQ(trial.runs_onednn(), has_post_ops) << trial.kernels();
    }
  }
}

TEST(Choice, ABadValueIsNamed) {
  const Setting choice("KERF_CPU_KERNELS", "mkl");
  try {
    cpu_backend().target();
    ADD_FAILURE() << "no error";
  } catch (const Error& error) {
    EXPECT_EQ(error.status(), KERF_INVALID_ARGUMENT);
    EXPECT_STREQ(error.what(), "KERF_CPU_KERNELS is \"mkl\"; it must be auto, own or onednn");
  }
}

TEST(Choice, IsPartOfTheTarget) {
  std::set<std::string> features;
  for (const char* value : {"auto", "own", "onednn", ""}) {
    const Setting choice("KERF_CPU_KERNELS", value);
    features.insert(cpu_backend().target().features);
  }
  EXPECT_EQ(features.size(), 3);
}

using cpu::Isa;
using cpu::onednn::Processor;

// A letter for each processor on which oneDNN is chosen.
std::string verdicts(const Sketch& s) {
  constexpr Isa kBest = Isa::avx512_bf16;
  const std::array<std::pair<char, Processor>, 6> processors{{
      {'2', {.isa = Isa::avx2}},
      {'v', {.isa = Isa::avx2, .has_vnni = true}},
      {'5', {.isa = kBest, .has_vnni = true}},
      {'x', {.isa = kBest, .has_vnni = true, .has_amx = true}},
      {'h', {.isa = kBest, .has_vnni = true, .has_amx = true, .has_amx_f16 = true}},
      {'a', {.is_arm = true}},
  }};
  const Program program = optimized(s.program);
  std::string text;
  for (const auto& [letter, processor] : processors) {
    if (cpu::onednn::has_advantage(program, program.nodes.back(), processor)) text += letter;
  }
  return text;
}

TEST(Choice, OfMatMulsFollowsTheProcessor) {
  struct Row {
    DataType source, weights;
    int64_t rows;
    MathMode math;
    std::string_view expected;
  };
  const std::vector<Row> table{
      {f32, f32, 64, {}, "a"},
      {f32, f32, 64, {KERF_MATH_BF16}, "xha"},
      {f32, f32, 64, {KERF_MATH_F16}, "ha"},
      {f16, f16, 64, {}, "ha"},
      {bf16, bf16, 1, {}, "a"},
      {bf16, bf16, 2, {}, "xha"},
      {bf16, bf16, 5000, {}, "xha"},
      {u8, s8, 64, {}, "vxha"},
      {s8, s8, 1, {}, "va"},
      {bf16, u4, 4, {}, "a"},
      {bf16, u4, 64, {}, "xha"},
      {f32, s8, 64, {KERF_MATH_BF16, false}, "a"},
      {f32, s8, 64, {KERF_MATH_BF16, true}, "xha"},
  };
  for (const Row& row : table) {
    Sketch s;
    s.program.math = row.math;
    const auto real = [&](const View& x) {
      return is_floating(x.type) ? x : s.dequantize(x, {s.number(2)});
    };
    s.output(s.matmul(real(s.input({row.rows, 512}, row.source)),
                      real(s.constant({512, 512}, row.weights))));
    EXPECT_EQ(verdicts(s), row.expected) << concat(row.source, " ", row.weights, " ", row.rows);
  }
  Sketch tiny;
  add_layer(tiny, 4, 16, bf16);
  EXPECT_EQ(verdicts(tiny), "");
}

TEST(Choice, OfConvolutionsFollowsTheProcessor) {
  const auto verdicts_for = [](DataType type, int64_t groups,
                               kerf_math_mode mode = KERF_MATH_STRICT) {
    Sketch s;
    s.program.math.mode = mode;
    s.output(convolve(s, s.input({1, 28, 28, 128}, type),
                      s.constant({3, 3, 128 / groups, 128}, type), square_window(2, 3, 1, 1)));
    return verdicts(s);
  };
  EXPECT_EQ(verdicts_for(f32, 1), "a");
  EXPECT_EQ(verdicts_for(bf16, 1), "xha");
  EXPECT_EQ(verdicts_for(f32, 2), "a");
  EXPECT_EQ(verdicts_for(f32, 32), "2v5xha");
  EXPECT_EQ(verdicts_for(f32, 128, KERF_MATH_BF16), "a");
  EXPECT_EQ(verdicts_for(bf16, 128), "2v5xha");
}

TEST_F(Steps, AreChosenForNarrowGroupsAndForVectorsTimesVariableWeights) {
  Sketch grouped;
  grouped.output(convolve(grouped, grouped.input({1, 14, 14, 64}), grouped.constant({3, 3, 4, 64}),
                          square_window(2, 3, 1, 1)));
  EXPECT_TRUE(is_right_on_onednn(Trial(grouped, "auto")));
  Sketch odd;
  odd.output(convolve(odd, odd.input({1, 28, 28, 48}, bf16), odd.constant({3, 3, 3, 48}, bf16),
                      square_window(2, 3, 1, 1)));
  EXPECT_TRUE(is_right_on_onednn(Trial(odd, "auto")));
  Sketch vector;
  vector.output(vector.matmul(vector.input({1, 600}), vector.input({600, 600})));
  EXPECT_TRUE(is_right_on_onednn(Trial(vector, "auto")));
}

TEST_F(Steps, GiveWayToOwnToTinyProblemsAndToALimitOnInstructions) {
  Sketch s;
  add_layer(s, 4, 16, bf16);
  EXPECT_TRUE(Trial(s).runs_onednn());
  EXPECT_FALSE(Trial(s, "own").runs_onednn());
  EXPECT_FALSE(Trial(s, "auto").runs_onednn());
  const Setting limit("KERF_MAX_CPU_ISA", "avx2");
  EXPECT_FALSE(Trial(s).runs_onednn());
}

TEST_F(Steps, PackWeightsAlikeForEveryCountOfRows) {
  std::set<std::string> packs;
  for (const int64_t rows : {1, 2, 7, 64, 1000}) {
    Sketch s;
    add_layer(s, rows, 256);
    const Trial trial(s);
    ASSERT_EQ(trial.jobs().front().kernel, "pack for onednn");
    packs.insert(trial.jobs().front().node.as<Pack>()->format);
  }
  EXPECT_EQ(packs.size(), 1) << *packs.begin() << "\n" << *packs.rbegin();
}

TEST_F(Steps, PackIntegerWeightsApartForEachCompensation) {
  std::set<std::string> packs;
  for (const DataType type : {u8, s8}) {
    for (const float zero_point : {0.0F, 3.0F}) {
      Sketch s;
      s.output(s.matmul(s.dequantize(s.input({8, 64}, type), {s.number(2), s.number(zero_point)}),
                        s.dequantize(s.constant({64, 64}, s8), {s.number(2)})));
      const Trial trial(s);
      ASSERT_EQ(trial.jobs().front().kernel, "pack for onednn");
      packs.insert(trial.jobs().front().node.as<Pack>()->format);
    }
  }
  EXPECT_EQ(packs.size(), 4);
}

// Of the first OpenMP in the process, which is oneDNN's. Under Clang that need not be Kerf's.
template <class Function>
Function* onednns(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
}

TEST(ThreadCount, ReachesTheOpenMpThatOnednnCalls) {
  const auto threads = onednns<int()>("omp_get_max_threads");
  const int before = threads();
  {
    const cpu::onednn::ThreadCount more(before + 2);
    EXPECT_EQ(threads(), before + 2);
    EXPECT_EQ(omp_get_max_threads(), before + 2);
  }
  EXPECT_EQ(threads(), before);
}

TEST_F(Steps, RunFromManyThreadsWhateverTheirOpenMpSettings) {
  Sketch s;
  add_layer(s, 40, 128);
  s.output(s.convolution(s.input({1, 9, 9, 32}), s.input({3, 3, 32, 32})));
  const Trial trial(s);
  std::vector<std::jthread> callers;
  for (const int count : {1, 2, 3, 8}) {
    callers.emplace_back([&trial, count] {
      omp_set_num_threads(count);
      onednns<void(int)>("omp_set_num_threads")(count);
      omp_set_dynamic(count % 2);
      if (count == 2) omp_set_max_active_levels(0);
      for (int i = 0; i < 4; ++i) EXPECT_TRUE(is_right_on_onednn(trial)) << count;
      EXPECT_EQ(omp_get_max_threads(), count);
      EXPECT_EQ(omp_get_dynamic(), count % 2);
    });
  }
#pragma omp parallel num_threads(2)
  EXPECT_TRUE(is_right_on_onednn(trial)) << "inside a team";
}

}  // namespace
}  // namespace kerf::impl
