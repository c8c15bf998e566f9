#include "run/callbacks.hpp"

#include "data/buffer.hpp"
#include "reference/wildcard.hpp"

namespace benchdnn {
namespace {

void copy_bytes(kerf::stream& stream, size_t count, const kerf::engine& to_engine, void* to,
                const kerf::engine& from_engine, const void* from) {
  const kerf::logical_tensor bytes(0, kerf::data_type::u8, {static_cast<int64_t>(count)});
  stream.copy({bytes, to_engine, to}, {bytes, from_engine, from});
  stream.wait();
}

void run_reversal(const kerf::op_call& call, const kerf::engine& engine) {
  if (call.kind() != "Wildcard" || call.name() != kReversingName) {
    throw Failure(State::kUnimplemented, concat("the driver cannot run op ", call.id()));
  }
  const kerf::engine host(kerf::engine_kind::cpu);
  const auto fetch = [&](const kerf::logical_tensor& port, const void* data) {
    Buffer buffer({.type = port.get().data_type, .dims = port.dims(), .strides = port.strides()});
    copy_bytes(call.stream(), buffer.bytes(), host, buffer.data(), engine, data);
    return buffer;
  };
  for (size_t port = 0; port < std::min(call.input_count(), call.output_count()); ++port) {
    // The output is fetched too, for the gaps between its elements.
    const Buffer result = fetch(call.output(port), call.output_data(port));
    reversed(Array(fetch(call.input(port), call.input_data(port)))).store_in(result);
    copy_bytes(call.stream(), result.bytes(), engine, call.output_data(port), host, result.data());
  }
}

std::vector<kerf::logical_tensor> infer_reversal(const kerf::op_call& call) {
  std::vector<kerf::logical_tensor> outputs;
  for (size_t port = 0; port < std::min(call.input_count(), call.output_count()); ++port) {
    outputs.emplace_back(call.output(port).id(), call.input(port).type(), call.input(port).dims());
  }
  return outputs;
}

}  // namespace

kerf::op_callbacks callbacks_for(const Case& graph, const kerf::engine& engine) {
  if (std::ranges::none_of(graph.all_ops(), [](const Op* op) { return is_reversing(*op); })) {
    return {};
  }
  return {.run = [engine](const kerf::op_call& call) { run_reversal(call, engine); },
          .infer = infer_reversal};
}

}  // namespace benchdnn
