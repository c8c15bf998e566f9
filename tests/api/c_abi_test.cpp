// What only a C caller can do: null pointers, unknown enum values, structs of other versions, and
// destroying handles in any order.
#include <algorithm>
#include <array>
#include <random>
#include <tuple>

#include "api/api.hpp"

namespace harness {
namespace {

// Calls the function once for each non-null pointer argument, with that one made null.
template <class... Parameters>
void expect_nulls_refused(const char* name, kerf_status (*function)(Parameters...),
                          std::type_identity_t<Parameters>... arguments) {
  for (size_t chosen = 0; chosen < sizeof...(Parameters); ++chosen) {
    size_t position = 0;
    bool changed = false;
    const auto null_if_chosen = [&]<class T>(T argument) {
      const bool is_chosen = position++ == chosen;
      if constexpr (std::is_pointer_v<T>) {
        if (is_chosen) changed = std::exchange(argument, nullptr) != nullptr;
      }
      return argument;
    };
    const std::tuple<Parameters...> given{null_if_chosen(arguments)...};
    if (!changed) continue;
    EXPECT_TRUE(fails(status::invalid_argument, {"null"}, std::apply(function, given)))
        << name << ", argument " << chosen;
  }
}
#define EXPECT_NULLS_REFUSED(function, ...) expect_nulls_refused(#function, function, __VA_ARGS__)

class CApi : public Api {
 protected:
  CApi() {
    g.add_op(relu);
    kerf::check(kerf_graph_partition(g.get(), cpu.get(), nullptr, &list));
  }
  ~CApi() override { kerf_partition_list_destroy(list); }

  const Tensor x{1, f32, {2}}, y{2, f32, {2}};
  const kerf::op relu{0, "ReLU", {x}, {y}};
  const kerf::partition partition{relu, cpu};
  const kerf::compiled_partition compiled = partition.compile(cpu);
  const std::vector<kerf::tensor> tensors = zeros({x, y}, cpu);
  const kerf_tensor *const input = tensors[0].get(), *const output = tensors[1].get();
  kerf_partition_list* list = nullptr;
};

TEST_F(CApi, NullPointersWhileBuildingAGraph) {
  kerf_logical_tensor logical;
  size_t size = 0;
  uint64_t id = 0;
  const int64_t integer = 1;
  const float real = 1;
  const char* text = nullptr;
  kerf_op* op = nullptr;
  kerf_graph* graph = nullptr;
  kerf_blob* blob = nullptr;
  EXPECT_NULLS_REFUSED(kerf_logical_tensor_init, &logical, 0, KERF_TYPE_F32, 1, nullptr, nullptr);
  EXPECT_NULLS_REFUSED(kerf_logical_tensor_get_bytes, &x.get(), &size);
  EXPECT_NULLS_REFUSED(kerf_op_create, &op, 0, "ReLU", nullptr);
  EXPECT_NULLS_REFUSED(kerf_op_add_input, relu.get(), &x.get());
  EXPECT_NULLS_REFUSED(kerf_op_add_output, relu.get(), &x.get());
  EXPECT_NULLS_REFUSED(kerf_op_set_attr_bool, relu.get(), "a", 1);
  EXPECT_NULLS_REFUSED(kerf_op_set_attr_int, relu.get(), "a", 1);
  EXPECT_NULLS_REFUSED(kerf_op_set_attr_float, relu.get(), "a", 1);
  EXPECT_NULLS_REFUSED(kerf_op_set_attr_string, relu.get(), "a", "b");
  EXPECT_NULLS_REFUSED(kerf_op_set_attr_ints, relu.get(), "a", &integer, 1);
  EXPECT_NULLS_REFUSED(kerf_op_set_attr_floats, relu.get(), "a", &real, 1);
  EXPECT_NULLS_REFUSED(kerf_graph_create, &graph);
  EXPECT_NULLS_REFUSED(kerf_graph_create_from_json, &graph, "{}", 2);
  EXPECT_NULLS_REFUSED(kerf_graph_set_math_mode, g.get(), KERF_MATH_ANY, 0);
  EXPECT_NULLS_REFUSED(kerf_graph_add_op, g.get(), relu.get());
  EXPECT_NULLS_REFUSED(kerf_graph_mark_output, g.get(), 2);
  EXPECT_NULLS_REFUSED(kerf_graph_get_logical_tensor, g.get(), 2, &logical);
  EXPECT_NULLS_REFUSED(kerf_graph_new_id, g.get(), &id);
  EXPECT_NULLS_REFUSED(kerf_graph_to_json, g.get(), &blob);
  EXPECT_TRUE(op == nullptr && graph == nullptr && blob == nullptr);
  ASSERT_EQ(kerf_graph_to_json(g.get(), &blob), KERF_SUCCESS);
  EXPECT_NULLS_REFUSED(kerf_blob_get_data, blob, &text, &size);
  kerf_blob_destroy(blob);
}

TEST_F(CApi, NullPointersWhileRunningAGraph) {
  kerf_logical_tensor logical;
  size_t size = 0;
  void* data = nullptr;
  kerf_engine_kind kind = KERF_ENGINE_CPU;
  kerf_engine* engine = nullptr;
  kerf_stream* queue = nullptr;
  kerf_tensor* tensor = nullptr;
  kerf_partition* part = nullptr;
  kerf_compiled_partition* result = nullptr;
  kerf_partition_info info{sizeof(info)};
  kerf_compiled_partition_info compiled_info{sizeof(compiled_info)};
  kerf_cache_info cache_info{sizeof(cache_info)};
  EXPECT_NULLS_REFUSED(kerf_engine_get_device_count, kind, &size);
  EXPECT_NULLS_REFUSED(kerf_engine_create, &engine, kind, nullptr);
  EXPECT_NULLS_REFUSED(kerf_engine_get_kind, cpu.get(), &kind);
  EXPECT_NULLS_REFUSED(kerf_stream_create, &queue, cpu.get(), nullptr);
  EXPECT_NULLS_REFUSED(kerf_stream_wait, stream.get());
  EXPECT_NULLS_REFUSED(kerf_tensor_create, &tensor, &x.get(), cpu.get(), nullptr);
  EXPECT_NULLS_REFUSED(kerf_tensor_allocate, &tensor, &x.get(), cpu.get());
  EXPECT_NULLS_REFUSED(kerf_tensor_get_data, input, &data);
  EXPECT_NULLS_REFUSED(kerf_tensor_set_data, tensors[0].get(), nullptr);
  EXPECT_NULLS_REFUSED(kerf_tensor_get_logical_tensor, input, &logical);
  EXPECT_NULLS_REFUSED(kerf_graph_partition, g.get(), cpu.get(), nullptr, &list);
  EXPECT_NULLS_REFUSED(kerf_partition_list_get_size, list, &size);
  EXPECT_NULLS_REFUSED(kerf_partition_list_get, list, 0, &part);
  EXPECT_NULLS_REFUSED(kerf_partition_create_from_op, &part, relu.get(), cpu.get());
  EXPECT_NULLS_REFUSED(kerf_partition_get_info, partition.get(), &info);
  EXPECT_NULLS_REFUSED(kerf_partition_compile, partition.get(), cpu.get(), &x.get(), 1, &y.get(), 1,
                       nullptr, &result);
  EXPECT_NULLS_REFUSED(kerf_compiled_partition_get_info, compiled.get(), &compiled_info);
  EXPECT_NULLS_REFUSED(kerf_compiled_partition_get_logical_tensor, compiled.get(), 1, &logical);
  EXPECT_NULLS_REFUSED(kerf_compiled_partition_execute, compiled.get(), stream.get(), &input, 1,
                       &output, 1, nullptr);
  EXPECT_NULLS_REFUSED(kerf_cache_get_info, KERF_CACHE_COMPILE, &cache_info);
  EXPECT_NULLS_REFUSED(kerf_constant_cache_invalidate, &size, 1);
  EXPECT_TRUE(!engine && !queue && !tensor && !part && !result);
}

TEST_F(CApi, NullPointersWhileExtractingAndSaving) {
  const uint64_t id = 0;
  size_t count = 0;
  int usable = 0;
  kerf_graph* graph = nullptr;
  kerf_partition* part = nullptr;
  kerf_blob* blob = nullptr;
  kerf_saved_model* opened = nullptr;
  kerf_executable* loaded = nullptr;
  kerf_pass_info pass{sizeof(pass)};
  kerf_saved_model_info info{sizeof(info)};
  const kerf::executable whole(g, cpu);
  const std::string bytes = whole.save_to_buffer();
  const auto model = kerf::saved_model::from_buffer(bytes.data(), bytes.size());
  EXPECT_NULLS_REFUSED(kerf_graph_extract_graph, g.get(), &id, 1, nullptr, &graph);
  EXPECT_NULLS_REFUSED(kerf_graph_extract_partition, g.get(), cpu.get(), &id, 1, nullptr, &part);
  EXPECT_NULLS_REFUSED(kerf_graph_create_from_partition, &graph, partition.get());
  EXPECT_NULLS_REFUSED(kerf_graph_set_pass_enabled, g.get(), "a", 1);
  EXPECT_NULLS_REFUSED(kerf_graph_set_dump_folder, g.get(), nullptr);
  EXPECT_NULLS_REFUSED(kerf_engine_get_pass_count, cpu.get(), &count);
  EXPECT_NULLS_REFUSED(kerf_engine_get_pass_info, cpu.get(), 0, &pass);
  EXPECT_NULLS_REFUSED(kerf_executable_save, whole.get(), "a", nullptr);
  EXPECT_NULLS_REFUSED(kerf_executable_save_to_blob, whole.get(), nullptr, &blob);
  EXPECT_NULLS_REFUSED(kerf_saved_model_open, &opened, "a", nullptr);
  EXPECT_NULLS_REFUSED(kerf_saved_model_open_buffer, &opened, bytes.data(), bytes.size(), nullptr);
  EXPECT_NULLS_REFUSED(kerf_saved_model_get_info, model.get(), &info);
  EXPECT_NULLS_REFUSED(kerf_saved_model_get_graph, model.get(), &graph);
  EXPECT_NULLS_REFUSED(kerf_saved_model_has_cache_for, model.get(), cpu.get(), &usable);
  EXPECT_NULLS_REFUSED(kerf_executable_load, &loaded, model.get(), cpu.get(), nullptr);
}

TEST_F(CApi, DestroyingNullIsNoError) {
  kerf_saved_model_destroy(nullptr);
  const std::string before = kerf_last_error();
  kerf_op_destroy(nullptr);
  kerf_graph_destroy(nullptr);
  kerf_blob_destroy(nullptr);
  kerf_engine_destroy(nullptr);
  kerf_stream_destroy(nullptr);
  kerf_tensor_destroy(nullptr);
  kerf_partition_list_destroy(nullptr);
  kerf_partition_destroy(nullptr);
  kerf_compiled_partition_destroy(nullptr);
  EXPECT_EQ(kerf_last_error(), before);
  EXPECT_FALSE(kerf::partition());
  EXPECT_TRUE(fails(status::invalid_argument, {"null"}, [] { kerf::partition().supported(); }));
}

TEST_F(CApi, ValuesOutOfRange) {
  const auto refused = [](const std::function<void()>& call) {
    return fails(status::invalid_argument, {"99"}, call);
  };
  const auto cache = static_cast<kerf::cache>(99);
  EXPECT_TRUE(refused([] { kerf::engine{static_cast<kerf::engine_kind>(99)}; }));
  EXPECT_TRUE(refused([] { kerf::engine::device_count(static_cast<kerf::engine_kind>(99)); }));
  EXPECT_TRUE(refused([&] { g.set_math_mode(static_cast<kerf::math_mode>(99)); }));
  EXPECT_TRUE(refused([&] { g.partition(cpu, static_cast<kerf::policy>(99)); }));
  EXPECT_TRUE(refused([&] { x.with_layout(static_cast<kerf::layout>(99)).bytes(); }));
  EXPECT_TRUE(refused([&] { x.with_property(static_cast<kerf::property>(99)).bytes(); }));
  EXPECT_TRUE(refused([&] { kerf::clear_cache(cache); }));
  EXPECT_TRUE(refused([&] { kerf::get_cache_info(cache); }));
  EXPECT_TRUE(refused([&] { kerf::set_cache_capacity(cache, 0); }));
  kerf_partition* part = nullptr;
  EXPECT_TRUE(
      fails(status::invalid_argument, {"no partition 1"}, kerf_partition_list_get(list, 1, &part)));
}

template <class Struct>
struct Newer {
  Struct known{sizeof(Newer)};
  uint64_t added = 0;
};

template <class Options>
void expect_options_may_grow(const std::function<kerf_status(const Options*)>& call) {
  EXPECT_EQ(call(nullptr), KERF_SUCCESS);
  Newer<Options> options;
  EXPECT_EQ(call(&options.known), KERF_SUCCESS);
  options.added = 1;
  EXPECT_TRUE(fails(status::unsupported, {"field"}, call(&options.known)));
  options.known.struct_size = 0;
  EXPECT_TRUE(fails(status::invalid_argument, {"struct_size"}, call(&options.known)));
  // An older caller's struct ends early, and what lies after it is not Kerf's to read.
  std::fill_n(reinterpret_cast<char*>(&options), sizeof(options), 0x55);
  options.known.struct_size = sizeof(size_t);
  EXPECT_EQ(call(&options.known), KERF_SUCCESS);
}

template <class Info>
void expect_info_may_grow(const std::function<kerf_status(Info*)>& call) {
  Newer<Info> info{.added = 1};
  EXPECT_EQ(call(&info.known), KERF_SUCCESS);
  EXPECT_EQ(info.known.struct_size, sizeof(info));
  EXPECT_EQ(info.added, 0U);
  info.known.struct_size = 0;
  EXPECT_TRUE(fails(status::invalid_argument, {"struct_size"}, call(&info.known)));
  char* bytes = reinterpret_cast<char*>(&info);
  std::fill_n(bytes, sizeof(info), 0x55);
  info.known.struct_size = 16;
  EXPECT_EQ(call(&info.known), KERF_SUCCESS);
  EXPECT_NE(std::string(bytes + 8, 8), std::string(8, 0x55));
  EXPECT_EQ(std::string(bytes + 16, sizeof(info) - 16), std::string(sizeof(info) - 16, 0x55));
}

TEST_F(CApi, StructsOfOlderAndNewerHeaders) {
  expect_options_may_grow<kerf_engine_options>([](auto* options) {
    kerf_engine* engine = nullptr;
    const kerf_status result = kerf_engine_create(&engine, KERF_ENGINE_CPU, options);
    kerf_engine_destroy(engine);
    return result;
  });
  expect_options_may_grow<kerf_partition_options>([&](auto* options) {
    kerf_partition_list_destroy(std::exchange(list, nullptr));
    return kerf_graph_partition(g.get(), cpu.get(), options, &list);
  });
  expect_options_may_grow<kerf_compile_options>([&](auto* options) {
    kerf_compiled_partition* made = nullptr;
    const kerf_status result = kerf_partition_compile(partition.get(), cpu.get(), &x.get(), 1,
                                                      &y.get(), 1, options, &made);
    kerf_compiled_partition_destroy(made);
    return result;
  });
  expect_options_may_grow<kerf_execute_options>([&](auto* options) {
    return kerf_compiled_partition_execute(compiled.get(), stream.get(), &input, 1, &output, 1,
                                           options);
  });
  expect_info_may_grow<kerf_partition_info>(
      [&](auto* info) { return kerf_partition_get_info(partition.get(), info); });
  expect_info_may_grow<kerf_compiled_partition_info>(
      [&](auto* info) { return kerf_compiled_partition_get_info(compiled.get(), info); });
  expect_info_may_grow<kerf_cache_info>(
      [](auto* info) { return kerf_cache_get_info(KERF_CACHE_COMPILE, info); });
}

// After each destruction, whatever is left still works.
TEST_F(CApi, HandlesGoInAnyOrder) {
  std::mt19937 random(1);
  for (int round = 0; round < 40; ++round) {
    TwoLayers layers{kerf::engine(kerf::engine_kind::cpu)};
    kerf::stream queue(layers.engine);
    kerf::partition part = layers.graph.partition(layers.engine).at(0);
    std::vector<kerf::tensor> inputs{{layers.x, layers.engine, layers.input.data()},
                                     {layers.w, layers.engine, layers.weights.data()}};
    kerf::tensor result = kerf::tensor::allocate(layers.y, layers.engine);
    std::vector<std::function<void()>> drops{
        [&] { layers.engine = {}; }, [&] { layers.graph = {}; }, [&] { layers.compiled = {}; },
        [&] { queue = {}; },         [&] { part = {}; },         [&] { inputs.clear(); },
        [&] { result = {}; }};
    std::ranges::shuffle(drops, random);
    layers.compiled.execute(queue, inputs, {result});
    queue.wait();
    for (const auto& drop : drops) {
      drop();
      if (part) {
        EXPECT_EQ(part.compile(cpu).port(layers.y).dims(), layers.y.dims());
      }
      if (layers.compiled && queue && result && !inputs.empty()) {
        layers.compiled.execute(queue, inputs, {result});
        queue.wait();
      }
      if (result) {
        EXPECT_TRUE(same(values_of(result), {4096}));
      }
    }
  }
}

}  // namespace
}  // namespace harness
