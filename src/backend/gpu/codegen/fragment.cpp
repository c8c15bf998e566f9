#include "backend/gpu/codegen/fragment.hpp"

namespace kerf::impl::gpu {
namespace {

using enum DataType;
using Use = Writer::Use;

int64_t stride_between(const View& view, Lanes lanes) {
  return lanes.count == 1 ? 0 : view.strides[lanes.axis];
}

// How many lanes lie together, at a multiple of their count from the buffer's start.
int64_t aligned_run(const View& view, Lanes lanes) {
  if (view.is_index() || stride_between(view, lanes) != 1) return 1;
  int64_t run = power_of_two_in(view.offset, std::min(lanes.count, vector_lanes(view.type)));
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (axis != lanes.axis) run = power_of_two_in(view.strides[axis], run);
  }
  return run;
}

// How many lanes one aligned access can move. Several accesses must each fill whole words.
int64_t access_unit(const Writer& writer, const View& view, Lanes lanes) {
  if (!writer.generator().aligned && !Generator::is_scratch(view.buffer)) return 1;
  const int64_t unit = aligned_run(view, lanes);
  return unit == lanes.count || unit * bits_of(view.type) >= 32 ? unit : 1;
}

int64_t words_for(DataType type, int64_t count) { return ceil_div(count * bits_of(type), 32); }

std::string address(const std::string& pointer, DataType type, const std::string& offset) {
  return fill(bits_of(type) == 4 ? "$ + (($) >> 1)" : "$ + ($)", pointer, offset);
}

std::string encode(DataType type, const std::string& value) {
  if (type == f32) return fill("as_uint($)", value);
  if (type == boolean) return fill("(u32)($ != 0.0f)", value);
  if (is_wide_integer(type)) return fill("(u$)$", bits_of(type), value);
  if (is_quantized(type)) return fill("((u32)(s32)$ & $)", value, (1 << bits_of(type)) - 1);
  return fill("encode_$($)", to_text(type), value);
}

}  // namespace

const char* value_type(Domain domain) { return domain == Domain::real ? "float" : "s64"; }

int64_t vector_lanes(DataType type) { return kVectorBytes * 8 / bits_of(type); }

Fragment::Fragment(Writer& writer, View view, Lanes lanes, int64_t steps)
    : writer_(&writer),
      view_(std::move(view)),
      stride_(stride_between(view_, lanes)),
      count_(stride_ == 0 ? 1 : lanes.count),
      unit_(access_unit(writer, view_, lanes)),
      name_(writer.fresh_name("r")) {
  if (view_.is_index()) {
    writer.line("Index $[$];", name_, steps);
  } else if (is_packed()) {
    writer.line("u32 $[$][$];", name_, steps, words_for(view_.type, count_));
  } else {
    writer.line("$ $[$][$];", view_.type == s64 ? "u64" : "u32", name_, steps, count_);
  }
}

void Fragment::load(const Coordinates& coordinates, const std::string& step) const {
  Writer& w = *writer_;
  if (view_.is_index()) return w.line("$[$] = $;", name_, step, w.offset(view_, coordinates));
  const std::string pointer = w.pointer(view_, Use::read, is_packed());
  const std::string first = w.let(w.offset(view_, coordinates));
  const int bits = bits_of(view_.type);
  if (is_packed()) {
    for (int64_t lane = 0; lane < count_; lane += unit_) {
      w.line("load_$($ + $, $);", unit_ * bits, words(step), lane * bits / 32,
             address(pointer, view_.type, fill("$ + $", first, lane)));
    }
    return;
  }
  const std::string offset = count_ == 1 ? first : fill("$ + (Index)e * $", first, stride_);
  const std::string shift = bits == 4 ? fill(" >> (($) & 1) * 4", offset) : "";
  const std::string element = fill("*($)$", address(pointer, view_.type, offset), shift);
  if (count_ == 1) return w.line("$[0] = $;", words(step), element);
  w.line("UNROLL for (s32 e = 0; e < $; ++e) $[e] = $;", count_, words(step), element);
}

std::string Fragment::bits(const std::string& lane, const std::string& step) const {
  const std::string array = words(step);
  const int size = bits_of(view_.type);
  if (!is_packed() || size == 32) return fill("$[$]", array, count_ == 1 ? "0" : lane);
  if (size == 64) return fill("($[2 * $] | (u64)$[2 * $ + 1] << 32)", array, lane, array, lane);
  return fill("($[$ / $] >> $ % $ * $)", array, lane, 32 / size, lane, 32 / size, size);
}

std::string Fragment::value(const std::string& lane, const std::string& step) const {
  if (view_.is_index()) return fill("(s64)($[$] + (Index)$ * $)", name_, step, lane, stride_);
  if (is_quantized(view_.type)) return value_minus("0.0f", lane, step);
  const std::string raw = bits(lane, step);
  if (view_.type == f32) return fill("as_float($)", raw);
  if (view_.type == boolean) return fill("(($ & 255) != 0 ? 1.0f : 0.0f)", raw);
  if (is_wide_integer(view_.type)) return fill("(s64)(s$)$", bits_of(view_.type), raw);
  return fill("decode_$($)", to_text(view_.type), raw);
}

std::string Fragment::value_minus(const std::string& zero, const std::string& lane,
                                  const std::string& step) const {
  const int64_t sign = -range_of(view_.type).lowest;
  if (bits_of(view_.type) == 8) return fill("decode_byte($, $, $)", bits(lane, step), sign, zero);
  if (!is_packed()) return fill("decode_nibble($, 0, $, $)", bits(lane, step), sign, zero);
  return fill("decode_nibble($[$ / 8], $ % 8, $, $)", words(step), lane, lane, sign, zero);
}

Fragment load(Writer& writer, const View& view, const Coordinates& coordinates, Lanes lanes) {
  Fragment fragment(writer, view, lanes);
  fragment.load(coordinates);
  return fragment;
}

std::string pack(Writer& w, DataType type, const std::string& values, int64_t count) {
  std::string name = w.fresh_name("words");
  const int bits = bits_of(type);
  w.line("u32 $[$] = {0};", name, words_for(type, count));
  if (bits == 64) {
    w.line("UNROLL for (s32 e = 0; e < $; ++e) $[e] = (u32)((u64)$[e / 2] >> e % 2 * 32);",
           2 * count, name, values);
  } else if (bits == 16 && count > 1) {
    w.line("UNROLL for (s32 e = 0; e < $; ++e) $[e] = encode_two_$($[2 * e], $[2 * e + 1]);",
           count / 2, name, to_text(type), values, values);
  } else {
    w.line("UNROLL for (s32 e = 0; e < $; ++e) $[e / $] |= $ << e % $ * $;", count, name, 32 / bits,
           encode(type, values + "[e]"), 32 / bits, bits);
  }
  return name;
}

void store(Writer& w, const View& view, const Coordinates& coordinates, Lanes lanes,
           const std::string& values) {
  const int64_t unit = access_unit(w, view, lanes);
  const std::string pointer = w.pointer(view, Use::write, unit > 1);
  const std::string first = w.let(w.offset(view, coordinates));
  const int bits = bits_of(view.type);
  if (unit > 1) {
    const std::string words = pack(w, view.type, values, lanes.count);
    for (int64_t lane = 0; lane < lanes.count; lane += unit) {
      w.line("store_$($, $ + $);", unit * bits,
             address(pointer, view.type, fill("$ + $", first, lane)), words, lane * bits / 32);
    }
    return;
  }
  // Whole bytes need no alignment, so a kernel has as many launches as its unaligned twin.
  if (bits == 4 && aligned_run(view, lanes) > 1) {
    const std::string words = pack(w, view.type, values, lanes.count);
    return w.line("UNROLL for (s32 e = 0; e < $; ++e) ($)[e] = (u8)($[e / 4] >> e % 4 * 8);",
                  lanes.count / 2, address(pointer, view.type, first), words);
  }
  const std::string offset = fill("$ + (Index)e * $", first, stride_between(view, lanes));
  const std::string place = address(pointer, view.type, offset);
  const std::string element = encode(view.type, values + "[e]");
  w.unrolled("e", lanes.count);
  if (bits == 4) {
    w.store_nibble(offset, place, element);
  } else {
    w.line("*($) = (u$)$;", place, bits, element);
  }
  w.close();
}

void store_one(Writer& writer, const View& view, const Coordinates& coordinates,
               const std::string& value) {
  const std::string name = writer.fresh_name("one");
  writer.line("const $ $[1] = {$};", value_type(domain_of(view.type)), name, value);
  store(writer, view, coordinates, {}, name);
}

}  // namespace kerf::impl::gpu
