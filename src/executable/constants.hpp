// Moves the data of bound constants between the host and the engines.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <tuple>
#include <vector>

#include "executable/sites.hpp"

namespace kerf::impl {

// The copies that are in use, so that plans and tied weights share one on each engine.
struct ConstantCopies {
  std::mutex mutex;
  std::map<std::tuple<const std::byte*, size_t, size_t>, std::weak_ptr<const Block>> by_source;
};

// Each call returns when the data has arrived.
class ConstantMover {
 public:
  explicit ConstantMover(Engines engines) : engines_(engines), queues_(engines.size()) {}

  std::shared_ptr<const Block> to_engine(const BoundConstant& constant, size_t engine,
                                         ConstantCopies& copies);
  Block to_host(const BoundConstant& constant, size_t bytes);

 private:
  // Each side is in the memory of that device or of the host.
  void transfer(const Device& device, const Block& to, const std::byte* from);

  Engines engines_;
  std::vector<std::unique_ptr<Queue>> queues_;
};

// Throws unless the constant is where it can be taken from.
void check_source(const BoundConstant& constant, bool is_host_scalar, Engines engines);

}  // namespace kerf::impl
