#include "executable/constants.hpp"

#include <algorithm>

namespace kerf::impl {

void ConstantMover::transfer(const Device& device, const Block& to, const std::byte* from) {
  if (to.size() == 0) return;
  if (device == Device()) {
    std::copy_n(from, to.size(), to.data());
    return;
  }
  const size_t index = find_engine(engines_, device).value_or(0);
  std::unique_ptr<Queue>& queue = queues_[index];
  if (queue == nullptr) {
    queue = engines_[index].accelerator->make_queue({}, engines_[index].allocator);
  }
  queue->copy(to.data(), from, to.size());
  queue->wait();
}

Block ConstantMover::to_host(const BoundConstant& constant, size_t bytes) {
  Block block(host_allocator(), bytes);
  transfer(constant.device, block, constant.data);
  return block;
}

std::shared_ptr<const Block> ConstantMover::to_engine(const BoundConstant& constant, size_t engine,
                                                      ConstantCopies& copies) {
  const auto bytes = static_cast<size_t>(byte_size(constant.logical));
  const std::scoped_lock lock(copies.mutex);
  std::weak_ptr<const Block>& known = copies.by_source[{constant.data, bytes, engine}];
  if (std::shared_ptr<const Block> block = known.lock()) return block;
  const Device& device = engines_[engine].device;
  const auto copy = [&] {
    auto block = std::make_shared<const Block>(engines_[engine].allocator, bytes);
    if (device == Device()) {
      transfer(constant.device, *block, constant.data);
    } else if (constant.device == Device() || constant.device == device) {
      transfer(device, *block, constant.data);
    } else {
      transfer(device, *block, to_host(constant, bytes).data());
    }
    return block;
  };
  std::shared_ptr<const Block> block =
      with_context(copy, "cannot copy the constant tensor ", constant.logical.id, " to ", device);
  known = block;
  return block;
}

void check_source(const BoundConstant& constant, bool is_host_scalar, Engines engines) {
  const bool may_be_on_host = is_host_scalar || constant.hold != BoundConstant::Hold::borrowed;
  if (may_be_on_host && constant.device == Device()) return;
  if (!is_host_scalar && find_engine(engines, constant.device)) return;
  fail(KERF_INVALID_ARGUMENT, "the constant ", constant.logical, " is in the memory of ",
       constant.device, ", but must be in that of ",
       is_host_scalar ? to_text(Device()) : names_of(engines));
}

}  // namespace kerf::impl
