// doc/limits.md: what is refused, under a cap on memory and time, and how the rest grows.
#include <sys/mman.h>

#include <cmath>
#include <map>

#include "../benchmarks/large_graphs.hpp"
#include "api/api.hpp"
#include "api/heap_counter.hpp"
#include "support/resource_cap.hpp"

namespace harness {
namespace {

using Limits = Api;

std::string repeated(const std::string& text, size_t times) {
  std::string all;
  while (times-- > 0) all += text;
  return all;
}

// Each item is the prefix, its number and the suffix.
std::string numbered(const std::string& prefix, const std::string& suffix, int count) {
  std::string all;
  for (int i = 0; i < count; ++i) all += (i == 0 ? "" : ",") + prefix + std::to_string(i) + suffix;
  return all;
}

std::string wildcard_with(const std::string& members, const std::string& beside = "") {
  return R"({"graph":[{"id":0,"kind":"Wildcard","inputs":[],"outputs":[],)" + members + "}]" +
         beside + "}";
}

std::string nested_ifs(int depth) {
  const std::string flag = R"([{"id":0,"dtype":"boolean","shape":[]}])";
  std::string ops = "[]";
  for (int id = 1; id <= depth; ++id) {
    ops = R"([{"id":)" + std::to_string(id) + R"(,"kind":"If","inputs":)" + flag +
          R"(,"outputs":[{"id":)" + std::to_string(id) + R"(}],"graphs":{"else":{"graph":[],)" +
          R"("results":)" + flag + R"(},"then":{"results":)" + flag + R"(,"graph":)" + ops + "}}}]";
  }
  return R"({"graph":)" + ops + "}";
}

TEST_F(Limits, JsonIsReadUpToEachLimitAndRefusedPastIt) {
  struct Row {
    int limit;
    std::function<std::string(int)> text;
    status refusal = status::invalid_format;
  };
  const std::vector<Row> rows = {
      {512,
       [](int n) {
         return wildcard_with(R"("x":)" + repeated("[", n - 3) + repeated("]", n - 3));
       }},
      {64, nested_ifs},
      {1024,
       [](int n) {
         return wildcard_with(R"("attrs":{)" + numbered("\"a", R"(":{"type":"s64","value":1})", n) +
                              "}");
       }},
      {1024,
       [](int n) {
         return wildcard_with(R"("x":0)",
                              R"(,"disabled_passes":[)" + numbered("\"p", "\"", n) + "]");
       }},
      {12,
       [](int n) {
         return wildcard_with(R"("inputs":[{"id":0,"shape":[)" + numbered("", "", n) + "]}]");
       },
       status::invalid_shape},
      {2048,
       [](int n) {
         return wildcard_with(R"("inputs":[{"id":0,"shape":[")" + repeated("n", n) + "\"]}]");
       }},
  };
  const ResourceCap cap(64);
  for (const Row& row : rows) {
    EXPECT_NO_THROW(kerf::graph::from_json(row.text(row.limit))) << row.limit;
    EXPECT_TRUE(fails(row.refusal, {" " + std::to_string(row.limit)},
                      [&] { kerf::graph::from_json(row.text(row.limit + 1)); }));
  }
}

TEST_F(Limits, JsonFarPastALimitIsRefusedBeforeItIsParsed) {
  constexpr size_t kBytes = (size_t{1} << 30) + 1;
  void* unread = mmap(nullptr, kBytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  ASSERT_NE(unread, MAP_FAILED);
  const std::string deep(20'000'000, '[');
  const std::string half = repeated(R"({"kind" :0},)", 500'000);
  const std::string many = R"({"graph":[)" + half + R"({"kind":0,"graphs":{"a":{"graph":[)" + half;
  const ResourceCap cap(16);
  for (const auto& [text, words] : std::vector<std::pair<std::string_view, std::string>>{
           {{static_cast<const char*>(unread), kBytes}, "limit of 1073741824 bytes"},
           {deep, "limit of 512 levels"},
           {many, "limit of 1000000 ops"},
           {{"\xff\xfe{\0}\0", 6}, "save it as UTF-8"}}) {
    EXPECT_TRUE(fails(status::invalid_format, {words}, [&] { kerf::graph::from_json(text); }));
  }
  EXPECT_TRUE(fails(status::invalid_format, {"not a saved Kerf model"},
                    [&] { kerf::saved_model::from_buffer(unread, kBytes); }));
  munmap(unread, kBytes);
}

TEST_F(Limits, AGraphTakesAMillionOpsWithItsNestedOnes) {
  const ResourceCap cap(1024, 30);
  const Tensor flag = g.input(kerf::data_type::boolean, {});
  const auto branch = [&](kerf::graph& inner) { return inner.add("LogicalNot", {flag}); };
  g.add_if(flag, branch, branch);
  for (uint64_t id = 103; id < 1'000'099; ++id) {
    kerf_op* op = nullptr;
    kerf::check(kerf_op_create(&op, id, "Wildcard", nullptr));
    kerf::check(kerf_graph_add_op(g.get(), op));
    kerf_op_destroy(op);
  }
  EXPECT_TRUE(fails(status::invalid_graph, {"(If)", "limit of 1000000 ops"},
                    [&] { g.add_if(flag, branch, branch); }));
  g.add("LogicalNot", {flag});
  EXPECT_TRUE(
      fails(status::invalid_graph, {"limit of 1000000 ops"}, [&] { g.add("LogicalNot", {flag}); }));
}

TEST_F(Limits, TheApiRefusesTooManyAttributesPassesSymbolsAndLevels) {
  const ResourceCap cap(256);
  kerf::op op(7, "Wildcard");
  for (int i = 0; i < 1024; ++i) {
    op.set_attr({"a" + std::to_string(i), i});
    g.disable_pass("p" + std::to_string(i));
  }
  op.set_attr({"a0", 1});
  g.disable_pass("p0");
  EXPECT_TRUE(fails(status::invalid_op, {"op 7", "1024 attr"}, [&] { op.set_attr({"b", 1}); }));
  EXPECT_TRUE(fails(status::invalid_argument, {"1024 passes"}, [&] { g.disable_pass("q"); }));

  kerf::graph symbolic;
  const auto add_symbol = [&](int i) {
    symbolic.add("Abs", {symbolic.input(f32, {kerf::size::symbol("s" + std::to_string(i))})});
  };
  const auto compile = [&] {
    return kerf::executable(symbolic, cpu, {.mode = kerf::compile_mode::generalised});
  };
  for (int i = 0; i < 4096; ++i) add_symbol(i);
  EXPECT_EQ(compile().symbols().size(), 4096U);
  add_symbol(4096);
  EXPECT_TRUE(fails(status::invalid_graph, {"4096 symbols"}, compile));

  const kerf::graph deepest = kerf::graph::from_json(nested_ifs(64));
  const Tensor flag = deepest.logical(0);
  kerf::op outer(99, "If", {flag}, {Tensor(99)});
  outer.set_graph("then", deepest, {}, {flag}).set_graph("else", {}, {}, {flag});
  EXPECT_TRUE(fails(status::invalid_graph, {"64 deep"}, [&] { g.add_op(outer); }));
}

TEST_F(Limits, AListThatWouldGiveAHugeRankIsRefusedInFewWords) {
  const std::vector<int64_t> list(200'000, 1);
  const Tensor x = g.input(f32, {1, 1, 1});
  const ResourceCap cap(128);
  for (const auto& [kind, attributes] : std::map<std::string, std::vector<kerf::attribute>>{
           {"StaticReshape", {{"shape", list}, {"special_zero", false}}},
           {"StaticTranspose", {{"order", list}}},
           {"Broadcast", {{"shape", list}}},
           {"Slice", {{"axes", list}, {"starts", list}, {"ends", list}}},
           {"Pad", {{"pads_begin", list}, {"pads_end", list}}},
           {"MaxPool",
            {{"kernel", list}, {"strides", list}, {"pads_begin", list}, {"pads_end", list}}}}) {
    EXPECT_THROW(g.add(kind, {x}, attributes), kerf::error) << kind;
    const std::string message = kerf_last_error();
    EXPECT_TRUE(message.size() < 9000 && message.find(kind) != std::string::npos) << kind;
    EXPECT_EQ(message.find("attribute"), std::string::npos) << message;
  }
}

TEST_F(Limits, ALongMessageKeepsBothEndsAndWholeCharacters) {
  for (const std::string pad : {"", "a", "ab"}) {
    const kerf::op op(1, "Abs", {}, {}, {}, pad + repeated("\u540d", 100'000) + pad);
    EXPECT_TRUE(fails(status::invalid_op, {"op 1 (Abs", "\u540d ... \u540d", "is missing"},
                      [&] { g.add_op(op); }));
  }
}

TEST_F(Limits, JsonReadsAsPeopleSaveItAndNamesStayText) {
  const std::string name = "\"},\n\\ <b>&\u540d\u524d\U0001f600 " + repeated("[", 600);
  g.add_op({3,
            "MatMul",
            {Tensor(0, f32, {kerf::size::from_text("min(n[2..9],4)"), 2}), Tensor(1, f32, {2, 2})},
            {Tensor(2)},
            {{"transpose_b", true}},
            name});
  const std::string escaped = "\\\"},\\n\\\\ <b>&\u540d\\u524d\\ud83d\\ude00 " + repeated("[", 600);
  const std::string saved =
      "\xef\xbb\xbf {\r\n\t\"graph\" : [ { \"outputs\": [{\"id\": 2}], \"name\": \"" + escaped +
      R"json(", "inputs": [{"shape": [" min (n [2 .. 9] , 4) ", 2], "dtype": "f32", "id": 0},)json"
      "\r\n"
      R"({"shape": [2, 2], "id": 1, "dtype": "f32"}], "kind": "MatMul", "id": 3,)"
      R"("attrs": {"transpose_b": {"value": true, "type": "bool"}} } ],)"
      "\r\n\"fpmath_mode_apply_to_int\": false }\r\n\r\n";
  EXPECT_EQ(kerf::graph::from_json(saved).to_json(), g.to_json());
  EXPECT_EQ(kerf::graph::from_json(g.to_json()).to_json(), g.to_json());

  const TemporaryFolder folder;
  const std::string path = folder.path / "mod\u00e8le \u540d.kerf";
  kerf::executable(g, cpu, {.mode = kerf::compile_mode::generalised}).save(path);
  EXPECT_EQ(kerf::saved_model::open(path).graph().to_json(), g.to_json());
}

// Time is for the benchmark. Memory can be counted, and most quadratic work shows in it.
TEST_F(Limits, EachStepAsksForMemoryInProportionToTheOps) {
  if (heap_allocated_bytes() == 0) GTEST_SKIP() << "this build cannot count allocations";
  for (const large::Form& form : large::kForms) {
    std::map<std::string, std::vector<size_t>> bytes;
    for (const int ops : {300, 2400}) {
      large::go_through(form, ops, [&](const char* step, const auto& work) {
        const size_t before = heap_allocated_bytes();
        work();
        bytes[step].push_back(heap_allocated_bytes() - before);
      });
    }
    // Eight times the ops; a vector that has just doubled may add a half.
    for (const auto& [step, both] : bytes) {
      EXPECT_LT(both[1], 13 * both[0]) << form.name << ", " << step;
    }
  }
}

// At this size, fusion and the copying of constant ops reach their bounds.
TEST_F(Limits, LargeGraphsGiveTheResultsOfTheirOpsOneByOne) {
  for (const large::Form& form : large::kForms) {
    large::Builder builder{600};
    form.build(builder);
    kerf::executable_options options = large::options_for(builder.graph.partition(cpu), cpu);
    const Values fused = large::run({builder.graph, cpu, options}, cpu);
    options.force_large_partition = true;
    const Values plain = large::run({builder.graph, cpu, options}, cpu);
    const auto is_close = [](float a, float b) {
      return std::abs(a - b) <= 1e-4F * (1 + std::abs(b));
    };
    EXPECT_TRUE(std::ranges::equal(fused, plain, is_close)) << form.name;
  }
}

TEST_F(Limits, AConflictIsListedEvenWhereTheSearchForItIsCutShort) {
  for (const int ops : {500, 10'000}) {
    large::Builder builder{ops};
    large::training(builder);
    size_t most_readers = 0;
    for (const kerf::state_info& state : builder.graph.states()) {
      ASSERT_EQ(state.conflict, kerf::conflict::ordered);
      most_readers = std::max(most_readers, state.reader_ids.size());
    }
    EXPECT_EQ(most_readers, ops == 500 ? 1U : 2U);
  }
}

}  // namespace
}  // namespace harness
