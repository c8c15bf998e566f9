#include "reference/call.hpp"

#include "data/random.hpp"
#include "reference/evaluate.hpp"

namespace benchdnn {

// Each addition rounds the running sum, and those errors add up like a random walk.
Slack Slack::of_sum(int64_t terms, double term) {
  const double root = std::sqrt(static_cast<double>(terms));
  const double growth = 1 + 0.25 * root;
  return {growth, growth * root * term, true};
}

bool Call::takes_liberty(Liberty liberty) const {
  const uint64_t key = random_bits(random_bits(op.id) + static_cast<uint64_t>(liberty));
  return sample >= kFirstFurtherSample && random_bits(key + sample) % 4 == 0;
}

// Equal terms, as a broadcast gives, round alike. Their errors then add up faster than a random
// walk.
Summation Call::summation() const {
  return takes_liberty(Liberty::kSumsInOrder) ? Summation::kF32InOrder : Summation::kExact;
}

const Format& Call::input_format(size_t port) const {
  input(port);
  return format_of(op.inputs[port].type);
}

const Format& Call::output_format() const {
  if (op.outputs.empty()) reject("the output is missing");
  return format_of(op.outputs[0].type);
}

const Array& Call::input(size_t port) const {
  if (!has_input(port)) reject("input ", port, " is missing");
  return inputs[port];
}

Array Call::take(size_t port) {
  Array array = input(port);
  inputs[port] = {};
  return array;
}

Format Call::factor_format(size_t port) const {
  const Format& declared = input_format(port);
  if (math_mode == KERF_MATH_STRICT || declared.type != KERF_TYPE_F32) return declared;
  Format narrow = format_of(math_mode == KERF_MATH_F16 ? KERF_TYPE_F16 : KERF_TYPE_BF16);
  if (math_mode == KERF_MATH_TF32) narrow.fraction_bits = 10;
  return narrow;
}

Array Call::factor(size_t port) {
  const Format narrow = factor_format(port);
  if (narrow.type == input_format(port).type || !imitates()) return input(port);
  // The mode only allows rounding, so one product may round while another does not.
  if (takes_liberty(Liberty::kKeepsF32)) return input(port);
  return map([&](double x) { return round_float(x, narrow); }, input(port));
}

int64_t Call::channel_axis() const {
  return static_cast<int64_t>(input(0).axis(op.choice("data_format", "nxc") == "ncx" ? 1 : -1));
}

Array Call::per_channel(size_t port) const {
  return input(port).along(channel_axis(), input(0).rank());
}

Dims Call::integers(size_t port, const std::string& attribute) const {
  if (!has_input(port)) return op.integers(attribute, Dims{});
  const Array list = input(port).dense();
  return {list.data(), list.data() + list.size()};
}

Dims Call::result_dims(size_t port, const std::string& attribute, size_t rank) const {
  Dims dims = integers(port, attribute);
  // oneDNN writes a shape that was never set as a list of zeros.
  const bool is_open = std::ranges::all_of(dims, [](int64_t dim) { return dim == 0; });
  if (is_open && !op.outputs.empty() && op.outputs[0].has_shape()) dims = op.outputs[0].dims;
  if (dims.size() != rank) reject(attribute, " or the output must give ", rank, " dims");
  return dims;
}

std::function<uint64_t(double)> Call::integer_reader(const Array& a, const Array& b) {
  const auto is_vague = [](double x) { return std::abs(x) >= 0x1p53; };
  const auto has_vague = [&](const Array& array) {
    return *fold(
                {}, 0, [&](double found, double x) { return is_vague(x) ? 1 : found; }, array)
                .data() != 0;
  };
  if ((!has_vague(a) && !has_vague(b)) || !imitates()) return to_bits;
  return [=, key = random_bits(random_bits(op.id) + sample)](double x) {
    if (!is_vague(x)) return to_bits(x);
    const uint64_t bits = random_bits(key ^ std::bit_cast<uint64_t>(x));
    // Small steps are the likely ones, and only steps inward exist at the ends of the range.
    const uint64_t half_gap = uint64_t{1} << (std::ilogb(x) - 53);
    const uint64_t step = (bits % (half_gap + 1)) >> (bits >> 61);
    const bool rises = std::abs(x) == 0x1p63 ? x < 0 : (bits >> 60) % 2 == 0;
    return rises ? to_bits(x) + step : to_bits(x) - step;
  };
}

double wrap(uint64_t bits, const Format& format) {
  const int unused = 64 - format.bits;
  bits <<= unused;
  return format.lowest < 0 ? static_cast<double>(static_cast<int64_t>(bits) >> unused)
                           : static_cast<double>(bits >> unused);
}

Array cast(Call& call, Array array, const Format& from, const Format& to) {
  if (to.type == KERF_TYPE_BOOLEAN) {
    return map([](double x) { return x != 0 ? 1.0 : 0.0; }, std::move(array));
  }
  if (to.is_f8()) {
    const Format& f32 = format_of(KERF_TYPE_F32);
    return call.step_function([&](double x) { return round_float(round_float(x, f32), to); },
                              std::move(array), call.inputs_are_exact);
  }
  if (to.is_float()) return array;
  if (!from.is_float()) {
    const auto bits_of = call.integer_reader(array, array);
    return map([&](double x) { return wrap(bits_of(x), to); }, std::move(array));
  }
  // The largest s64 is not a double, and loads as the power of two above it.
  const double highest = to.type == KERF_TYPE_S64 ? 0x1p63 : to.highest;
  const auto truncate = [&](double x) {
    return std::isnan(x) ? 0 : std::clamp(std::trunc(x), to.lowest, highest);
  };
  return call.step_function(truncate, std::move(array), call.inputs_are_exact);
}

}  // namespace benchdnn
