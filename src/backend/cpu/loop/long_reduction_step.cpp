#include "backend/cpu/loop/long_reduction_step.hpp"

#include <algorithm>
#include <cmath>

#include "backend/cpu/loop/tape_rewrites.hpp"
#include "backend/cpu/threads.hpp"
#include "backend/cpu/workspace.hpp"
#include "ir/reductions.hpp"

namespace kerf::impl::cpu {
namespace {

template <class T>
void merge(Opcode opcode, double* totals, const T* parts, int64_t count) {
  for (int64_t i = 0; opcode == Opcode::reduce_sum && i < count; ++i) totals[i] += parts[i];
  for (int64_t i = 0; opcode != Opcode::reduce_sum && i < count; ++i) {
    const double part = parts[i];
    if (opcode == Opcode::reduce_product) {
      totals[i] *= part;
    } else if (std::isnan(part) ||
               (opcode == Opcode::reduce_max ? part > totals[i] : part < totals[i])) {
      totals[i] = part;
    }
  }
}

// A reduction whose argument needs another's result comes in a later pass over the data. Each pass
// folds its blocks in f32 and sums those up in f64, so that the error does not grow with length.
class LongReductionStep final : public Step {
 public:
  LongReductionStep(const Node& node, Blocking blocking, const Machine& machine);
  int64_t workspace_bytes() const { return shared_.bytes() + private_.bytes() * threads_; }
  void run(const Frame& frame) const override;

 private:
  // A tape whose ports are the node's inputs, the reductions' results, then its own outputs.
  struct Pass {
    Tape tape;
    std::vector<size_t> targets;  // the reductions that it folds, or the views that it writes
  };
  // One thread's memory, and the reductions' results for the task at hand.
  struct Context {
    const Frame& frame;
    std::byte* workspace;
    float* results;
  };

  Pass make_pass(const Node& node, Isa isa, const std::vector<TermId>& roots,
                 std::vector<size_t> targets, bool folds) const;
  Extent locate(const Context& context, const Pass& pass, bool folds, int64_t task,
                int64_t part) const;
  void fold(const Context& context, const Pass& pass, int64_t task, int64_t share,
            double* totals) const;
  void publish(const Pass& pass, double* totals, float* results) const;
  void write(const Context& context, int64_t task, int64_t share) const;
  int64_t first_part(int64_t share) const { return blocking_.part_count() * share / shares_; }

  Blocking blocking_;
  int threads_;
  size_t input_count_;
  int64_t shares_ = 1;  // into which each task's parts are split when tasks are few
  int64_t width_ = 0;   // of one reduction's results for one task
  int64_t task_width_ = 0;
  std::vector<TermId> reductions_;
  std::vector<Opcode> opcodes_;
  std::vector<Pass> folds_;
  Pass write_once_;  // the outputs that are the same all along the reduced axes
  Pass write_all_;
  WorkspaceLayout shared_;
  WorkspaceLayout private_;
  Region<double> totals_;
  Region<float> results_;
  Region<float> block_results_;
  Region<Position> views_;
  Region<Position> ports_;
  Region<std::byte> scratch_;
};

LongReductionStep::LongReductionStep(const Node& node, Blocking blocking, const Machine& machine)
    : blocking_(std::move(blocking)), threads_(machine.threads), input_count_(node.inputs.size()) {
  const Expr& expr = node.expr;
  std::vector<int> depth(expr.code.size(), 0);
  for (TermId term = 0; term < expr.size(); ++term) {
    for (int i = 0; i < arity_of(expr[term].opcode); ++i) {
      depth[term] = std::max(depth[term], depth[expr[term].args[i]]);
    }
    if (!is_reduction(expr[term].opcode)) continue;
    ++depth[term];
    reductions_.push_back(term);
    opcodes_.push_back(expr[term].opcode);
  }
  const Extent capacity = blocking_.capacity();
  const Folded folded = blocking_.folded();
  width_ = round_up(folded.cols ? (folded.rows ? 1 : capacity.rows) : capacity.cols, kMaxLanes);
  task_width_ = width_ * std::ssize(reductions_);

  for (int level = 1; level <= std::ranges::max(depth); ++level) {
    std::vector<TermId> roots;
    std::vector<size_t> targets;
    for (size_t i = 0; i < reductions_.size(); ++i) {
      if (depth[reductions_[i]] != level) continue;
      roots.push_back(reductions_[i]);
      targets.push_back(i);
    }
    folds_.push_back(make_pass(node, machine.isa, roots, targets, true));
  }
  for (const bool once : {true, false}) {
    std::vector<TermId> roots;
    std::vector<size_t> targets;
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      bool is_reduced = true;
      for (int axis = 0; axis < node.space.rank(); ++axis) {
        is_reduced &=
            (node.as<Map>()->reduced & axis_bit(axis)) == 0 || node.outputs[i].strides[axis] == 0;
      }
      if (is_reduced != once) continue;
      roots.push_back(expr.results[i]);
      targets.push_back(input_count_ + i);
    }
    if (!roots.empty())
      (once ? write_once_ : write_all_) = make_pass(node, machine.isa, roots, targets, false);
  }

  const int64_t tasks = blocking_.task_count();
  if (tasks % threads_ != 0 && tasks < 8 * int64_t{threads_}) shares_ = threads_;
  const int64_t holders = shares_ > 1 ? tasks : threads_;
  totals_ = shared_.add<double>(holders * shares_ * task_width_);
  results_ = shared_.add<float>(holders * task_width_);
  block_results_ = private_.add<float>(task_width_);
  const auto views = static_cast<int64_t>(blocking_.view_count());
  views_ = private_.add<Position>(views);
  ports_ = private_.add<Position>(views + 2 * std::ssize(reductions_));
  int64_t scratch = std::max(write_once_.tape.scratch_bytes(), write_all_.tape.scratch_bytes());
  for (const Pass& pass : folds_) scratch = std::max(scratch, pass.tape.scratch_bytes());
  scratch_ = private_.add<std::byte>(scratch);
}

LongReductionStep::Pass LongReductionStep::make_pass(const Node& node, Isa isa,
                                                     const std::vector<TermId>& roots,
                                                     std::vector<size_t> targets,
                                                     bool folds) const {
  Expr expr;
  expr.results = expr.import(node.expr, roots, [&](TermId term) {
    const auto number = std::ranges::find(reductions_, term) - reductions_.begin();
    const bool folded_here = folds && std::ranges::find(roots, term) != roots.end();
    if (number == std::ssize(reductions_) || folded_here) return kNoTerm;
    return expr.input(static_cast<int64_t>(input_count_) + number, DataType::f32);
  });
  const Folded folded = blocking_.folded();
  const Port result{{DataType::f32, folded.cols && !folded.rows ? 1 : 0, folded.cols ? 0 : 1},
                    true};
  std::vector<Port> ports;
  for (size_t view = 0; view < input_count_; ++view) ports.push_back(blocking_.port(view));
  ports.insert(ports.end(), reductions_.size(), result);
  for (const size_t target : targets) ports.push_back(folds ? result : blocking_.port(target));
  return {Tape(isa, expr, std::move(ports), blocking_.capacity(),
               {.folded = folded, .contracts = false}),
          std::move(targets)};
}

Extent LongReductionStep::locate(const Context& context, const Pass& pass, bool folds, int64_t task,
                                 int64_t part) const {
  Position* views = views_.in(context.workspace);
  const Extent extent = blocking_.locate(context.frame, task, part, views);
  const auto slot = [&](float* results, size_t reduction) {
    return Position{reinterpret_cast<std::byte*>(results),
                    static_cast<int64_t>(reduction) * width_};
  };
  Position* port = std::copy_n(views, input_count_, ports_.in(context.workspace));
  for (size_t i = 0; i < reductions_.size(); ++i) *port++ = slot(context.results, i);
  for (const size_t target : pass.targets) {
    *port++ = folds ? slot(block_results_.in(context.workspace), target) : views[target];
  }
  return extent;
}

void LongReductionStep::fold(const Context& context, const Pass& pass, int64_t task, int64_t share,
                             double* totals) const {
  float* block_results = block_results_.in(context.workspace);
  std::fill_n(block_results, task_width_, 0.0F);
  for (const size_t i : pass.targets)
    std::fill_n(totals + i * width_, width_, identity_of(opcodes_[i]));
  for (int64_t part = first_part(share); part < first_part(share + 1); ++part) {
    const Extent extent = locate(context, pass, true, task, part);
    pass.tape.run(ports_.in(context.workspace), extent, scratch_.in(context.workspace));
    for (const size_t i : pass.targets) {
      merge(opcodes_[i], totals + i * width_, block_results + i * width_, width_);
    }
  }
}

void LongReductionStep::publish(const Pass& pass, double* totals, float* results) const {
  for (const size_t i : pass.targets) {
    double* total = totals + i * width_;
    for (int64_t share = 1; share < shares_; ++share) {
      merge(opcodes_[i], total, total + share * task_width_, width_);
    }
    std::copy_n(total, width_, results + i * width_);
  }
}

void LongReductionStep::write(const Context& context, int64_t task, int64_t share) const {
  Position* ports = ports_.in(context.workspace);
  std::byte* scratch = scratch_.in(context.workspace);
  if (share == 0 && !write_once_.targets.empty()) {
    const Extent extent = locate(context, write_once_, false, task, 0);
    const Folded folded = blocking_.folded();
    write_once_.tape.run(ports, {folded.rows ? 1 : extent.rows, folded.cols ? 1 : extent.cols},
                         scratch);
  }
  if (write_all_.targets.empty()) return;
  for (int64_t part = first_part(share); part < first_part(share + 1); ++part) {
    write_all_.tape.run(ports, locate(context, write_all_, false, task, part), scratch);
  }
}

void LongReductionStep::run(const Frame& frame) const {
  const int64_t tasks = blocking_.task_count();
  double* totals = totals_.in(frame.workspace);
  const auto context_of = [&](int thread, int64_t holder) {
    return Context{frame, frame.workspace + shared_.bytes() + thread * private_.bytes(),
                   results_.in(frame.workspace) + holder * task_width_};
  };
  if (shares_ == 1) {
    return parallel_ranges(threads_, tasks, [&](int thread, int64_t begin, int64_t end) {
      const Context context = context_of(thread, thread);
      for (int64_t task = begin; task < end; ++task) {
        for (const Pass& pass : folds_) {
          fold(context, pass, task, 0, totals + thread * task_width_);
          publish(pass, totals + thread * task_width_, context.results);
        }
        write(context, task, 0);
      }
    });
  }
  const auto each_share = [&](const auto& work) {
    parallel_ranges(threads_, shares_, [&](int thread, int64_t begin, int64_t end) {
      for (int64_t share = begin; share < end; ++share) {
        for (int64_t task = 0; task < tasks; ++task) work(context_of(thread, task), task, share);
      }
    });
  };
  for (const Pass& pass : folds_) {
    each_share([&](const Context& context, int64_t task, int64_t share) {
      fold(context, pass, task, share, totals + (task * shares_ + share) * task_width_);
    });
    for (int64_t task = 0; task < tasks; ++task) {
      publish(pass, totals + task * shares_ * task_width_, context_of(0, task).results);
    }
  }
  each_share(
      [&](const Context& context, int64_t task, int64_t share) { write(context, task, share); });
}

}  // namespace

Job make_long_reduction_job(const Node& node, Blocking blocking, const Machine& machine) {
  Node contracted = node;
  contract_products(contracted.expr);
  auto step = std::make_unique<LongReductionStep>(contracted, std::move(blocking), machine);
  const auto workspace_bytes = static_cast<size_t>(step->workspace_bytes());
  return {node, "long reduction", std::move(step), workspace_bytes};
}

}  // namespace kerf::impl::cpu
