// Convolution, its transpose and their gradients, as matrix products over the windows.
#include "reference/product.hpp"
#include "reference/window.hpp"

namespace benchdnn {
namespace {

bool is_transposed(const Op& op) { return op.kind.starts_with("ConvTranspose"); }

// The axes of the op's weights in the order [spatial..., wide channels of a group, narrow
// channels].
Dims weights_order(const Op& op, size_t rank) {
  const std::string format = op.choice("weights_format", is_transposed(op) ? "xoi" : "xio");
  Dims order = axes_between(0, rank);
  if (!format.starts_with('x')) std::ranges::rotate(order, order.begin() + 2);
  if ((format.find('o') < format.find('i')) != is_transposed(op)) {
    std::swap(order[rank - 2], order[rank - 1]);
  }
  return order;
}

// Three tensors, of which each op is given two and computes the third.
class Convolution {
 public:
  // `weights_dims` are in the op's format.
  Convolution(Call& call, const Dims& weights_dims, int64_t batch, const Dims& wide,
              const Dims& narrow)
      : call_(call),
        order_(weights_order(call.op, call.input(0).rank())),
        dims_(ordered(weights_dims)),
        window_(call.op, {dims_.begin(), dims_.end() - 2}, wide, narrow),
        batch_(batch),
        groups_(call.op.integer("groups", 1)),
        places_(batch * element_count(window_.narrow)) {
    if (groups_ < 1 || dims_.back() % groups_ != 0) reject("groups must divide the channels");
    wide_width_ = dims_[dims_.size() - 2];
    narrow_width_ = dims_.back() / groups_;
  }

  void give_narrow(const Array& wide, const Array& weights) {
    require(wide, wide_dims());
    const Array filters = filters_of(weights);
    const Array narrow(narrow_dims());
    for_each_band([&](int64_t first, int64_t count) {
      rows_of(narrow, first, count).assign(multiply(gather(wide, first, count), filters));
    });
    give_image(narrow, window_.taps * wide_width_, wide, weights);
  }

  void give_wide(const Array& narrow, const Array& weights) {
    require(narrow, narrow_dims());
    const Array filters = filters_of(weights).with_axis_moved(1, 2);
    const Array wide = Array::full(wide_dims(), 0);
    for_each_band([&](int64_t first, int64_t count) {
      const Array patches = multiply(rows_of(narrow, first, count), filters);
      for_each_tap(wide, patches, first, count, [&](double* image, const double* patch) {
        for (int64_t i = 0; image != nullptr && i < wide_width_; ++i) image[i] += patch[i];
      });
    });
    give_image(wide, window_.taps * narrow_width_, narrow, weights);
  }

  void give_weights(const Array& wide, const Array& narrow) {
    require(wide, wide_dims());
    require(narrow, narrow_dims());
    Array sums = Array::full({groups_, window_.taps * wide_width_, narrow_width_}, 0);
    for_each_band([&](int64_t first, int64_t count) {
      const Array patches = gather(wide, first, count).with_axis_moved(1, 2);
      sums = map(std::plus<>(), multiply(patches, rows_of(narrow, first, count)), sums);
    });
    Dims inverse(order_.size());
    for (int64_t axis = 0; axis < std::ssize(order_); ++axis) inverse[order_[axis]] = axis;
    call_.give(sums.with_axis_moved(0, 1).reshaped(dims_).permuted(inverse),
               Slack::of_sum(places_, wide.root_mean_square() * narrow.root_mean_square()));
  }

 private:
  Array multiply(const Array& a, const Array& b) const {
    return multiply_matrices(a, b, call_.summation());
  }

  Dims ordered(const Dims& weights_dims) const {
    if (weights_dims.size() != order_.size()) reject("the weights' rank is not the input's");
    Dims dims;
    for (const int64_t axis : order_) dims.push_back(weights_dims[axis]);
    return dims;
  }

  Dims wide_dims() const { return image_dims(batch_, window_.wide, groups_ * wide_width_); }
  Dims narrow_dims() const { return image_dims(batch_, window_.narrow, groups_ * narrow_width_); }

  static void require(const Array& image, const Dims& dims) {
    if (image.dims() != dims) reject("the batches or channels of the inputs do not fit each other");
  }

  // [groups, taps and wide channels, narrow channels]
  Array filters_of(const Array& weights) const {
    return weights.permuted(order_)
        .reshaped({window_.taps * wide_width_, groups_, narrow_width_})
        .with_axis_moved(1, 0);
  }

  // [groups, places, narrow channels]
  Array rows_of(const Array& narrow, int64_t first, int64_t count) const {
    return narrow.reshaped({places_, groups_, narrow_width_})
        .sliced(0, first, count)
        .with_axis_moved(1, 0);
  }

  // The patches of a whole image would be many times its size.
  void for_each_band(const std::function<void(int64_t first, int64_t count)>& visit) const {
    const int64_t patch = groups_ * std::max(window_.taps * wide_width_, narrow_width_);
    const int64_t band = 128 * std::max<int64_t>(2, 1024 / (patch + 1));
    for (int64_t first = 0; first < places_; first += band) {
      visit(first, std::min(band, places_ - first));
    }
  }

  // Pairs one group's channels at each tap, in the image (null for padding) and in the patches.
  template <class Visit>
  void for_each_tap(const Array& wide, const Array& patches, int64_t first, int64_t count,
                    const Visit& visit) const {
    const Dims sources = window_.sources(first, count);
    double* patch = patches.data();
    for (int64_t group = 0; group < groups_; ++group) {
      for (const int64_t source : sources) {
        visit(source == Window::kPadding ? nullptr
                                         : wide.data() + (source * groups_ + group) * wide_width_,
              patch);
        patch += wide_width_;
      }
    }
  }

  // [groups, places, taps and wide channels]
  Array gather(const Array& wide, int64_t first, int64_t count) const {
    Array patches({groups_, count, window_.taps * wide_width_});
    for_each_tap(wide, patches, first, count, [&](const double* image, double* patch) {
      for (int64_t i = 0; i < wide_width_; ++i) patch[i] = image == nullptr ? 0 : image[i];
    });
    return patches;
  }

  void give_image(const Array& image, int64_t terms, const Array& source, const Array& weights) {
    Array result = image.with_axis_moved(-1, call_.channel_axis()).dense();
    if (call_.has_input(2) && !call_.op.kind.ends_with("Data")) {
      result = map(std::plus<>(), std::move(result), call_.per_channel(2));
    }
    call_.give(std::move(result),
               Slack::of_sum(terms, source.root_mean_square() * weights.root_mean_square()));
  }

  Call& call_;
  Dims order_;
  Dims dims_;  // of the weights, in that order
  Window window_;
  int64_t batch_;
  int64_t groups_;
  int64_t places_;  // of the narrow side
  int64_t wide_width_ = 0;
  int64_t narrow_width_ = 0;
};

void convolve(Call& call) {
  const Array wide = to_channels_last(call, call.factor(0));
  const Array weights = call.factor(1);
  Convolution(call, weights.dims(), wide.dims()[0], spatial_dims(wide), {})
      .give_narrow(wide, weights);
}

void convolve_backwards(Call& call) {
  const Array narrow = to_channels_last(call, call.factor(0));
  const Array weights = call.factor(1);
  const Dims wide = is_transposed(call.op)
                        ? Dims{}
                        : spatial_dims(call, call.result_dims(2, "dst_shape", narrow.rank()));
  Convolution(call, weights.dims(), narrow.dims()[0], wide, spatial_dims(narrow))
      .give_wide(narrow, weights);
}

void differentiate_weights(Call& call) {
  Array wide = to_channels_last(call, call.factor(0));
  Array narrow = to_channels_last(call, call.factor(1));
  if (is_transposed(call.op)) std::swap(wide, narrow);
  Convolution(call, call.result_dims(2, "weights_shape", wide.rank()), wide.dims()[0],
              spatial_dims(wide), spatial_dims(narrow))
      .give_weights(wide, narrow);
}

}  // namespace

void add_convolution_ops(OpTable& table) {
  table["Convolution"] = table["ConvTransposeBackwardData"] = convolve;
  table["ConvTranspose"] = table["ConvolutionBackwardData"] = convolve_backwards;
  table["ConvolutionBackwardWeights"] = table["ConvTransposeBackwardWeights"] =
      differentiate_weights;
}

}  // namespace benchdnn
