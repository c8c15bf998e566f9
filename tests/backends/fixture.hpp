// What the tests of back ends from outside share.
#pragma once

#include <kerf/backend.hpp>
#include <map>

#include "api/api.hpp"

namespace harness {

// A kernel for elementwise ops of one shape in f32, which evaluates them one by one.
inline kerf::kernel interpret(const kerf::subgraph& /*ops*/) {
  return {[](const kerf::kernel_call& call) {
    const kerf::subgraph ops = call.subgraph();
    for (int64_t at = 0; at < element_count(ops.output().dims()); ++at) {
      std::map<uint64_t, float> known;
      for (size_t port = 0; port < ops.input_count(); ++port) {
        known[ops.input(port).id()] = call.input<float>(port)[at];
      }
      for (size_t i = 0; i < ops.op_count(); ++i) {
        const kerf::op_view op = ops.op(ops.pattern().empty() ? i : ops.op_count() - 1 - i);
        const float a = known.at(op.input(0).id());
        const float b = known.at(op.inputs().back().id());
        const std::map<std::string, float> results{
            {"Add", a + b},    {"Subtract", a - b},  {"Multiply", a * b},
            {"Square", a * a}, {"Abs", std::abs(a)}, {"ReLU", std::max(a, 0.0F)}};
        known[op.output().id()] = results.at(op.kind());
      }
      for (size_t port = 0; port < ops.output_count(); ++port) {
        call.output<float>(port)[at] = known.at(ops.output(port).id());
      }
    }
  }};
}

inline kerf::backend_def with_pattern(const std::string& text, const std::string& name = "mine") {
  return {.name = name, .patterns = {{"p", text}}, .compile = interpret};
}

class Outside : public Api {
 protected:
  using Feeds = std::vector<std::pair<Tensor, Values>>;

  void attach(kerf::backend_def def) { kerf::attach(cpu, kerf::backend(std::move(def))); }

  // Such as "cpu[Abs] mine:p[Square Add]", with the pattern's name only for outside back ends.
  std::string outline(kerf::policy policy = kerf::policy::max) const {
    std::string text;
    for (const kerf::partition& part : g.partition(cpu, policy)) {
      text += (text.empty() ? "" : " ") + part.backend();
      if (part.supported() && part.backend() != "cpu") text += ":" + part.pattern();
      std::string kinds;
      for (const kerf::op_view& op : kerf::ops(part))
        kinds += (kinds.empty() ? "" : " ") + op.kind();
      text += "[" + kinds + "]";
    }
    return text;
  }

  std::vector<kerf::tensor> wrap(const Feeds& feeds) const {
    std::vector<kerf::tensor> tensors;
    for (const auto& [tensor, values] : feeds) tensors.emplace_back(tensor, cpu, values.data());
    return tensors;
  }

  // Both give the memory of the one output.
  Values run(const kerf::executable& model, const Feeds& feeds) {
    kerf::shapes shapes;
    for (const auto& feed : feeds) shapes.inputs.push_back(feed.first);
    const Tensor port = model.plan(shapes).outputs().at(0);
    Values result(port.bytes() / sizeof(float), kNaN);
    model.run(stream, wrap(feeds), {{port, cpu, result.data()}});
    return result;
  }
  Values run(const kerf::compiled_partition& compiled, const Feeds& feeds) {
    const Tensor port = compiled.outputs().at(0);
    Values result(port.bytes() / sizeof(float), kNaN);
    compiled.execute(stream, wrap(feeds), {{port, cpu, result.data()}});
    return result;
  }
  Values run(const Feeds& feeds) { return run(kerf::executable(g, cpu), feeds); }
};

}  // namespace harness
