// Checks an execution's tensors against the ports of a compiled partition.
#pragma once

#include <kerf/kerf.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "compiler/in_place.hpp"
#include "interface/tensor.hpp"

namespace kerf::impl {

// Bytes that an execution writes.
struct Extent {
  static constexpr int kScratch = -1;
  uintptr_t begin = 0;
  uintptr_t end = 0;
  int output = kScratch;
  int input = -1;  // that an Assign writes into, in place of an output
};

// The working memory of the checks. It only grows, so an array may be longer than it need be.
struct Arguments {
  std::vector<std::byte*> inputs;  // by port
  std::vector<std::byte*> outputs;
  std::vector<uint8_t> given;
  std::vector<Extent> written;
};

using GivenTensors = std::span<const kerf_tensor* const>;

// The inputs or the outputs.
class PortList {
 public:
  PortList(const std::vector<LogicalTensor>& ports, const char* side);

  size_t size() const { return formats_.size(); }
  const TensorFormat& format(size_t port) const { return formats_[port]; }
  const std::vector<kerf_logical_tensor>& described() const { return described_; }
  std::optional<size_t> find(uint64_t id) const;

  // Puts each tensor's address at its port.
  void match(GivenTensors tensors, const Device* device, std::vector<std::byte*>& addresses,
             std::vector<uint8_t>& given) const;

 private:
  size_t port_of(const kerf_tensor& tensor, size_t position) const;
  void check(const kerf_tensor& tensor, size_t port, const Device* device) const;

  const char* side_;
  std::vector<TensorFormat> formats_;
  std::vector<kerf_logical_tensor> described_;
  std::vector<std::pair<uint64_t, size_t>> by_id_;
};

class Ports {
 public:
  Ports(const std::vector<LogicalTensor>& input_ports,
        const std::vector<LogicalTensor>& output_ports, const std::vector<PortPair>& in_place,
        std::vector<int> written_inputs = {});

  // Fills in the addresses. Nothing that is written may overlap anything else, but for a pair.
  // The device is null if the caller has checked where each tensor is.
  void bind(GivenTensors given_inputs, GivenTensors given_outputs, std::span<std::byte> scratch,
            const Device* device, Arguments& arguments) const;

  // Throws if no port has this id.
  const kerf_logical_tensor& described(uint64_t id) const;

  const PortList inputs;
  const PortList outputs;

 private:
  void check_overlaps(std::span<std::byte> scratch, Arguments& arguments) const;
  std::string describe(const Extent& extent) const;

  std::vector<std::optional<int>> paired_output_;  // of each input
  std::vector<int> written_inputs_;
};

}  // namespace kerf::impl
