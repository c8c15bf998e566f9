// A whole graph that is ready to run, for one set of shapes or for many.
#pragma once

#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "executable/crew.hpp"
#include "executable/plan_cache.hpp"
#include "executable/schedule.hpp"
#include "interface/engine.hpp"

namespace kerf::impl {

// Thread-safe.
class Executable {
 public:
  // Checks the options against the graph, partitions it, and plans unless shapes are still open.
  Executable(Graph graph, std::vector<Engine> engines, ExecutableOptions options);

  // As they were given.
  const Graph& graph() const { return graph_; }
  const ExecutableOptions& options() const { return setting_->options; }
  Engines engines() const { return setting_->engines; }

  const std::vector<Symbol>& symbols() const { return setting_->symbols; }
  const Schedule& schedule() const { return *schedule_; }
  // By ascending id, and complete if the compile is exact.
  std::span<const LogicalTensor> inputs() const { return inputs_.tensors; }
  std::span<const LogicalTensor> outputs() const {
    return std::span(outputs_.tensors).first(output_count_);
  }
  // An output or a tap.
  const LogicalTensor& output(uint64_t id) const {
    return outputs_.tensors[outputs_.port_of(id, 0)];
  }
  CacheStatistics cache_statistics() const { return plans_.statistics(); }

  std::shared_ptr<const ShapePlan> plan(const Shapes& shapes) const;
  // Of all the shapes that it has plans for, with the addresses of the bound constants.
  void for_each_plan(const PlanVisitor& visit) const;
  void prewarm(kerf_stream& stream, const Shapes& shapes) const;
  void run(kerf_stream& stream, GivenTensors inputs, GivenTensors outputs,
           const kerf_run_options& options) const;

 private:
  struct Side {
    const char* name;
    std::vector<LogicalTensor> tensors;
    std::unordered_map<uint64_t, size_t> by_id;

    void add(const LogicalTensor& tensor);
    // `position` is a guess.
    size_t port_of(uint64_t id, size_t position) const;
    // Puts each tensor at its port, and null at the others. The first `needed` ports need one.
    void arrange(GivenTensors given, size_t needed, const kerf_tensor** arranged) const;
    std::vector<const LogicalTensor*> arrange(const std::vector<LogicalTensor>& given) const;
  };

  struct Borrowed {
    uint64_t id = 0;
    uintptr_t begin = 0;
    uintptr_t end = 0;
  };

  void find_ports();
  void bring_constants_home();
  void fix_shapes(const ShapePlan& plan);
  size_t engine_of(const kerf_stream& stream) const;
  size_t engine_of(const kerf_tensor& tensor, size_t position) const;
  // Of the given inputs, then the bound constants, then the outputs.
  std::vector<Home> homes_of(const Shapes& shapes, std::span<const LogicalTensor> outputs) const;
  // `written` is in the order of its addresses.
  void check_borrowed_constants(std::span<const Extent> written) const;
  // Gives one word of the key for each symbol.
  void append_symbols(std::span<const kerf_symbol_value> given, std::vector<int64_t>& key) const;
  PlanCache::Pointer make_plan(std::vector<LogicalTensor> inputs,
                               std::vector<LogicalTensor> outputs, std::span<const Home> homes,
                               SymbolValues& values) const;
  void execute(const ShapePlan& plan, Run run, Workspace& workspace, std::byte* scratch) const;

  Graph graph_;
  std::shared_ptr<Setting> setting_;
  std::unique_ptr<const Schedule> schedule_;
  Side inputs_{"input"};
  Side outputs_{"output"};  // then the taps that are not outputs anyway
  size_t output_count_ = 0;
  std::vector<LogicalTensor> declared_constants_;  // in the order of the options
  std::vector<Borrowed> borrowed_;                 // those of them that have any bytes
  bool shapes_are_fixed_ = false;
  SymbolValues fixed_symbols_;
  mutable PlanCache plans_;
  mutable CrewPool crews_;
};

}  // namespace kerf::impl
