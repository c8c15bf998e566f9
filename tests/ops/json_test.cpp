#include "ir/json.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <locale>
#include <sstream>

#include "ir/helpers.hpp"
#include "ops/add_op.hpp"
#include "ops/op_def.hpp"
#include "ops/subgraph.hpp"

namespace kerf::impl {
namespace {

const std::string kText = R"({"fpmath_mode": "bf16", "fpmath_mode_apply_to_int": "true",
"output_ports": [1, 77], "graph": [
{"id": 1234, "name": "leak", "kind": "LeakyReLU", "attrs": {"alpha": {"type": "f32", "value": 0.1}},
 "inputs": [{"id": 0, "dtype": "f32", "shape": [2000, -9223372036854775808],
             "stride": [-9223372036854775808], "layout_type": "undef", "property_type": "constant"}],
 "outputs": [{"id": 1, "dtype": "undef", "shape": [-9223372036854775808]}]}]})";

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  for (size_t at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
  return text;
}

std::string rewritten(const std::string& text) { return to_json(graph_from_json(text)); }

std::string whole_text(const Graph& graph) {
  return canonical_text(make_subgraph(graph, graph.topological_order()));
}

// The name and text of each JSON file under a folder.
std::vector<std::pair<std::string, std::string>> files_in(const char* folder) {
  std::vector<std::pair<std::string, std::string>> files;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    if (entry.path().extension() != ".json") continue;
    std::ostringstream text;
    text << std::ifstream(entry.path()).rdbuf();
    files.emplace_back(entry.path().filename().string(), text.str());
  }
  return files;
}

void expect_round_trip_and_lowering(const std::string& text) {
  const Graph graph = graph_from_json(text);
  EXPECT_EQ(whole_text(graph_from_json(to_json(graph))), whole_text(graph));
  Subgraph subgraph = make_subgraph(graph, graph.topological_order());
  if (!std::ranges::all_of(subgraph.inputs, &LogicalTensor::is_complete)) return;
  EXPECT_EQ(lower(subgraph, subgraph.inputs, subgraph.outputs).outputs.size(),
            subgraph.outputs.size());
}

TEST(Json, ReadsUnknownsAsOneDnnSpellsThem) {
  const Graph graph = graph_from_json(kText);
  EXPECT_EQ(to_text(graph.op(0)), "op 1234 (LeakyReLU \"leak\")");
  EXPECT_EQ(graph.op(0).attrs.real("alpha"), 0.1F);
  EXPECT_EQ(to_text(graph.tensor(0).facts), "tensor 0 (f32 [2000,?] constant)");
  EXPECT_EQ(to_text(graph.tensor(1).facts), "tensor 1 (f32 [2000,?])");
  EXPECT_TRUE(graph.tensor(1).marked);
  EXPECT_EQ(graph.math.mode, KERF_MATH_BF16);
  EXPECT_TRUE(graph.math.apply_to_int);
}

TEST(Json, AByteOrderMarkAndCarriageReturnsChangeNothing) {
  EXPECT_EQ(rewritten("\xEF\xBB\xBF" + replaced(kText, "\n", "\r\n")), rewritten(kText));
}

TEST(Json, AReadersStaleShapeYieldsToTheProducers) {
  const std::string text = R"({"graph": [
    {"id": 1, "kind": "Abs", "inputs": [{"id": 1, "shape": [1]}], "outputs": [{"id": 2}]},
    {"id": 0, "kind": "Abs", "inputs": [{"id": 0}], "outputs": [{"id": 1, "shape": [2, 3]}]}]})";
  const Graph graph = graph_from_json(text);
  EXPECT_EQ(graph.tensor(graph.tensor_with_id(2)).facts.dims, (Dims{2, 3}));
  expect_error(KERF_INVALID_SHAPE, "must have the dims [2,3]", [&] {
    graph_from_json(replaced(text, R"({"id": 2})", R"({"id": 2, "shape": [1]})"));
  });
}

TEST(Json, EveryTruncationIsRefused) {
  for (size_t size = 0; size < kText.size(); ++size) {
    expect_error(KERF_INVALID_FORMAT, "line", [&] { graph_from_json(kText.substr(0, size)); });
  }
}

TEST(Json, AFaultIsReportedWithItsPlace) {
  const auto refused = [](const char* from, const std::string& to, const char* words) {
    expect_error(KERF_INVALID_FORMAT, words, [&] { graph_from_json(replaced(kText, from, to)); });
  };
  refused("\"graph\"", "\"ops\"", "\"graph\" is missing");
  refused("1234", "-1", "graph: item 0: id: expected an integer");
  refused("2000", "2.5", "op 1234 (LeakyReLU \"leak\"): inputs: item 0: shape: item 0: expected");
  refused("2000", "9223372036854775808", "signed 64-bit");
  refused("0.1", "\"0,1\"", "alpha: value: expected a number");
  refused("0.1", "1e999", "overflow");
  refused("0.1", std::string(100, '[') + std::string(100, ']'), "found an array");
  refused("0.1", std::string(100'000, '[') + std::string(100'000, ']'), "512 levels");
  refused("constant", "fixed", "expected variable, constant, host_scalar");
  refused("bf16", "fast", "fpmath_mode");
  expect_error(KERF_INVALID_FORMAT, "expected an object", [] { graph_from_json("[]"); });
}

TEST(Json, EveryKindOfValueSurvivesWriting) {
  LogicalTensor opaque = tensor(3, {2, 3});
  opaque.layout = Layout::opaque;
  opaque.layout_id = opaque_layout_id({1, 0});
  Op op = make_op(UINT64_MAX, "Wildcard", {bare(0), tensor(1, {kUnknownDim}), tensor(2, {})},
                  {opaque, with_strides(tensor(UINT64_MAX, {2, kUnknownDim}), {kUnknownDim, 1})},
                  {{"flag", true},
                   {"count", INT64_MIN},
                   {"text", "a \"b\"\n"},
                   {"none", Floats{}},
                   {"list", Dims{-1, 2}},
                   {"reals", Floats{-INFINITY, NAN, 1e-45F, 3.4028235e38F, -0.0F}}});
  op.name = "not UTF-8: \xFF";
  Graph graph;
  add_op(graph, op);
  EXPECT_EQ(whole_text(graph_from_json(to_json(graph))), whole_text(graph));
}

TEST(Json, ADecimalCommaChangesNothing) {
  struct Comma : std::numpunct<char> {
    char do_decimal_point() const override { return ','; }
    char do_thousands_sep() const override { return '.'; }
    std::string do_grouping() const override { return "\3"; }
  };
  const std::string expected = rewritten(kText) + whole_text(graph_from_json(kText));
  const std::locale before = std::locale::global(std::locale(std::locale(), new Comma));
  const std::string found = rewritten(kText) + whole_text(graph_from_json(kText));
  std::locale::global(before);
  EXPECT_EQ(found, expected);
}

TEST(Json, EveryWorkloadIsReadWrittenAndLowered) {
  const auto files = files_in(KERF_WORKLOADS);
  EXPECT_GE(files.size(), 16);
  for (const auto& [name, text] : files) {
    SCOPED_TRACE(name);
    expect_round_trip_and_lowering(text);
  }
}

TEST(Corpus, EveryFileIsReadWrittenAndLowered) {
  const char* folder = std::getenv("KERF_ONEDNN_CORPUS");
  if (folder == nullptr) GTEST_SKIP() << "KERF_ONEDNN_CORPUS is not set";
  int taken = 0;
  for (const auto& [name, text] : files_in(folder)) {
    SCOPED_TRACE(name);
    EXPECT_NO_THROW(expect_round_trip_and_lowering(text));
    ++taken;
  }
  EXPECT_GT(taken, 200);
}

}  // namespace
}  // namespace kerf::impl
