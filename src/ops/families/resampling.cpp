#include "ops/families/resampling.hpp"

namespace kerf::impl {

Taps make_taps(int64_t size, const std::function<TapList(int64_t)>& taps_at) {
  Taps taps{.starts = Dims(size + 1, 0)};
  for (int64_t position = 0; position < size; ++position) {
    for (const WeightedTap& tap : taps_at(position)) {
      taps.positions.push_back(tap.position);
      taps.weights.push_back(tap.weight);
    }
    taps.starts[position + 1] = std::ssize(taps.positions);
  }
  return taps;
}

Taps transposed(const Taps& taps, int64_t size) {
  std::vector<TapList> lists(size);
  for (int64_t position = 0; position + 1 < std::ssize(taps.starts); ++position) {
    for (int64_t entry = taps.starts[position]; entry < taps.starts[position + 1]; ++entry) {
      lists[taps.positions[entry]].push_back({position, taps.weights[entry]});
    }
  }
  return make_taps(size, [&](int64_t position) { return std::move(lists[position]); });
}

void resample_spatial_axes(Lowering& op, const View& source,
                           const std::function<Taps(int, int64_t, int64_t)>& taps_for) {
  if (source.count() == 0 || element_count(op.dims()) == 0) {
    return op.map({}, [](const Terms&) { return 0.0F; });
  }
  const int rank = source.rank();
  const int first_spatial = channel_axis(op.attrs, rank) == 1 ? 2 : 1;
  const Dims order = memory_order(source);
  Resample resample;
  for (const int64_t axis : order) {
    const int number = static_cast<int>(axis) - first_spatial;
    const bool spatial = number >= 0 && number < rank - 2;
    resample.axes.push_back(spatial ? taps_for(number, source.dims[axis], op.dims()[axis])
                                    : Taps());
  }
  const View result = op.builder.resample(permute(source, order), std::move(resample), op.type());
  op.results = {permute(result, inverse_order(order))};
}

}  // namespace kerf::impl
