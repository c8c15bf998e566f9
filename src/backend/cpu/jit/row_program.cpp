#include "backend/cpu/jit/row_program.hpp"

#include <algorithm>

#include "ir/reductions.hpp"

namespace kerf::impl::cpu::jit {
namespace {

// A value that takes more operations than this is kept for later loops instead of made again.
constexpr int kCheapCost = 4;
constexpr int kMostCopies = 4;

bool assign_registers(Section& section) {
  const std::vector<Operation>& operations = section.body.operations();
  std::vector<size_t> last_use(operations.size(), 0);
  for (size_t at = 0; at < operations.size(); ++at) {
    last_use[at] = at;
    for (const Value& arg : operations[at].args) {
      if (arg.place == Value::Place::result) last_use[arg.number] = at;
    }
  }
  std::vector<int> free;
  for (size_t at = 0; at < operations.size(); ++at) {
    for (const Value& arg : operations[at].args) {
      if (arg.place != Value::Place::result || last_use[arg.number] != at) continue;
      free.push_back(section.registers[arg.number]);
      last_use[arg.number] = SIZE_MAX;
    }
    if (free.empty()) free.push_back(section.register_count++);
    section.registers.push_back(free.back());
    if (last_use[at] != at) free.pop_back();
  }
  const int per_copy = section.register_count + static_cast<int>(section.identities.size());
  // Powers of two divide the widths of tiles and most rows.
  section.copies = section.is_loop ? kMostCopies : 1;
  while (section.copies * per_copy > kRegisters) section.copies /= 2;
  return section.copies > 0;
}

class Planner {
 public:
  Planner(const Expr& expr, const std::vector<Port>& ports, RowProgram& program)
      : expr_(expr),
        ports_(ports),
        first_output_(ports.size() - expr.results.size()),
        program_(program),
        terms_(expr.code.size()) {
    for (TermId term = 0; term < expr.size(); ++term) classify(term);
  }

  bool plan() {
    // A single column may have any stride, and is not worth a loop.
    for (size_t port = first_output_; port < ports_.size(); ++port) {
      if (ports_[port].access.col_stride == 0 && terms_[expr_.results[port - first_output_]].varies)
        return false;
    }
    const int last = std::ranges::max(terms_, {}, &Facts::level).level;
    for (int level = 0; level <= last; ++level) {
      if (!add_uniform_section(level) || !add_loop(level, level == last)) return false;
    }
    Section& section = begin_section();
    store_outputs(section.body, false);
    return assign_registers(section);
  }

 private:
  struct Facts {
    bool varies = false;  // along a row
    int level = 0;        // how many loops must come before it
    int cost = 1;
    int slot = -1;  // uniform or spilled, once it has been stored
  };

  int port_of(TermId term) const {
    return static_cast<int>(expr_[term].opcode == Opcode::input
                                ? expr_[term].immediate
                                : static_cast<int64_t>(first_output_) - 1);
  }

  void classify(TermId term) {
    const Instruction& instruction = expr_[term];
    Facts& facts = terms_[term];
    const int arity = arity_of(instruction.opcode);
    if (arity == 0 && instruction.opcode != Opcode::literal)
      facts.varies = ports_[port_of(term)].access.col_stride != 0;
    const bool is_slow =
        instruction.opcode == Opcode::div ||
        (instruction.opcode >= Opcode::sqrt && instruction.opcode <= Opcode::gelu_tanh);
    if (is_slow) facts.cost += kCheapCost;
    for (int i = 0; i < arity; ++i) {
      const Facts& arg = terms_[instruction.args[i]];
      facts.varies |= arg.varies;
      facts.level = std::max(facts.level, arg.level);
      facts.cost = std::min(facts.cost + (arg.varies ? arg.cost : 0), 2 * kCheapCost);
    }
    if (is_reduction(instruction.opcode)) facts = {.level = facts.level + 1};
  }

  Section& begin_section() {
    values_.assign(terms_.size(), {});
    return program_.sections.emplace_back();
  }

  // The varying terms that the roots need, down to those that `is_given`.
  template <class IsGiven>
  std::vector<bool> closure(const std::vector<TermId>& roots, IsGiven is_given) const {
    std::vector<bool> needed(terms_.size(), false);
    for (const TermId root : roots) needed[root] = true;
    for (TermId term = expr_.size() - 1; term >= 0; --term) {
      if (!terms_[term].varies) needed[term] = false;
      if (!needed[term] || is_given(term)) continue;
      for (int i = 0; i < arity_of(expr_[term].opcode); ++i) needed[expr_[term].args[i]] = true;
    }
    return needed;
  }

  // Memory is read where it is first used, which keeps few registers busy.
  Value use(Body& body, TermId term) {
    const Facts& facts = terms_[term];
    Value& value = values_[term];
    if (value.place != Value::Place::none) return value;
    if (expr_[term].opcode == Opcode::literal) return constant(body, expr_[term].real_literal());
    if (facts.slot < 0) return value = body.add(Kind::load, {}, port_of(term));
    if (facts.varies) return value = body.add(Kind::load_spilled, {}, facts.slot);
    return {Value::Place::uniform, static_cast<uint32_t>(facts.slot), &body};
  }

  void compute(Body& body, TermId term) {
    const int arity = arity_of(expr_[term].opcode);
    std::array<Value, 3> args{};
    for (int i = 0; i < arity; ++i) args[i] = use(body, expr_[term].args[i]);
    if (arity > 0) values_[term] = trace(expr_[term].opcode, args[0], args[1], args[2]);
  }

  void keep_uniform(Body& body, TermId term, Value value) {
    terms_[term].slot = program_.uniform_slots++;
    body.add(Kind::store_uniform, {value}, terms_[term].slot);
    values_[term] = {};
  }

  bool add_uniform_section(int level) {
    Section& section = begin_section();
    for (TermId term = 0; term < expr_.size(); ++term) {
      const Facts& facts = terms_[term];
      if (facts.varies || facts.level != level || facts.slot >= 0 ||
          expr_[term].opcode == Opcode::literal)
        continue;
      compute(section.body, term);
      keep_uniform(section.body, term, use(section.body, term));
    }
    return assign_registers(section);
  }

  void store_outputs(Body& body, bool varying) {
    // All values come first, since an output may lie on an input.
    std::vector<std::pair<int, Value>> stores;
    for (size_t port = first_output_; port < ports_.size(); ++port) {
      const Access& access = ports_[port].access;
      if ((access.col_stride != 0) != varying) continue;
      stores.emplace_back(
          port, prepare_store(use(body, expr_.results[port - first_output_]), access.type));
    }
    for (const auto& [port, value] : stores) body.add(Kind::store, {value}, port);
  }

  bool add_loop(int level, bool is_last) {
    std::vector<TermId> reductions;
    std::vector<TermId> roots;
    std::vector<TermId> later_roots;
    (is_last ? roots : later_roots) = expr_.results;
    for (TermId term = 0; term < expr_.size(); ++term) {
      if (!is_reduction(expr_[term].opcode) || terms_[term].level <= level) continue;
      const bool is_now = terms_[term].level == level + 1;
      if (is_now) reductions.push_back(term);
      (is_now ? roots : later_roots).push_back(expr_[term].args[0]);
    }
    const auto is_spilled = [&](TermId term) { return terms_[term].slot >= 0; };
    const std::vector<bool> now = closure(roots, is_spilled);
    const auto is_dear = [&](TermId term) { return now[term] && terms_[term].cost > kCheapCost; };
    const std::vector<bool> later =
        closure(later_roots, [&](TermId term) { return is_spilled(term) || is_dear(term); });

    Section& loop = begin_section();
    loop.is_loop = true;
    for (TermId term = 0; term < expr_.size(); ++term) {
      if (!now[term] || is_spilled(term)) continue;
      compute(loop.body, term);
      if (!later[term] || !is_dear(term)) continue;
      terms_[term].slot = program_.spilled_rows++;
      loop.body.add(Kind::store_spilled, {values_[term]}, terms_[term].slot);
    }
    if (is_last) store_outputs(loop.body, true);
    for (const TermId term : reductions) {
      const auto number = static_cast<int>(loop.identities.size());
      loop.identities.push_back(identity_of(expr_[term].opcode));
      const Value part = loop.body.add(
          Kind::mask_tail,
          {use(loop.body, expr_[term].args[0]), constant(loop.body, loop.identities.back())});
      const Value total = loop.body.add(Kind::read_accumulator, {}, number);
      loop.body.add(Kind::write_accumulator, {trace(expr_[term].opcode, total, part, {})}, number);
    }
    return assign_registers(loop) &&
           (reductions.empty() || finish_reductions(reductions, loop.copies));
  }

  bool finish_reductions(const std::vector<TermId>& reductions, int copies) {
    Section& section = begin_section();
    Body& body = section.body;
    const auto count = static_cast<int>(reductions.size());
    for (int number = 0; number < count; ++number) {
      const Opcode opcode = expr_[reductions[number]].opcode;
      Value total = body.add(Kind::read_accumulator, {}, number);
      for (int copy = 1; copy < copies; ++copy) {
        total =
            trace(opcode, total, body.add(Kind::read_accumulator, {}, copy * count + number), {});
      }
      for (int distance = kMaxLanes / 2; distance > 0; distance /= 2) {
        total = trace(opcode, total, body.add(Kind::swap_lanes, {total}, distance), {});
      }
      keep_uniform(body, reductions[number], total);
    }
    return assign_registers(section) && section.register_count + copies * count <= kRegisters;
  }

  const Expr& expr_;
  const std::vector<Port>& ports_;
  size_t first_output_;
  RowProgram& program_;
  std::vector<Facts> terms_;
  std::vector<Value> values_;  // in the section at hand
};

}  // namespace

bool plan_rows(const Expr& expr, const std::vector<Port>& ports, RowProgram& program) {
  return Planner(expr, ports, program).plan();
}

}  // namespace kerf::impl::cpu::jit
