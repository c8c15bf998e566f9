// The primitives for which a thread gathers its own points' sources: pooling, narrow convolutions,
// resampling and table look-ups.
#include <bit>

#include "backend/gpu/codegen/families.hpp"
#include "backend/gpu/codegen/formula.hpp"
#include "backend/gpu/codegen/spaces.hpp"

namespace kerf::impl::gpu {
namespace {

// Threads follow the output's order. Each has several lanes if the source runs the same way.
class PointwiseKernel {
 public:
  PointwiseKernel(Generator& generator, const Node& node, std::string name, AxisMask may_have_lanes)
      : lanes(choose_lanes(node, may_have_lanes)),
        groups(element_count(node.space) / lanes.count),
        w(generator, std::move(name), ceil_div(groups, threads_for(groups)), threads_for(groups)),
        at(node.space.size()) {
    w.line("const Index group = block * $ + thread;\nif (group >= $) return;", w.threads(), groups);
    locate(w, "group", node.space, memory_order(busiest(node.outputs)), lanes, at);
  }

  void declare_result(const std::string& initial, Domain domain = Domain::real) {
    w.line("$ result[$];", value_type(domain), lanes.count);
    update(initial);
  }
  void update(const std::string& value) {
    w.line("UNROLL for (s32 l = 0; l < $; ++l) result[l] = $;", lanes.count, value);
  }
  void finish(const Node& node, const std::string& accumulator) {
    write_epilogue(w, node, at, lanes, accumulator);
    w.finish();
  }

  const Lanes lanes;
  const int64_t groups;
  Writer w;
  Coordinates at;

 private:
  static Lanes choose_lanes(const Node& node, AxisMask allowed) {
    const View& source = node.operands[0];
    const int axis = fastest_axis(busiest(node.outputs));
    if (axis < 0 || (allowed & axis_bit(axis)) == 0 || source.strides[axis] != 1) return {};
    return {axis,
            power_of_two_in(node.space[axis], std::min<int64_t>(vector_lanes(source.type), 8))};
  }
};

// Opens a loop for each spatial axis, and moves `source` under the tap. A tap that is not `inside`
// gets a harmless place, so that no load needs a branch; one that is not `counted` is past the
// padding.
Coordinates open_window(Writer& w, const Window& window, const View& view, Coordinates& source) {
  constexpr int64_t kMostUnrolled = 27;
  Coordinates taps;
  std::vector<std::string> inside{"true"};
  std::vector<std::string> counted{"true"};
  int64_t inner_taps = element_count(window.kernel);
  for (int i = 0; i < window.kernel.rank(); inner_taps /= window.kernel[i++]) {
    const std::string tap = taps.emplace_back(fill("tap$", i));
    w.line("$ for (Index $ = 0; $ < $; ++$) {", inner_taps <= kMostUnrolled ? "UNROLL" : "ROLLED",
           tap, tap, window.kernel[i], tap);
    const int64_t size = view.dims[i + 1];
    const int64_t end = size + window.pads_end[i];
    const std::string x = under_tap(w, window, view, i, source[i + 1], tap);
    inside.push_back(fill("(Natural)$ < $", x, std::clamp<int64_t>(end, 0, size)));
    counted.push_back(fill("$ < $", x, end));
    source[i + 1] = w.let(fill("$ ? $ : 0", inside.back(), x));
  }
  w.line("const bool inside = $, counted = $;", joined(inside, " && "), joined(counted, " && "));
  return taps;
}

// For each axis, where the taps of each position begin and end; then each tap's source position and
// the bits of its weight. Intel's compiler for pvc ends the process on some kernels that have
// several tables, so this is one. Returns where each axis begins.
Dims declare_taps(Writer& w, const std::vector<Taps>& axes) {
  std::vector<std::string> entries;
  Dims beginnings;
  for (const Taps& taps : axes) {
    beginnings.push_back(std::ssize(entries));
    const int64_t first_tap = std::ssize(entries) + std::ssize(taps.starts);
    for (const int64_t start : taps.starts) entries.push_back(to_text(first_tap + 2 * start));
    for (size_t i = 0; i < taps.weights.size(); ++i) {
      entries.push_back(to_text(taps.positions[i]));
      entries.push_back(fill("$u", std::bit_cast<uint32_t>(taps.weights[i])));
    }
  }
  if (!entries.empty()) w.line("TABLE Natural taps[] = {$};", joined(entries, ","));
  return beginnings;
}

}  // namespace

void generate_pool(Generator& generator, const Node& node) {
  const Pool& pool = *node.as<Pool>();
  const View& view = node.operands[0];
  const bool max = pool.kind == Pool::Kind::max;
  PointwiseKernel kernel(generator, node, "pool", axis_bit(view.rank() - 1));
  kernel.declare_result(max ? "-INFINITE" : "0.0f");
  kernel.w.line("Index count = 0;");
  Coordinates source = kernel.at;
  open_window(kernel.w, pool.window, view, source);
  if (view.count() > 0) {
    const std::string value = load(kernel.w, view, source, kernel.lanes).value("l");
    kernel.update(fill("inside ? $ : result[l]",
                       apply_to_reals(max ? Opcode::max : Opcode::add, "result[l]", value)));
  }
  kernel.w.line("count += $;",
                pool.kind == Pool::Kind::average_with_padding ? "counted" : "inside");
  kernel.w.close(pool.window.kernel.rank());
  kernel.finish(node, max ? "result[l]" : "result[l] / (float)count");
}

bool suits_direct_convolution(const Node& node) {
  const auto* convolution = node.as<Convolution>();
  if (convolution == nullptr) return false;
  const int64_t outputs = node.space.back();
  return outputs / convolution->groups <= 4 && node.operands[1].count() / outputs <= 512;
}

void generate_direct_convolution(Generator& generator, const Node& node) {
  const Convolution& convolution = *node.as<Convolution>();
  const int last = node.space.rank() - 1;
  const int64_t inputs = node.operands[0].dims[last] / convolution.groups;
  const int64_t outputs = node.space[last] / convolution.groups;
  PointwiseKernel kernel(generator, node, "direct_convolution",
                         inputs == 1 && outputs == 1 ? axis_bit(last) : 0);
  Writer& w = kernel.w;
  kernel.declare_result("0.0f");
  Coordinates source = kernel.at;
  const Coordinates taps = open_window(w, convolution.window, node.operands[0], source);
  w.line("for (Index channel = 0; channel < $; ++channel) {", inputs);
  source[last] = fill("$ + channel", times(divided(kernel.at[last], outputs), inputs));
  const Lanes lanes{last, kernel.lanes.count};
  const Fragment x = load(w, node.operands[0], source, lanes);
  const Fragment y =
      load(w, node.operands[1], followed_by(taps, {"channel", kernel.at[last]}), lanes);
  kernel.update(fill("inside ? fma($, $, result[l]) : result[l]",
                     minus(x.value("l"), convolution.source_zero_point), y.value("l")));
  w.close(last);
  kernel.finish(node, "result[l]");
}

void generate_resample(Generator& generator, const Node& node) {
  const std::vector<Taps>& axes = node.as<Resample>()->axes;
  AxisMask kept = 0;
  for (int axis = 0; axis < std::ssize(axes); ++axis) {
    if (axes[axis].starts.empty()) kept |= axis_bit(axis);
  }
  PointwiseKernel kernel(generator, node, "resample", kept);
  Writer& w = kernel.w;
  kernel.declare_result("0.0f");
  const Dims beginnings = declare_taps(w, axes);
  Coordinates source = kernel.at;
  std::vector<std::string> weights{"1.0f"};
  for (int axis = 0; axis < std::ssize(axes); ++axis) {
    if ((kept & axis_bit(axis)) != 0) continue;
    const std::string tap = fill("tap$", axis);
    const std::string slot = w.let(fill("$ + $", beginnings[axis], source[axis]));
    w.line("ROLLED for (Natural $ = taps[$]; $ < taps[$ + 1]; $ += 2) {", tap, slot, tap, slot,
           tap);
    source[axis] = w.let(fill("(Index)taps[$]", tap));
    weights.push_back(fill("as_float((u32)taps[$ + 1])", tap));
  }
  const Fragment x = load(w, node.operands[0], source, kernel.lanes);
  kernel.update(fill("fma($, $, result[l])", joined(weights, " * "), x.value("l")));
  w.close(static_cast<int>(weights.size()) - 1);
  kernel.finish(node, "result[l]");
}

void generate_gather(Generator& generator, const Node& node) {
  const View& table = node.operands[0];
  const View& indices = node.operands[1];
  AxisMask one_index = 0;
  for (int axis = 0; axis < indices.rank(); ++axis) {
    if (indices.strides[axis] == 0) one_index |= axis_bit(axis);
  }
  PointwiseKernel kernel(generator, node, "gather", one_index);
  Writer& w = kernel.w;
  kernel.declare_result("0", domain_of(node.outputs[0].type));
  const std::string entry =
      open_entry(w, load(w, indices, kernel.at).value("0"), table.dims.back());
  kernel.update(load(w, table, followed_by(kernel.at, {entry}), kernel.lanes).value("l"));
  w.close();
  store(w, node.outputs[0], kernel.at, kernel.lanes, "result");
  w.finish();
}

}  // namespace kerf::impl::gpu
