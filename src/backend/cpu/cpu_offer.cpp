#include "backend/cpu/cpu_backend.hpp"
#include "patterns/offer.hpp"

namespace kerf::impl {

// Every op lowers to nodes that the CPU runs, so it declines nothing.
const Offer& cpu_offer() {
  // Never destroyed, like the back end.
  static const auto* const offer = new Offer{.backend = "cpu", .patterns = standard_patterns()};
  return *offer;
}

}  // namespace kerf::impl
