#include "interface/ports.hpp"

#include <algorithm>

namespace kerf::impl {
namespace {

template <class T>
void grow(std::vector<T>& values, size_t size) {
  if (values.size() < size) values.resize(size);
}

Extent extent_of(const std::byte* data, size_t bytes, int output) {
  const auto begin = reinterpret_cast<uintptr_t>(data);
  return {begin, begin + bytes, output};
}

// The usual call, which needs no search and no record of what was given. False proves nothing.
bool match_in_order(GivenTensors tensors, std::span<const TensorFormat> formats,
                    const Device* device, std::byte** addresses) {
  if (tensors.size() != formats.size()) return false;
  for (size_t port = 0; port < formats.size(); ++port) {
    const kerf_tensor* tensor = tensors[port];
    if (tensor == nullptr || tensor->data == nullptr) return false;
    if (device != nullptr && tensor->device != *device) return false;
    const TensorFormat& given = tensor->format;
    const TensorFormat& compiled = formats[port];
    if (given.id != compiled.id || given.type != compiled.type || given.rank != compiled.rank ||
        given.host_scalar != compiled.host_scalar) {
      return false;
    }
    for (int i = 0; i < given.rank; ++i) {
      const auto [dim, stride] = given.axes[i];
      if (dim != compiled.axes[i].dim || stride != compiled.axes[i].stride) return false;
    }
    addresses[port] = tensor->data;
  }
  return true;
}

}  // namespace

PortList::PortList(const std::vector<LogicalTensor>& ports, const char* side) : side_(side) {
  for (const LogicalTensor& port : ports) {
    by_id_.emplace_back(port.id, formats_.size());
    formats_.emplace_back(port);
    described_.push_back(to_c(port));
  }
  std::ranges::sort(by_id_);
}

std::optional<size_t> PortList::find(uint64_t id) const {
  const auto found = std::ranges::lower_bound(by_id_, std::pair(id, size_t{0}));
  return found != by_id_.end() && found->first == id ? std::optional(found->second) : std::nullopt;
}

size_t PortList::port_of(const kerf_tensor& tensor, size_t position) const {
  const uint64_t id = tensor.format.id;
  if (position < size() && formats_[position].id == id) return position;
  const std::optional<size_t> port = find(id);
  if (!port) fail(KERF_INVALID_ARGUMENT, "tensor ", id, " is not an ", side_, " of the partition");
  return *port;
}

void PortList::check(const kerf_tensor& tensor, size_t port, const Device* device) const {
  const TensorFormat& given = tensor.format;
  const TensorFormat& compiled = formats_[port];
  const auto refuse = [&](kerf_status status, const char* what) {
    fail(status, side_, " ", tensor.logical, " must have the ", what,
         " that it was compiled with: ", from_c(described_[port]));
  };
  if (given.type != compiled.type) refuse(KERF_INVALID_DATA_TYPE, "data type");
  bool same_dims = given.rank == compiled.rank;
  bool same_strides = true;
  for (int i = 0; same_dims && i < given.rank; ++i) {
    same_dims = given.axes[i].dim == compiled.axes[i].dim;
    same_strides = same_strides && given.axes[i].stride == compiled.axes[i].stride;
  }
  if (!same_dims) refuse(KERF_INVALID_SHAPE, "dims");
  if (!same_strides) refuse(KERF_INVALID_SHAPE, "layout");
  if (tensor.data == nullptr && given.bytes != 0) {
    fail(KERF_INVALID_ARGUMENT, side_, " ", tensor.logical, " is not empty, but its data is null");
  }
  if (compiled.host_scalar) {
    if (tensor.device.kind == KERF_ENGINE_CPU) return;
    fail(KERF_INVALID_ARGUMENT, side_, " ", tensor.logical, " is in the memory of ", tensor.device,
         ", but was compiled as a host scalar");
  }
  if (device != nullptr && tensor.device != *device) {
    fail(KERF_INVALID_ARGUMENT, side_, " ", tensor.logical, " belongs to the engine ",
         tensor.device, ", but the partition was compiled for ", *device);
  }
}

void PortList::match(GivenTensors tensors, const Device* device, std::vector<std::byte*>& addresses,
                     std::vector<uint8_t>& given) const {
  grow(addresses, size());
  grow(given, size());
  if (match_in_order(tensors, formats_, device, addresses.data())) return;
  std::fill_n(given.begin(), size(), 0);
  for (size_t position = 0; position < tensors.size(); ++position) {
    const kerf_tensor* tensor = tensors[position];
    if (tensor == nullptr) fail(KERF_INVALID_ARGUMENT, "`", side_, "s[", position, "]` is null");
    const size_t port = port_of(*tensor, position);
    if (std::exchange(given[port], 1) != 0) {
      fail(KERF_INVALID_ARGUMENT, side_, " tensor ", tensor->format.id, " is given twice");
    }
    check(*tensor, port, device);
    addresses[port] = tensor->data;
  }
  if (tensors.size() == size()) return;
  const size_t missing = std::ranges::find(given, 0) - given.begin();
  fail(KERF_INVALID_ARGUMENT, side_, " tensor ", formats_[missing].id, " is missing");
}

Ports::Ports(const std::vector<LogicalTensor>& input_ports,
             const std::vector<LogicalTensor>& output_ports, const std::vector<PortPair>& in_place,
             std::vector<int> written_inputs)
    : inputs(input_ports, "input"),
      outputs(output_ports, "output"),
      paired_output_(inputs.size()),
      written_inputs_(std::move(written_inputs)) {
  for (const PortPair& pair : in_place) paired_output_[pair.input] = pair.output;
}

void Ports::bind(GivenTensors given_inputs, GivenTensors given_outputs,
                 std::span<std::byte> scratch, const Device* device, Arguments& arguments) const {
  inputs.match(given_inputs, device, arguments.inputs, arguments.given);
  outputs.match(given_outputs, device, arguments.outputs, arguments.given);
  check_overlaps(scratch, arguments);
}

const kerf_logical_tensor& Ports::described(uint64_t id) const {
  for (const PortList* list : {&inputs, &outputs}) {
    if (const std::optional<size_t> port = list->find(id)) return list->described()[*port];
  }
  fail(KERF_INVALID_ARGUMENT, "tensor ", id, " is not a port of what was compiled");
}

std::string Ports::describe(const Extent& extent) const {
  if (extent.input >= 0)
    return concat("the assigned input tensor ", inputs.format(extent.input).id);
  if (extent.output == Extent::kScratch) return "the scratch";
  return concat("output tensor ", outputs.format(extent.output).id);
}

void Ports::check_overlaps(std::span<std::byte> scratch, Arguments& arguments) const {
  std::vector<Extent>& written = arguments.written;
  written.clear();
  written.reserve(outputs.size() + written_inputs_.size() + 1);
  for (size_t port = 0; port < outputs.size(); ++port) {
    const size_t bytes = outputs.format(port).bytes;
    if (bytes != 0) written.push_back(extent_of(arguments.outputs[port], bytes, port));
  }
  for (const int port : written_inputs_) {
    const std::optional<int> pair = paired_output_[port];
    const size_t bytes = inputs.format(port).bytes;
    if (bytes == 0 || (pair && arguments.outputs[*pair] == arguments.inputs[port])) continue;
    written.push_back(extent_of(arguments.inputs[port], bytes, Extent::kScratch));
    written.back().input = port;
  }
  if (!scratch.empty()) {
    written.push_back(extent_of(scratch.data(), scratch.size(), Extent::kScratch));
  }
  std::ranges::sort(written, {}, &Extent::begin);
  for (size_t i = 1; i < written.size(); ++i) {
    if (written[i].begin >= written[i - 1].end) continue;
    fail(KERF_INVALID_ARGUMENT, describe(written[i - 1]), " overlaps ", describe(written[i]));
  }

  for (size_t port = 0; port < inputs.size(); ++port) {
    const Extent read = extent_of(arguments.inputs[port], inputs.format(port).bytes, 0);
    const auto next = std::ranges::upper_bound(written, read.begin, {}, &Extent::end);
    if (read.begin == read.end || next == written.end() || next->begin >= read.end) continue;
    if (std::cmp_equal(next->input, port)) continue;
    // A pair has one size, so the input then overlaps nothing else.
    if (paired_output_[port] == next->output && next->begin == read.begin) continue;
    fail(KERF_INVALID_ARGUMENT, describe(*next), " overlaps input tensor ", inputs.format(port).id,
         "; only the two tensors of an in-place pair may share memory, at the same address");
  }
}

}  // namespace kerf::impl
