#include "executable/shared_code.hpp"

#include <unordered_map>
#include <utility>

#include "ops/symbols.hpp"

namespace kerf::impl {
namespace {

// Which outputs are wanted, and every number that a symbol may have given.
std::vector<int64_t> numbers_of(const Subgraph& concrete, const Subgraph& declared) {
  std::vector<int64_t> numbers;
  auto wanted = concrete.outputs.begin();
  for (const LogicalTensor& output : declared.outputs) {
    numbers.push_back(wanted != concrete.outputs.end() && wanted->id == output.id ? 1 : 0);
    wanted += numbers.back();
  }
  if (!has_symbols(declared)) return numbers;
  const auto append = [&](const auto& more) {
    numbers.insert(numbers.end(), more.begin(), more.end());
  };
  for (const Op& op : concrete.ops) {
    for (const auto& [name, value] : op.attrs) append(integers_of(value));
    for (const LogicalTensor& tensor : op.inputs) append(tensor.dims);
    for (const LogicalTensor& tensor : op.outputs) append(tensor.dims);
  }
  return numbers;
}

}  // namespace

CodeSlot::Code CodeSlot::find_or_compile(const CompileRequest& request, const Subgraph& declared) {
  Key key{&request.backend, request.backend.target(), {}, numbers_of(request.subgraph, declared)};
  for (const std::span<const LogicalTensor> side : {request.inputs, request.outputs}) {
    for (const LogicalTensor& port : side) key.ports.emplace_back(port).id = 0;
  }
  {
    const std::scoped_lock lock(mutex_);
    if (Code found{key == key_ ? latest_.lock() : nullptr, true}; found.compiled) return found;
  }
  std::shared_ptr<const Compiled> compiled = compile(request);
  const std::scoped_lock lock(mutex_);
  key_ = std::move(key);
  latest_ = compiled;
  return {std::move(compiled)};
}

std::shared_ptr<CodeSlot> CodeSlots::slot_for(Subgraph subgraph) {
  std::unordered_map<uint64_t, uint64_t> numbers;
  const auto renumber = [&](std::vector<LogicalTensor>& tensors) {
    for (LogicalTensor& tensor : tensors) {
      tensor.id = numbers.emplace(tensor.id, numbers.size()).first->second;
      substitute(tensor, {});
    }
  };
  renumber(subgraph.inputs);
  for (Op& op : subgraph.ops) {
    if (has_symbolic_attributes(op)) op = with_sample_sizes(std::move(op));
    renumber(op.inputs);
    renumber(op.outputs);
  }
  renumber(subgraph.outputs);
  std::string form = canonical_text(subgraph);
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<CodeSlot>& slot = by_form_[std::move(form)];
  if (slot == nullptr) slot = std::make_shared<CodeSlot>();
  return slot;
}

}  // namespace kerf::impl
