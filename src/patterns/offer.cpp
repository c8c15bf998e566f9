#include "patterns/offer.hpp"

namespace kerf::impl {

std::string why_declined(const Offer& offer, const Graph& graph, OpIndex op) {
  using enum FusionClass;
  const FusionClass fusion_class = def_of(graph.op(op)).fusion_class;
  if (fusion_class == control || fusion_class == wildcard) return "no back end compiles such ops";
  if (is_barred(offer, graph.op(op))) return offer.bars(graph.op(op));
  if (offer.is_outside && (fusion_class == assign || fusion_class == end)) {
    return "it is left to the engine's own back end";
  }
  if (!offer.is_outside && fusion_class == custom) return "it is a custom op";
  return offer.declines ? offer.declines(graph, graph.op(op)) : "";
}

}  // namespace kerf::impl
