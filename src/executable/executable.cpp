// An executable's ports and plans. How it runs is in run.cpp.
#include "executable/executable.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "compiler/constant_store.hpp"
#include "executable/plan_key.hpp"
#include "ops/symbols.hpp"

namespace kerf::impl {
namespace {

// The given tensor keeps its layout, and takes the graph's property and what else it lacks.
void complete_input(LogicalTensor& given, LogicalTensor declared, const SymbolValues& values,
                    const char* source) {
  const std::string before = any_symbolic(given.dims) ? to_text(given) : "";
  substitute(given, values);
  substitute(declared, values);
  const auto merge_facts = [&] {
    merge_type(given, declared, KERF_INVALID_DATA_TYPE);
    merge_dims(given, declared, KERF_INVALID_SHAPE);
  };
  with_context(merge_facts, source, " and the given input differ");
  given.property = declared.property;
  if (!given.is_complete()) {
    fail(given.has_dims() ? KERF_INVALID_DATA_TYPE : KERF_INVALID_SHAPE, "the input ",
         before.empty() ? to_text(given) : before,
         " needs a type and dims: give them, or leave them to a generalised executable's runs");
  }
  if (given.layout == Layout::any) given.layout = Layout::strided;
  validate(given);
  if (given.layout == Layout::strided) given.strides = concrete_strides(given);
}

void check_same_layout(const LogicalTensor& given, const LogicalTensor& compiled) {
  const TensorFormat a(given);
  const TensorFormat b(compiled);
  for (int i = 0; i < a.rank; ++i) {
    if (a.axes[i].stride == b.axes[i].stride) continue;
    fail(KERF_INVALID_SHAPE, given, " must have the layout that it was compiled with: ", compiled);
  }
}

// Strides in a graph say nothing of other dims than the ones that they came with.
LogicalTensor as_default(LogicalTensor declared) {
  if (!declared.has_dims()) declared.strides.clear();
  return declared;
}

}  // namespace

void Executable::Side::add(const LogicalTensor& tensor) {
  if (by_id.emplace(tensor.id, tensors.size()).second) tensors.push_back(as_default(tensor));
}

size_t Executable::Side::port_of(uint64_t id, size_t position) const {
  if (position < tensors.size() && tensors[position].id == id) return position;
  const auto found = by_id.find(id);
  if (found != by_id.end()) return found->second;
  fail(KERF_INVALID_ARGUMENT, "tensor ", id, " is not an ", name, " of the executable");
}

std::vector<const LogicalTensor*> Executable::Side::arrange(
    const std::vector<LogicalTensor>& given) const {
  std::vector<const LogicalTensor*> arranged(tensors.size());
  for (size_t position = 0; position < given.size(); ++position) {
    const LogicalTensor& tensor = given[position];
    if (std::exchange(arranged[port_of(tensor.id, position)], &tensor) != nullptr) {
      fail(KERF_INVALID_ARGUMENT, name, " tensor ", tensor.id, " is given twice");
    }
  }
  return arranged;
}

Executable::Executable(Graph graph, std::vector<Engine> engines, ExecutableOptions options)
    : graph_(std::move(graph)),
      setting_(std::make_shared<Setting>(std::move(engines), std::move(options), graph_)),
      plans_(*setting_),
      crews_(setting_->engines) {
  find_ports();
  for (OpIndex op = 0; op < graph_.op_count(); ++op) {
    collect_symbols(graph_.described_op(op), setting_->symbols);
  }
  const ExecutableOptions& chosen = setting_->options;
  std::optional<Graph> tapped;
  if (!chosen.taps.empty()) tapped = graph_;
  for (const Tap& tap : chosen.taps) tapped->mark_output(tap.tensor_id);
  schedule_ = std::make_unique<Schedule>(tapped ? *tapped : graph_, *setting_, chosen.nesting_limit,
                                         chosen.constants);
  bring_constants_home();
  if (chosen.generalised && !chosen.shapes) return;
  const PlanCache::Pointer first = plan(chosen.shapes.value_or(Shapes()));
  if (!chosen.generalised) fix_shapes(*first);
}

void Executable::find_ports() {
  std::map<uint64_t, const LogicalTensor*> inputs;
  std::map<uint64_t, const LogicalTensor*> outputs;
  for (TensorIndex index = 0; index < graph_.tensor_count(); ++index) {
    const GraphTensor& tensor = graph_.tensor(index);
    if (tensor.producer == kNoOp) {
      inputs[tensor.facts.id] = &tensor.facts;
    } else if (tensor.marked || tensor.consumers.empty()) {
      outputs[tensor.facts.id] = &tensor.facts;
    }
  }
  for (const BoundConstant& constant : options().constants) {
    const auto found = inputs.find(constant.logical.id);
    if (found == inputs.end()) {
      fail(KERF_INVALID_ARGUMENT, "the constant ", constant.logical,
           " is bound twice, or is not an input of the graph");
    }
    LogicalTensor& declared = declared_constants_.emplace_back(*found->second);
    if (declared.property == Property::variable) declared.property = Property::constant;
    if (!any_symbolic(declared.dims)) {
      LogicalTensor checked = constant.logical;
      complete_input(checked, declared, {}, "the graph");
    }
    inputs.erase(found);
    check_source(constant, declared.property == Property::host_scalar, engines());
  }
  for (const uint64_t id : options().omitted_outputs) outputs.erase(id);
  for (const auto& [id, tensor] : inputs) inputs_.add(*tensor);
  for (const auto& [id, tensor] : outputs) outputs_.add(*tensor);
  output_count_ = outputs.size();

  std::set<std::string_view> names;
  for (const auto& [name, id] : options().taps) {
    const std::optional<TensorIndex> index = graph_.find_tensor(id);
    if (!index || graph_.tensor(*index).producer == kNoOp) {
      fail(KERF_INVALID_ARGUMENT, "the tap \"", name, "\" is on tensor ", id,
           ", which no op of the graph produces");
    }
    if (!names.insert(name).second) {
      fail(KERF_INVALID_ARGUMENT, "two taps have the name \"", name, "\"");
    }
    outputs_.add(graph_.tensor(*index).facts);
  }
}

void Executable::bring_constants_home() {
  const std::unordered_map<uint64_t, size_t> readers = schedule_->first_readers();
  ConstantMover mover(engines());
  // The caller's addresses mean nothing once this call has returned.
  ConstantCopies copies;
  for (size_t index = 0; index < declared_constants_.size(); ++index) {
    BoundConstant& constant = setting_->options.constants[index];
    const size_t bytes = byte_size(constant.logical);
    const auto reader = readers.find(constant.logical.id);
    const size_t engine = reader != readers.end() ? reader->second : 0;
    const bool is_scalar = declared_constants_[index].property == Property::host_scalar;
    const Device home = is_scalar ? Device() : engines()[engine].device;
    using enum BoundConstant::Hold;
    if (constant.hold == copied || (constant.hold == saved && home != Device())) {
      const std::shared_ptr<const Block> block =
          is_scalar ? std::make_shared<const Block>(mover.to_host(constant, bytes))
                    : mover.to_engine(constant, engine, copies);
      constant = {constant.logical, block->data(), block, home};
    } else if (constant.owner == nullptr && bytes != 0) {
      const auto begin = reinterpret_cast<uintptr_t>(constant.data);
      borrowed_.push_back({constant.logical.id, begin, begin + bytes});
    }
  }
}

std::vector<Home> Executable::homes_of(const Shapes& shapes,
                                       std::span<const LogicalTensor> outputs) const {
  std::unordered_map<uint64_t, size_t> located;
  for (const auto& [id, engine] : shapes.locations) {
    if (!inputs_.by_id.contains(id) && !outputs_.by_id.contains(id)) {
      fail(KERF_INVALID_ARGUMENT, "tensor ", id,
           " has a location, but is not a port of the executable");
    }
    if (located.emplace(id, engine).first->second != engine) {
      fail(KERF_INVALID_ARGUMENT, "tensor ", id, " has two locations");
    }
  }
  if (shapes_are_fixed_ && options().shapes) {
    for (const auto& [id, engine] : options().shapes->locations) located.emplace(id, engine);
  }
  std::vector<Home> homes;
  for (const LogicalTensor& input : inputs_.tensors) {
    homes.push_back({input.property == Property::host_scalar ? 0 : located[input.id]});
  }
  for (const BoundConstant& constant : options().constants) {
    homes.push_back({find_engine(engines(), constant.device).value_or(0),
                     constant.hold != BoundConstant::Hold::borrowed ? &constant : nullptr});
  }
  for (const LogicalTensor& output : outputs) homes.push_back({located[output.id]});
  return homes;
}

void Executable::fix_shapes(const ShapePlan& plan) {
  std::copy_n(plan.body->inputs.begin(), inputs_.tensors.size(), inputs_.tensors.begin());
  std::copy_n(plan.body->outputs.begin(), output_count_, outputs_.tensors.begin());
  for (const auto& [name, value] : plan.symbols) fixed_symbols_.set(name, value, "the compile");
  shapes_are_fixed_ = true;
}

void Executable::append_symbols(std::span<const kerf_symbol_value> given,
                                std::vector<int64_t>& key) const {
  const size_t first = key.size();
  key.resize(first + symbols().size(), kUnknownDim);
  for (const auto& [name, value] : given) {
    if (name == nullptr) fail(KERF_INVALID_ARGUMENT, "a symbol's name is null");
    const auto found = std::ranges::find(symbols(), std::string_view(name), &Symbol::name);
    if (found == symbols().end()) continue;
    int64_t& word = key[first + (found - symbols().begin())];
    if (value < 0) fail(KERF_INVALID_SHAPE, "the symbol ", name, " cannot be ", value);
    if (word != kUnknownDim && word != value) {
      fail(KERF_INVALID_SHAPE, "the symbol ", name, " has two values: ", word, " and ", value);
    }
    word = value;
  }
}

std::shared_ptr<const ShapePlan> Executable::plan(const Shapes& shapes) const {
  const std::vector<const LogicalTensor*> given_inputs = inputs_.arrange(shapes.inputs);
  const std::vector<const LogicalTensor*> given_outputs = outputs_.arrange(shapes.outputs);
  SymbolValues values = fixed_symbols_;
  std::vector<kerf_symbol_value> given_symbols;
  for (const auto& [name, value] : shapes.symbols) {
    given_symbols.push_back({name.c_str(), value});
    values.set(name, value, "the caller's list");
  }

  std::vector<LogicalTensor> declared = inputs_.tensors;
  std::vector<LogicalTensor> inputs;
  for (size_t port = 0; port < declared.size(); ++port) {
    inputs.push_back(given_inputs[port] != nullptr ? *given_inputs[port] : declared[port]);
  }
  declared.insert(declared.end(), declared_constants_.begin(), declared_constants_.end());
  for (const BoundConstant& constant : options().constants) inputs.push_back(constant.logical);
  values.bind(declared, inputs);
  for (size_t port = 0; port < declared.size(); ++port) {
    complete_input(inputs[port], declared[port], values,
                   shapes_are_fixed_ ? "the exact compile" : "the graph");
    if (shapes_are_fixed_ && port < given_inputs.size()) {
      check_same_layout(inputs[port], declared[port]);
    }
  }
  const std::vector<kerf_symbol_value> known_symbols = list_values(*setting_, values);
  std::vector<LogicalTensor> outputs;
  for (size_t port = 0; port < given_outputs.size(); ++port) {
    const LogicalTensor* given = given_outputs[port];
    if (given == nullptr && port >= output_count_) continue;
    // The one layout of an exact compile is checked against a run's tensors.
    const bool is_fixed = shapes_are_fixed_ && port < output_count_;
    outputs.push_back(given != nullptr && !is_fixed ? *given : outputs_.tensors[port]);
    values.bind({&outputs_.tensors[port], 1}, {&outputs.back(), 1});
    substitute(outputs.back(), values);
  }

  const std::vector<Home> homes = homes_of(shapes, outputs);
  const auto key_for = [&](const std::vector<LogicalTensor>& results,
                           const std::vector<kerf_symbol_value>& symbols) {
    std::vector<int64_t> key;
    for (size_t port = 0; port < given_inputs.size(); ++port) append_port(inputs[port], key);
    for (const LogicalTensor& result : results) append_port(result, key);
    for (size_t port = 0; port < homes.size() && engines().size() > 1; ++port) {
      const bool is_bound = port >= given_inputs.size() && port < inputs.size();
      if (!is_bound) key.push_back(static_cast<int64_t>(homes[port].engine));
    }
    append_symbols(symbols, key);
    return key;
  };
  const std::vector<int64_t> asked = key_for(outputs, known_symbols);
  PlanCache::Pointer chosen = plans_.find(asked);
  const bool is_new = chosen == nullptr;
  if (is_new) chosen = make_plan(inputs, std::move(outputs), homes, values);
  // A run looks for the outputs as they came out, and for no more symbols than it is given.
  const std::vector<LogicalTensor>& results = chosen->body->outputs;
  chosen = plans_.insert({key_for(results, known_symbols), asked, key_for(results, given_symbols)},
                         chosen, is_new);
  if (is_new) plans_.trim();
  return chosen;
}

PlanCache::Pointer Executable::make_plan(std::vector<LogicalTensor> inputs,
                                         std::vector<LogicalTensor> outputs,
                                         std::span<const Home> homes, SymbolValues& values) const {
  std::unique_ptr<const PlannedStage> body =
      schedule_->plan(std::move(inputs), std::move(outputs), homes, values);
  const std::vector<LogicalTensor> unbound(body->inputs.begin(),
                                           body->inputs.begin() + std::ssize(inputs_.tensors));
  std::vector<PortPair> pairs = body->in_place_pairs;
  std::erase_if(pairs, [&](const PortPair& pair) { return pair.input >= std::ssize(unbound); });
  std::vector<kerf_inplace_pair> pair_ids;
  pair_ids.reserve(pairs.size());
  for (const auto& [input, output] : pairs) {
    pair_ids.push_back({unbound[input].id, body->outputs[output].id});
  }
  std::vector<int> written;
  for (const State& state : body->states) {
    written.push_back(static_cast<int>(inputs_.port_of(state.tensor_id, 0)));
  }
  const std::vector<LogicalTensor>& results = body->outputs;
  std::vector<size_t> step_engines;
  step_engines.reserve(body->steps.size());
  for (const PlannedStep& step : body->steps) step_engines.push_back(step.engine);
  return PlanCache::Pointer(
      new ShapePlan{setting_, std::move(body), Ports(unbound, results, pairs, std::move(written)),
                    list_values(*setting_, values), std::move(pair_ids), std::move(step_engines)});
}

void Executable::for_each_plan(const PlanVisitor& visit) const {
  std::vector<std::byte*> inputs(inputs_.tensors.size());
  for (const BoundConstant& constant : options().constants) inputs.push_back(constant.data);
  for (const PlanCache::Pointer& each : plans_.all())
    each->body->for_each_plan(inputs.data(), visit);
}

}  // namespace kerf::impl
