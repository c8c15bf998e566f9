#include "patterns/dataflow.hpp"

#include <algorithm>

namespace kerf::impl {

namespace {

constexpr ClassSet kKeepsValues{FusionClass::view, FusionClass::cast};
constexpr ClassSet kReadsQuantized{FusionClass::matmul, FusionClass::convolution,
                                   FusionClass::pool};

bool takes(const OpDataflow& flow, int offer, const Vertex& vertex) {
  return takes_op(*flow.offers[offer], flow.graph, vertex.op);
}

int offer_of(const OpDataflow& flow, OpIndex op, std::vector<std::string>* objections = nullptr) {
  if (const Match* match = flow.claims.match_with(op)) return match->offer;
  for (int offer = 0; offer < std::ssize(flow.offers); ++offer) {
    std::string objection = why_declined(*flow.offers[offer], flow.graph, op);
    if (objection.empty()) return offer;
    if (objections != nullptr) objections->push_back(std::move(objection));
  }
  return kNone;
}

bool kerf_runs(const OpDataflow& flow, OpIndex op, bool nests) {
  const int offer = offer_of(flow, op);
  if (offer != kNone) return !flow.offers[offer]->is_outside;
  return nests && def_of(flow.graph.op(op)).fusion_class == FusionClass::control;
}

void add_vertex(OpDataflow& flow, OpIndex op, FusionClass fusion_class) {
  const int index = flow.size();
  const Match* match = flow.claims.match_with(op);
  if (match != nullptr && match->ops.front() != op) return;
  Vertex vertex{.op = op, .fusion_class = fusion_class};
  vertex.offer = offer_of(flow, op, &vertex.objections);
  for (const TensorIndex input : match != nullptr ? match->inputs : flow.graph.op(op).inputs) {
    const OpIndex source = flow.graph.tensor(input).producer;
    const int producer = source == kNoOp ? kNone : flow.vertex_of[source];
    vertex.producers.push_back(producer);
    if (producer == kNone) continue;
    std::vector<int>& consumers = flow.vertices[producer].consumers;
    if (consumers.empty() || consumers.back() != index) consumers.push_back(index);
    vertex.dequantizes |= kKeepsValues.has(fusion_class) && flow.vertices[producer].dequantizes;
  }
  const auto [first, last] = flow.state.awaited.equal_range(op);
  for (auto entry = first; entry != last; ++entry) {
    const int reader = flow.vertex_of[entry->second];
    std::vector<int>& consumers = flow.vertices[reader].consumers;
    if (!consumers.empty() && consumers.back() == index) continue;
    consumers.push_back(index);
    vertex.awaited.push_back(reader);
  }
  vertex.dequantizes |= fusion_class == FusionClass::dequantize;
  if (match != nullptr) {
    vertex.claim = match->claim;
    vertex.dequantizes = false;
    for (const OpIndex member : match->ops) flow.vertex_of[member] = index;
  }
  flow.vertex_of[op] = index;
  flow.vertices.push_back(std::move(vertex));
}

void place_ends(OpDataflow& flow, std::span<const OpIndex> ends) {
  if (ends.empty()) return;
  // By tensor: its producer, or else its first reader.
  std::vector<int> home(flow.graph.tensor_count(), kNone);
  for (int vertex = flow.size() - 1; vertex >= 0; --vertex) {
    const GraphOp& op = flow.graph.op(flow.vertices[vertex].op);
    for (const TensorIndex tensor : op.inputs) home[tensor] = vertex;
    for (const TensorIndex tensor : op.outputs) home[tensor] = vertex;
  }
  for (const auto& [assign, host] : flow.state.hosts) {
    for (const TensorIndex tensor : flow.graph.op(assign).inputs) {
      if (home[tensor] == kNone) home[tensor] = flow.vertex_of[host];
    }
  }
  for (const OpIndex end : ends) {
    int& vertex = home[flow.graph.op(end).inputs.front()];
    if (vertex == kNone) {
      vertex = flow.size();
      add_vertex(flow, end, FusionClass::end);
    }
    flow.vertex_of[end] = vertex;
  }
}

// An integer kernel needs the Dequantize of its operand, even if a preferred back end takes that.
void keep_dequantization_with_anchors(OpDataflow& flow) {
  std::vector<bool> wants_it(flow.size());
  for (int index = flow.size() - 1; index >= 0; --index) {
    Vertex& vertex = flow.vertices[index];
    if (flow.stays_alone(index)) continue;
    wants_it[index] = kReadsQuantized.has(vertex.fusion_class);
    if (!vertex.dequantizes) continue;
    const auto reader = std::ranges::find_if(vertex.consumers, [&](int consumer) {
      return wants_it[consumer] && takes(flow, flow.vertices[consumer].offer, vertex);
    });
    if (reader == vertex.consumers.end()) continue;
    vertex.offer = flow.vertices[*reader].offer;
    wants_it[index] = true;
  }
}

}  // namespace

OpDataflow::OpDataflow(const Graph& whole, std::span<const Offer* const> offered, bool nests,
                       bool singly)
    : graph(whole),
      offers(offered),
      claims(whole, offered, singly),
      state(plan_state(whole, [&](OpIndex op) { return kerf_runs(*this, op, nests); })),
      order(state.order),
      vertex_of(whole.op_count(), kNone) {
  vertices.reserve(order.size());
  std::vector<OpIndex> ends;
  for (const OpIndex op : order) {
    const FusionClass fusion_class = def_of(graph.op(op)).fusion_class;
    if (fusion_class == FusionClass::end) {
      ends.push_back(op);
    } else if (const auto host = state.hosts.find(op); host != state.hosts.end()) {
      vertex_of[op] = vertex_of[host->second];
    } else {
      add_vertex(*this, op, fusion_class);
    }
  }
  place_ends(*this, ends);
  keep_dequantization_with_anchors(*this);
}

std::vector<Edge> OpDataflow::edges() const {
  std::vector<Edge> result;
  for (int from = 0; from < size(); ++from) {
    for (const int to : vertices[from].consumers) result.push_back({from, to});
  }
  return result;
}

bool OpDataflow::stays_alone(int vertex) const {
  const Vertex& it = vertices[vertex];
  return it.offer == kNone || it.claim != nullptr || !offers[it.offer]->merges_ops;
}

std::string OpDataflow::refusal(int vertex) const {
  const GraphOp& op = graph.op(vertices[vertex].op);
  if (vertices[vertex].fusion_class == FusionClass::wildcard) {
    return concat(op, " stands for an op that the caller runs");
  }
  std::string text = concat("no back end takes ", op);
  for (const Offer* offer : offers) {
    // The kernels of custom ops have nothing to say about other ops.
    if (!offer->merges_ops && vertices[vertex].fusion_class != FusionClass::custom) continue;
    text += concat("; ", offer->backend, ": ", why_declined(*offer, graph, vertices[vertex].op));
  }
  if (const std::string why = claims.why_declined(vertices[vertex].op); !why.empty()) {
    text += "; " + why;
  }
  return text;
}

void OpDataflow::list_misses(OpIndex op, std::vector<Miss>& misses) const {
  const Vertex& vertex = vertices[vertex_of[op]];
  // An End or an Assign only follows the op whose vertex it shares.
  if (vertex.op != op && claims.match_with(op) == nullptr) return;
  const auto [first, last] = claims.near_misses_of(op);
  for (int offer = 0; offer < vertex.offer; ++offer) {
    const size_t before = misses.size();
    const auto add = [&](kerf_rule rule, std::string text, bool is_offers_answer = false) {
      misses.push_back(
          {graph.op(op).id, offers[offer]->backend, rule, std::move(text), is_offers_answer});
    };
    for (auto entry = first; entry != last; ++entry) {
      if (entry->second.offer == offer) add(entry->second.rule, entry->second.text);
    }
    if (misses.size() != before) continue;
    if (offer < std::ssize(vertex.objections)) {
      add(KERF_RULE_DECLINED, vertex.objections[offer], true);
    } else if (vertex.claim != nullptr) {
      add(KERF_RULE_DECLINED, why_declined(*offers[offer], graph, op), true);
    } else if (offer == std::ssize(vertex.objections)) {
      add(KERF_RULE_TAKEN,
          "dequantisation stays with the matmul, convolution or pool that reads it");
    }
  }
}

}  // namespace kerf::impl
