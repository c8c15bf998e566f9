// Reads a graph's JSON, and takes the graph as far as it will go.
#include <cstring>
#include <set>

#include "fuzz/exercise.hpp"

namespace kerf::fuzz {
namespace {

constexpr int kEveryLevel = 64;
constexpr int64_t kChosenDim = 3;

bool is_complete(const logical_tensor& port) {
  return port.type() != data_type::unknown && port.rank() >= 0 &&
         std::ranges::all_of(port.dims(), [](int64_t dim) { return dim >= 0; });
}

bool has_large_integer(const op_view& node) {
  const auto is_large = [](int64_t value) { return value > 64; };
  return std::ranges::any_of(node.attr_names(), [&](const std::string& name) {
    const attr_value value = node.attr(name);
    if (const auto* one = std::get_if<int64_t>(&value)) return is_large(*one);
    const auto* list = std::get_if<std::vector<int64_t>>(&value);
    return list != nullptr && std::ranges::any_of(*list, is_large);
  });
}

void add_to(Survey& found, const std::vector<partition>& parts) {
  for (const partition& part : parts) {
    for (const op_view& node : ops(part)) {
      for (const auto& side : {node.inputs(), node.outputs()}) {
        const bool complete = std::ranges::all_of(side, is_complete);
        found.complete &= complete;
        // An attribute may then decide a dim.
        found.small &=
            std::ranges::all_of(side, is_small) && (complete || !has_large_integer(node));
      }
      found.loops |= node.kind() == "While";
      found.small &=
          !part.nested_names().empty() || (node.kind() != "While" && node.kind() != "If");
    }
    for (const std::string& name : part.nested_names()) add_to(found, part.nested(name));
  }
}

void check_order(const graph& whole, const std::vector<partition>& parts) {
  std::set<uint64_t> ops_left;
  std::set<uint64_t> awaited;
  for (const op_view& node : ops(whole)) {
    ops_left.insert(node.id());
    for (const logical_tensor& output : node.outputs()) awaited.insert(output.id());
  }
  for (const partition& part : parts) {
    require(part.supported() == part.reason().empty(), "only what is unsupported has a reason");
    for (const uint64_t id : part.op_ids()) require(ops_left.erase(id) == 1, "op ", id, " twice");
    for (const logical_tensor& input : part.inputs()) {
      require(!awaited.contains(input.id()), "tensor ", input.id(), " is read before it is made");
    }
    for (const logical_tensor& output : part.outputs()) awaited.erase(output.id());
  }
  require(ops_left.empty(), "an op is in no partition");
}

// Nothing if one of them is too large.
template <class Compiled>
std::optional<std::array<std::vector<tensor>, 2>> arguments_for(const Compiled& compiled,
                                                                const engine& cpu) {
  if (!is_quick(compiled.steps())) return std::nullopt;
  std::array<std::vector<tensor>, 2> sides;
  for (const size_t side : {0, 1}) {
    for (const logical_tensor& port : side == 0 ? compiled.inputs() : compiled.outputs()) {
      if (port.bytes() > kMostBytes) return std::nullopt;
      sides[side].push_back(filled(port, cpu));
    }
  }
  return sides;
}

bool compile_each(const std::vector<partition>& parts, const engine& cpu, bool complete,
                  const compile_options& options) {
  bool has_run = false;
  std::vector<compiled_partition> all;
  stream queue(cpu);
  for (const partition& part : parts) {
    if (!part.supported()) continue;
    std::vector<logical_tensor> inputs = part.inputs();
    std::vector<logical_tensor> outputs = part.outputs();
    for (logical_tensor& input : inputs) input = completed(input, kChosenDim);
    const auto compile = [&] { all.push_back(part.compile(cpu, inputs, outputs, options)); };
    if (!attempt(compile)) {
      // The graph's strides may make elements overlap, but a compile can replace them.
      for (auto* side : {&inputs, &outputs}) {
        for (logical_tensor& port : *side) port = port.with_layout(layout::strided);
      }
      if (!complete || !insist("what is supported compiles", compile)) continue;
    }
    attempt([&] {
      const auto given = arguments_for(all.back(), cpu);
      if (given) all.back().execute(queue, (*given)[0], (*given)[1]);
      has_run |= given.has_value();
    });
  }
  insist("partitions can be explained", [&] { render(explanation(parts, all)); });
  return has_run;
}

}  // namespace

SmallMachine::~SmallMachine() {
  cpu_ = {};
  check(kerf_cache_clear(KERF_CACHE_COMPILE));
  check(kerf_cache_clear(KERF_CACHE_CONSTANT));
  require(bytes_out_ == 0, bytes_out_, " bytes never came back to the allocator");
}

void* SmallMachine::allocate(size_t bytes, size_t alignment) {
  void* data = nullptr;
  if (bytes > 16 * kMostBytes || posix_memalign(&data, alignment, bytes) != 0) return nullptr;
  bytes_out_ += bytes;
  return data;
}

void SmallMachine::deallocate(void* data, size_t bytes) noexcept {
  bytes_out_ -= bytes;
  std::free(data);
}

bool is_small(const logical_tensor& described) {
  double count = 1;
  for (const int64_t dim : described.dims()) {
    count *= static_cast<double>(dim < 0 ? kChosenDim : std::max<int64_t>(dim, 1));
  }
  return count <= kMostElements;
}

bool is_quick(const std::vector<step_info>& steps) {
  double work = 0;
  for (const step_info& step : steps) {
    work += step.flops + static_cast<double>(step.bytes_read + step.bytes_written);
  }
  return work <= 2e6;
}

Survey survey(const std::vector<partition>& parts) {
  Survey found;
  add_to(found, parts);
  return found;
}

Survey survey(const graph& whole, const engine& cpu) {
  return survey(whole.partition(cpu, policy::max, kEveryLevel));
}

op_callbacks stand_in_callbacks() {
  const auto run = [](const op_call& call) {
    char sum = 0;
    for (size_t port = 0; port < call.input_count(); ++port) {
      const size_t bytes = call.input(port).bytes();
      if (bytes > 0) sum ^= call.input_data<char>(port)[bytes - 1];
    }
    for (size_t port = 0; port < call.output_count(); ++port) {
      std::fill_n(call.output_data<char>(port), call.output(port).bytes(), sum);
    }
  };
  const auto infer = [](const op_call& call) {
    std::vector<logical_tensor> outputs;
    for (size_t port = 0; port < call.output_count(); ++port) {
      const logical_tensor output = call.output(port);
      const bool copies = output.rank() < 0 && call.input_count() > 0;
      outputs.push_back(
          completed(copies ? output.with_dims(call.input(0).dims()) : output, kChosenDim));
    }
    return outputs;
  };
  return {run, infer};
}

logical_tensor completed(const logical_tensor& port, int64_t dim) {
  kerf_logical_tensor result = port.get();
  if (result.data_type == KERF_TYPE_UNKNOWN) result.data_type = KERF_TYPE_F32;
  if (result.layout == KERF_LAYOUT_ANY) result.layout = KERF_LAYOUT_STRIDED;
  if (result.rank == KERF_UNKNOWN_RANK) result.rank = 2;
  for (int64_t& size : result.dims) size = size < 0 ? dim : size;
  return result;
}

tensor filled(const logical_tensor& port, const engine& cpu) {
  tensor result = tensor::allocate(port, cpu);
  // In the wider integers, these are indices both in range and far outside it.
  constexpr std::array<uint8_t, 24> kPattern{1,   0,   0,   0,   0,   0,   0,   0,
                                             2,   0,   128, 63,  0,   0,   128, 191,
                                             255, 255, 255, 255, 255, 255, 255, 255};
  auto* data = result.data<uint8_t>();
  for (size_t at = 0, bytes = port.bytes(); at < bytes; at += kPattern.size()) {
    std::memcpy(data + at, kPattern.data(), std::min(kPattern.size(), bytes - at));
  }
  return result;
}

void check_rereading(const graph& whole) {
  insist("what Kerf writes, it reads", [&] {
    const std::string text = whole.to_json();
    const std::string again = graph::from_json(text).to_json();
    require(again == text, "this JSON\n", text, "is read and written as\n", again);
  });
}

void render(const explanation& explained) {
  for (const std::string& text : {explained.to_text(), explained.to_json(), explained.to_dot()}) {
    require(!text.empty(), "an explanation is empty");
  }
}

bool exercise(const executable& compiled, const engine& cpu, bool may_run) {
  bool has_run = false;
  attempt([&] {
    shapes given;
    if (compiled.mode() == compile_mode::generalised) {
      for (const auto& port : compiled.inputs())
        given.inputs.push_back(completed(port, kChosenDim));
      for (const symbol& each : compiled.symbols())
        given.symbols.push_back({each.name, kChosenDim});
    }
    for (const tap& each : compiled.taps()) given.outputs.push_back(compiled.tap(each.name));
    const plan planned = compiled.plan(given);
    insist("a plan can be explained", [&] { render(explanation(planned)); });
    const auto arguments = may_run ? arguments_for(planned, cpu) : std::nullopt;
    if (!arguments) return;
    stream queue(cpu);
    compiled.run(queue, (*arguments)[0], (*arguments)[1], {.symbols = given.symbols});
    has_run = true;
  });
  return has_run;
}

bool graph_json(std::string_view input) {
  graph whole;
  if (!attempt([&] { whole = graph::from_json(input); })) return false;
  check_rereading(whole);

  // Each input is taken one way only, which a blank at its end changes.
  const size_t way = input.size();
  const auto rule = static_cast<policy>(way % 3);
  const bool unfused = way % 7 == 0;
  const SmallMachine machine;
  const engine& cpu = machine.cpu();
  std::vector<partition> parts;
  if (!attempt([&] { parts = whole.partition(cpu, rule, kEveryLevel); })) return false;
  check_order(whole, parts);
  const Survey found = survey(parts);
  if (!found.small) return false;
  if (way % 2 == 0 && std::ranges::all_of(parts, &partition::supported)) {
    return compile_each(parts, cpu, found.complete, {unfused});
  }
  executable compiled;
  return attempt([&] {
           compiled =
               executable(whole, cpu,
                          {.mode = found.complete ? compile_mode::exact : compile_mode::generalised,
                           .policy = rule,
                           .force_large_partition = unfused,
                           .callbacks = stand_in_callbacks()});
         }) &&
         exercise(compiled, cpu, !found.loops);
}

}  // namespace kerf::fuzz
