// Each kind of conflict, the nesting limit, and what is refused.
#include <algorithm>

#include "api/api.hpp"
#include "api/heap_counter.hpp"

namespace harness {
namespace {

using kerf::conflict;
using Tensors = std::vector<Tensor>;
constexpr auto kBoolean = kerf::data_type::boolean;
constexpr auto s64 = kerf::data_type::s64;

Tensor fill(kerf::graph& g, const Dims& dims, float value, kerf::data_type type = f32) {
  return g.add("Fill", {}, {{"shape", dims}, {"value", value}}, type);
}

Tensor wildcard(kerf::graph& g, const Tensors& inputs) {
  const Tensor result = inputs[0].with_id(g.new_id());
  g.add_op({g.new_id(), "Wildcard", inputs, {result}});
  return result;
}

struct Conflict {
  const char* name;
  std::function<Tensor(kerf::graph&, const Tensor&)> value;
  conflict foreseen;
  conflict resolved;
  bool in_place;
};

Tensor set_row(kerf::graph& g, const Tensor& w, float row) {
  return g.add("Scatter", {w, fill(g, {1}, row, s64), fill(g, {1, 8}, 1)});
}

const Conflict kConflicts[] = {
    {"elementwise", [](auto& g, auto& w) { return g.add("ReLU", {w}); }, conflict::none,
     conflict::none, true},
    {"gradient descent, in a product's epilogue",
     [](auto& g, auto& w) {
       const Tensor x = g.input(f32, {4, 8});
       const Tensor error = g.add("MatMul", {x, w});
       return g.add("Subtract", {w, g.add("MatMul", {x, error}, {{"transpose_a", true}})});
     },
     conflict::none, conflict::none, true},
    {"the epilogue of a product of itself",
     [](auto& g, auto& w) { return g.add("Subtract", {w, g.add("MatMul", {w, w})}); },
     conflict::none, conflict::copied, false},
    {"a reader that was added later",
     [](auto& g, auto& w) {
       const Tensor value = g.add("ReLU", {w});
       g.add("MatMul", {w, w});
       return value;
     },
     conflict::ordered, conflict::ordered, true},
    {"a Wildcard reader",
     [](auto& g, auto& w) {
       const Tensor value = g.add("ReLU", {w});
       wildcard(g, {w});
       return value;
     },
     conflict::ordered, conflict::ordered, true},
    {"a reader of both",
     [](auto& g, auto& w) {
       const Tensor value = g.add("Tanh", {w});
       wildcard(g, {w, value});
       return value;
     },
     conflict::copied, conflict::copied, false},
    {"a product of itself", [](auto& g, auto& w) { return g.add("MatMul", {w, w}); },
     conflict::copied, conflict::copied, false},
    {"a view of itself",
     [](auto& g, auto& w) {
       return g.add("Add", {w, g.add("StaticTranspose", {w}, {{"order", {1, 0}}})});
     },
     conflict::none, conflict::copied, false},
    {"two scatters", [](auto& g, auto& w) { return set_row(g, set_row(g, w, 1), 2); },
     conflict::none, conflict::none, true},
    {"another input", [](auto& g, auto&) { return g.input(f32, {8, 8}); }, conflict::none,
     conflict::none, false},
};

using Flow = Api;

TEST_F(Flow, TellsEachConflictAndWhatWasDone) {
  for (const Conflict& each : kConflicts) {
    SCOPED_TRACE(each.name);
    kerf::graph graph;
    const Tensor w = graph.input(f32, {8, 8});
    const Tensor value = each.value(graph, w);
    graph.assign(w, value);
    const kerf::state_info foreseen = graph.states().at(0);
    EXPECT_EQ(foreseen.tensor_id, w.id());
    EXPECT_EQ(foreseen.value_id, value.id());
    EXPECT_EQ(foreseen.conflict, each.foreseen);
    const kerf::executable whole(graph, cpu, {.callbacks = {[](const kerf::op_call&) {}}});
    const kerf::state_info done = whole.plan().states().at(0);
    EXPECT_EQ(done.conflict, each.resolved) << done.description;
    EXPECT_EQ(done.in_place, each.in_place) << done.description;
    EXPECT_EQ(done.reader_ids.empty(), done.conflict == conflict::none);
  }
}

TEST_F(Flow, WritesOnlyWhatChanges) {
  const auto bytes_written = [&](const std::function<Tensor(kerf::graph&, const Tensor&)>& value) {
    kerf::graph graph;
    const Tensor w = graph.input(f32, {1000, 8});
    graph.assign(w, value(graph, w));
    uint64_t bytes = 0;
    for (const auto& step : kerf::executable(graph, cpu).plan().steps())
      bytes += step.bytes_written;
    return bytes;
  };
  EXPECT_EQ(bytes_written([](auto&, auto& w) { return w; }), 0U);
  EXPECT_LT(bytes_written([](auto& in, auto& w) { return set_row(in, set_row(in, w, 1), 2); }),
            200U);
  EXPECT_EQ(bytes_written([](auto& in, auto& w) {
              const Tensor kept = in.add("Slice", {w}, {{"starts", {0}}, {"ends", {998}}});
              return in.add("Concat", {kept, in.input(f32, {2, 8})}, {{"axis", 0}});
            }),
            64U);
  EXPECT_LT(bytes_written([](auto& in, auto& w) {
              return in.add_if(
                  in.input(kBoolean, {}), [&](auto& then) { return set_row(then, w, 1); },
                  [&](auto&) { return w; })[0];
            }),
            200U);
  EXPECT_LT(bytes_written([](auto& in, auto& w) {
              return in.add_while(
                  {w}, [&](auto&, auto&) { return in.input(kBoolean, {}); },
                  [&](auto& body, auto& now) { return set_row(body, now[0], 1); })[0];
            }),
            200U);
}

TEST_F(Flow, AnAssignedOutputMayStayInItsTarget) {
  const Tensor w = g.input(f32, {2, 2}, {1, 3}), x = g.input(f32, {2, 2}, {1, 3});
  const Tensor sum = g.add("Add", {w, x});
  g.assign(w, sum);
  g.mark_output(sum);
  const kerf::compiled_partition step =
      g.partition(cpu).at(0).compile(cpu, {w, x}, {sum.with_layout(kerf::layout::any)});
  ASSERT_EQ(step.inplace_pairs().size(), 1U);
  EXPECT_EQ(step.inplace_pairs()[0].input_id, w.id());
  Values state{1, 2, 9, 3, 4}, ones(5, 1), apart(5);
  const auto run = [&](const float* added, const float* out) {
    step.execute(stream, {{w, cpu, state.data()}, {x, cpu, added}}, {{step.port(sum), cpu, out}});
  };
  run(ones.data(), state.data());
  run(ones.data(), apart.data());
  EXPECT_EQ(state, (Values{3, 4, 9, 5, 6}));
  EXPECT_EQ(apart, (Values{3, 4, 0, 5, 6}));
  EXPECT_TRUE(fails(status::invalid_argument, {"assigned input", "overlaps"},
                    [&] { run(state.data(), apart.data()); }));
  const kerf::executable whole(g, cpu);
  EXPECT_TRUE(fails(status::invalid_argument, {"assigned input", "overlaps"}, [&] {
    whole.run(stream, {{w, cpu, state.data()}, {x, cpu, state.data()}}, {{sum, cpu, apart.data()}});
  }));
}

TEST_F(Flow, RefusesBadAssigns) {
  const Tensor w = g.input(f32, {4}), x = g.add("ReLU", {w});
  const auto refused = [&](status code, const char* words, const Tensor& to, const Tensor& from) {
    EXPECT_TRUE(fails(code, {words}, [&] { g.assign(to, from); }));
  };
  refused(status::invalid_graph, "input of the graph", x, w);
  refused(status::invalid_graph, "variable", g.constant(f32, {4}), x);
  refused(status::invalid_graph, "variable", g.host_scalar(f32), g.input(f32, {}));
  refused(status::invalid_shape, "dims", w, g.input(f32, {5}));
  refused(status::invalid_data_type, "type", w, g.input(bf16, {4}));
  g.assign(w, x);
  refused(status::invalid_graph, "already the target", w, x);
  EXPECT_TRUE(fails(status::invalid_graph, {"must stay an input"},
                    [&] { g.add_op({g.new_id(), "Wildcard", {}, {w}}); }));
  EXPECT_TRUE(fails(status::invalid_graph, {"variable"},
                    [&] { g.add("Tanh", {w.with_property(kerf::property::constant)}); }));
  const Values data(4);
  EXPECT_TRUE(fails(status::invalid_graph, {"variable"},
                    [&] { kerf::executable(g, cpu, {.constants = {{w, cpu, data.data()}}}); }));
  EXPECT_TRUE(fails(status::invalid_shape, {"overlap"},
                    [&] { g.partition(cpu).at(0).compile(cpu, {w.with_strides({0})}, {}); }));
}

TEST_F(Flow, RefusesBadControlFlow) {
  const Tensor flag = g.input(kBoolean, {1}), x = g.add("ReLU", {g.input(f32, {4})});
  const std::string before = g.to_json();
  using Branch = std::function<Tensors(kerf::graph&)>;
  const Branch give_x = [&](auto&) { return Tensors{x}; };
  const auto refused = [&](status code, const char* words, const Tensor& test,
                           const Branch& other) {
    EXPECT_TRUE(fails(code, {words}, [&] { g.add_if(test, give_x, other); }));
  };
  refused(status::invalid_data_type, "boolean", x, give_x);
  refused(status::invalid_shape, "one element", g.input(kBoolean, {2}), give_x);
  refused(status::invalid_shape, "both graphs", flag,
          [](auto& in) { return Tensors{fill(in, {5}, 0)}; });
  refused(status::invalid_op, "1 results, not 2", flag, [&](auto&) { return Tensors{x, x}; });
  refused(status::invalid_graph, "assign that outside", flag, [&](auto& in) {
    in.assign(in.input(f32, {4}), x);
    return Tensors{x};
  });
  refused(status::invalid_graph, "cannot be used outside", flag, [&](auto& in) {
    in.add_op({in.new_id(), "Wildcard", {}, {x}});
    return Tensors{x};
  });
  refused(status::invalid_graph, "one set of ids", flag, [&](auto& in) {
    in.add_op({g.partition(cpu)[0].op_ids()[0], "End", {x}});
    return Tensors{x};
  });
  EXPECT_TRUE(fails(status::invalid_shape, {"'body'", "initial value"}, [&] {
    g.add_while(
        {x}, [&](auto&, auto&) { return flag; },
        [](auto& in, auto& now) { return in.add("Concat", {now[0], now[0]}, {{"axis", 0}}); });
  }));
  kerf::op bare(g.new_id(), "If", {flag}, {Tensor(g.new_id())});
  EXPECT_TRUE(fails(status::invalid_op, {"'then' is missing"}, [&] { g.add_op(bare); }));
  bare.set_graph("body", g.nested(), {}, {x});
  EXPECT_TRUE(fails(status::invalid_op, {"unknown graph 'body'"}, [&] { g.add_op(bare); }));
  EXPECT_EQ(g.to_json(), before);

  Tensor inner;
  g.add_if(flag, [&](auto& in) { return inner = in.add("Tanh", {x}); }, give_x);
  EXPECT_TRUE(fails(status::invalid_graph, {"outside"}, [&] { g.add("Tanh", {inner}); }));
}

// Each level adds 1 to x.
Tensor nest(kerf::graph& g, const Tensor& flag, const Tensor& x, int levels) {
  if (levels == 0) return x;
  const auto deeper = [&](kerf::graph& in) {
    return nest(in, flag, in.add("Add", {x, fill(in, {1}, 1)}), levels - 1);
  };
  return g.add_if(flag, deeper, [&](auto&) { return x; })[0];
}

TEST_F(Flow, GraphsBeyondTheNestingLimitGoToTheCallback) {
  const Tensor flag = g.host_scalar(kBoolean), x = g.input(f32, {1});
  const Tensor y = nest(g, flag, x, 7);
  for (const auto& [limit, levels] : {std::pair{0, 5}, {2, 2}, {kerf::no_nesting, 0}, {9, 7}}) {
    int depth = 0;
    kerf::partition last = g.partition(cpu, kerf::policy::max, limit).back();
    for (; !last.nested_names().empty(); ++depth) last = last.nested("then").back();
    EXPECT_EQ(depth, levels);
    EXPECT_EQ(last.supported(), levels == 7) << last.reason();

    // The outer tensors follow the condition, by ascending id.
    const auto run_if = [](const kerf::op_call& call) {
      EXPECT_EQ(call.kind(), "If");
      *call.output_data<float>(0) = *call.input_data<float>(call.input_count() - 1) + 100;
    };
    const bool yes = true;
    float from = 0, to = 0;
    kerf::executable(g, cpu, {.callbacks = {run_if}, .nesting_limit = limit})
        .run(stream, {{flag, cpu, &yes}, {x, cpu, &from}}, {{y, cpu, &to}});
    EXPECT_EQ(to, levels == 7 ? 7 : levels + 100);
  }
  EXPECT_TRUE(
      fails(status::unsupported, {"callback", "deeper"}, [&] { kerf::executable(g, cpu); }));
  EXPECT_TRUE(fails(status::invalid_graph, {"at most 64"}, [&] { nest(g, flag, x, 65); }));
}

TEST_F(Flow, ALoopServesManyShapesAndAllocatesNothingWhenWarm) {
  const kerf::size rows = kerf::size::symbol("rows", 1, 64);
  const Tensor x = g.input(f32, {rows, 2}), w = g.constant(f32, {2, 2}), limit = g.host_scalar(f32);
  const Tensor y = g.add_while(
      {x},
      [&](auto& in, auto& now) {
        return in.add("Less", {in.add("ReduceSum", {now[0]}, {{"axes", {0, 1}}}), limit});
      },
      [&](auto& in, auto& now) {
        const Tensor ones = in.add("Fill", {}, {{"shape", {std::int64_t{rows}, 1}}, {"value", 1}});
        return in.add("Add", {in.add("MatMul", {now[0], w}), ones});
      })[0];
  const Values twice{2, 0, 0, 2};
  const kerf::executable loop(
      g, cpu, {.mode = kerf::compile_mode::generalised, .constants = {{w, cpu, twice.data()}}});
  const float hundred = 100;
  // Each value goes 1, 3, 7, 15, 31, 63.
  for (const auto& [count, value] : {std::pair<int64_t, float>{1, 63}, {5, 15}, {64, 1}}) {
    Values from(2 * count, 1), to(2 * count);
    const std::vector<kerf::tensor> inputs{{x.with_dims({count, 2}), cpu, from.data()},
                                           {limit, cpu, &hundred}};
    const std::vector<kerf::tensor> outputs{{y.with_dims({count, 2}), cpu, to.data()}};
    loop.prewarm(stream, {{inputs[0].logical()}});
    loop.run(stream, inputs, outputs);
    EXPECT_TRUE(same(to, {value}));
    const size_t allocations = heap_allocation_count();
    loop.run(stream, inputs, outputs);
    EXPECT_EQ(heap_allocation_count(), allocations);
  }
}

}  // namespace
}  // namespace harness
