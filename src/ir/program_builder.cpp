#include "ir/program_builder.hpp"

#include <algorithm>

#include "ir/reductions.hpp"

namespace kerf::impl {
namespace {

// A result follows its largest input, so that a layout is carried from step to step.
Dims preferred_order(const Dims& space, const std::vector<View>& inputs) {
  Dims order = identity_order(space.rank());
  int64_t largest = 0;
  for (const View& input : inputs) {
    const int64_t size = input.is_index() ? 0 : without_broadcast(input).count();
    if (size <= largest) continue;
    largest = size;
    order = memory_order(input);
  }
  return order;
}

TermId stored_term(Expr& expr, Term result, DataType type) {
  const Term term(expr, result.id_in(expr));
  if (is_wide_integer(type)) {
    const Instruction& instruction = expr[term.id_in(expr)];
    const bool fits = instruction.domain == Domain::integer && instruction.opcode == Opcode::input;
    return (fits ? term : convert(term, type)).id_in(expr);
  }
  return convert(term, DataType::f32).id_in(expr);
}

// Reducing no elements gives the identity. The node's space is then empty, so this makes a map of
// its own for the results that are not.
Node fold_empty_reductions(const Node& node, const std::vector<View>& values) {
  Node folded;
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i].count() == 0) continue;
    folded.space = values[i].dims;
    folded.outputs.push_back(values[i]);
    folded.expr.results.push_back(node.expr.results[i]);
  }
  folded.expr.results = folded.expr.import(node.expr, folded.expr.results, [&](TermId term) {
    const Opcode opcode = node.expr[term].opcode;
    return is_reduction(opcode) ? folded.expr.real(identity_of(opcode)) : kNoTerm;
  });
  // The inputs that outlive the pruning are the same all along the reduced axes.
  for (const View& input : node.inputs) {
    folded.inputs.push_back(
        make_view(input.buffer, input.type, folded.space, input.strides, input.offset));
  }
  prune_expression(folded);
  return folded;
}

}  // namespace

View ProgramBuilder::input(int port, DataType type, const Dims& dims, const Dims& strides,
                           bool constant) {
  program_.buffers.push_back({.role = BufferRole::input,
                              .type = type,
                              .elements = element_span(dims, strides),
                              .constant = constant,
                              .port = port});
  return make_view(static_cast<BufferId>(program_.buffers.size() - 1), type, dims, strides);
}

void ProgramBuilder::output(int port, const View& value, const Dims& strides) {
  program_.buffers.push_back({.role = BufferRole::output,
                              .type = value.type,
                              .elements = element_span(value.dims, strides),
                              .port = port});
  const auto buffer = static_cast<BufferId>(program_.buffers.size() - 1);
  copy(value, make_view(buffer, value.type, value.dims, strides));
}

View ProgramBuilder::literal(std::vector<float> values, const Dims& dims) {
  program_.buffers.push_back({.role = BufferRole::literal,
                              .type = DataType::f32,
                              .elements = element_count(dims),
                              .constant = true,
                              .values = std::move(values)});
  return make_view(static_cast<BufferId>(program_.buffers.size() - 1), DataType::f32, dims,
                   dense_strides(dims));
}

View ProgramBuilder::reshape(const View& value, const Dims& dims) {
  if (const std::optional<View> view = try_reshape(value, dims)) return *view;
  const View dense = program_.add_temporary(value.type, value.dims, identity_order(value.rank()));
  copy(value, dense);
  return make_view(dense.buffer, dense.type, dims, dense_strides(dims));
}

View ProgramBuilder::concatenate(const std::vector<View>& parts, int axis) {
  Dims dims = parts.front().dims;
  dims[axis] = 0;
  for (const View& part : parts) dims[axis] = checked_add(dims[axis], part.dims[axis]);
  View whole = program_.add_temporary(parts.front().type, dims, preferred_order(dims, parts));
  int64_t begin = 0;
  for (const View& part : parts) {
    copy(part, slice(whole, axis, begin, part.dims[axis]));
    begin += part.dims[axis];
  }
  return whole;
}

View ProgramBuilder::assemble(const Dims& dims, DataType type, const std::vector<Piece>& pieces) {
  View whole = program_.add_temporary(type, dims, identity_order(dims.rank()));
  for (const Piece& piece : pieces) {
    View place = whole;
    for (int axis = 0; axis < dims.rank(); ++axis) {
      place = slice(place, axis, piece.begin[axis], piece.value.dims[axis]);
      place.strides[axis] *= piece.steps[axis];
    }
    copy(piece.value, place);
  }
  return whole;
}

View ProgramBuilder::map(const Dims& space, const std::vector<View>& inputs, DataType type,
                         const std::function<Term(const Terms&)>& body, Composite composite) {
  const auto one_result = [&](const Terms& terms) { return Terms{body(terms)}; };
  return map_reduce(space, 0, inputs, {{type}}, one_result, composite).front();
}

View ProgramBuilder::generate(const Dims& space, DataType type,
                              const std::function<Term(Expr&)>& body) {
  Node node{.space = space,
            .outputs = {program_.add_temporary(type, space, identity_order(space.rank()))}};
  node.expr.results = {stored_term(node.expr, body(node.expr), type)};
  prune_expression(node);
  program_.nodes.push_back(std::move(node));
  return program_.nodes.back().outputs.front();
}

std::vector<View> ProgramBuilder::map_reduce(const Dims& space, AxisMask reduced,
                                             const std::vector<View>& inputs,
                                             const std::vector<Result>& results,
                                             const std::function<Terms(const Terms&)>& body,
                                             Composite composite) {
  Node node{.primitive = Map{reduced, composite}, .space = space};
  Terms arguments;
  for (const View& input : inputs) {
    arguments.emplace_back(node.expr, node.expr.input(std::ssize(node.inputs), input.type));
    node.inputs.push_back(broadcast(input, space));
  }
  const Terms terms = body(arguments);
  const Dims order = preferred_order(space, node.inputs);
  std::vector<View> values;
  for (size_t i = 0; i < results.size(); ++i) {
    Dims dims = space;
    for (int axis = 0; axis < space.rank(); ++axis) {
      if (results[i].reduced && (reduced & axis_bit(axis)) != 0) dims[axis] = 1;
    }
    values.push_back(program_.add_temporary(results[i].type, dims, order));
    node.expr.results.push_back(stored_term(node.expr, terms[i], results[i].type));
    node.outputs.push_back(broadcast(values.back(), space));
  }
  const auto has_elements = [](const View& value) { return value.count() > 0; };
  if (element_count(space) == 0 && std::ranges::any_of(values, has_elements)) {
    node = fold_empty_reductions(node, values);
  }
  // A composite's inputs keep their numbers.
  if (composite == Composite::none) prune_expression(node);
  program_.nodes.push_back(std::move(node));
  return values;
}

View ProgramBuilder::matmul(const View& source, const View& weights, const View* bias,
                            DataType type) {
  const int rank = std::max(source.rank(), weights.rank());
  Dims batch(rank - 2, 1);
  for (const View* operand : {&source, &weights}) {
    for (int i = 0; i < operand->rank() - 2; ++i) {
      if (operand->dims[i] != 1) batch[rank - operand->rank() + i] = operand->dims[i];
    }
  }
  const auto batched = [&](int64_t rows, int64_t columns) {
    Dims dims = batch;
    dims.insert(dims.end(), {rows, columns});
    return dims;
  };
  const int64_t m = source.dims[source.rank() - 2];
  const int64_t k = source.dims.back();
  const int64_t n = weights.dims.back();
  return add_anchor(MatMul{}, {broadcast(source, batched(m, k)), broadcast(weights, batched(k, n))},
                    batched(m, n), bias, type);
}

View ProgramBuilder::convolution(const View& source, const View& weights, const View* bias,
                                 const Window& window, int64_t groups, const Dims& space,
                                 DataType type) {
  return add_anchor(Convolution{window, groups}, {source, weights}, space, bias, type);
}

View ProgramBuilder::pool(const View& source, const Pool& pool, const Dims& space, DataType type) {
  return add_anchor(pool, {source}, space, nullptr, type);
}

View ProgramBuilder::resample(const View& source, Resample resample, DataType type) {
  Dims space = source.dims;
  for (int axis = 0; axis < space.rank(); ++axis) {
    const Dims& starts = resample.axes[axis].starts;
    if (!starts.empty()) space[axis] = starts.rank() - 1;
  }
  return add_anchor(std::move(resample), {source}, space, nullptr, type);
}

View ProgramBuilder::add_anchor(Primitive primitive, std::vector<View> operands, const Dims& space,
                                const View* bias, DataType type) {
  Node node{.primitive = std::move(primitive), .operands = std::move(operands), .space = space};
  // A sum of no products is 0, and the bias must still be written.
  const bool no_products = node.as<Pool>() == nullptr &&
                           (node.operands[0].count() == 0 || node.operands.back().count() == 0);
  if (no_products) node = {.space = space};
  Term result(node.expr, no_products ? node.expr.real(0) : node.expr.accumulator());
  if (bias != nullptr) result = result + Term(node.expr, node.read(broadcast(*bias, space)));
  node.expr.results = {result.id_in(node.expr)};
  node.outputs = {program_.add_temporary(type, space, identity_order(space.rank()))};
  program_.nodes.push_back(std::move(node));
  return program_.nodes.back().outputs.front();
}

View ProgramBuilder::gather(const View& table, const View& indices) {
  const Dims& space = indices.dims;
  if (table.dims.back() == 0) {
    return generate(space, table.type, [](Expr& expr) { return Term(expr, expr.real(0)); });
  }
  return add_without_epilogue(
      Gather{}, {table, indices},
      program_.add_temporary(table.type, space, identity_order(space.rank())));
}

View ProgramBuilder::scatter(const View& base, const View& indices, const View& updates,
                             const Scatter& scatter) {
  if (updates.count() == 0) return base;
  Node node{.primitive = scatter, .operands = {updates, indices}, .space = base.dims};
  node.expr.results = {node.read(base)};
  node.outputs = {program_.add_temporary(base.type, base.dims, memory_order(base))};
  program_.nodes.push_back(std::move(node));
  return program_.nodes.back().outputs.front();
}

View ProgramBuilder::scan(const View& source, const Scan& scan) {
  return add_without_epilogue(
      scan, {source}, program_.add_temporary(source.type, source.dims, memory_order(source)));
}

View ProgramBuilder::ranking(const View& source, const Ranking& ranking, int64_t count,
                             DataType type) {
  Dims space = source.dims;
  space.back() = count;
  return add_without_epilogue(ranking, {source},
                              program_.add_temporary(type, space, identity_order(space.rank())));
}

View ProgramBuilder::add_without_epilogue(Primitive primitive, std::vector<View> operands,
                                          const View& result) {
  Node node{.primitive = std::move(primitive),
            .operands = std::move(operands),
            .space = result.dims,
            .outputs = {result}};
  node.expr.results = {
      node.expr.add({.opcode = Opcode::accumulator, .domain = domain_of(result.type)})};
  program_.nodes.push_back(std::move(node));
  return result;
}

void ProgramBuilder::copy(const View& from, const View& to) {
  Node node{.space = from.dims, .outputs = {to}};
  node.expr.results = {node.read(from)};
  program_.nodes.push_back(std::move(node));
}

}  // namespace kerf::impl
