#include "reference/window.hpp"

namespace benchdnn {
namespace {

// Keeps the arithmetic below clear of overflow.
constexpr int64_t kLargestAttribute = INT32_MAX;

// One spatial axis.
class Slide {
 public:
  Slide(const Op& op, size_t axis, int64_t kernel) : op_(op), axis_(axis), kernel_(kernel) {
    if (kernel < 1 || kernel > kLargestAttribute) reject("the kernel is not valid");
    if (op.kind.starts_with("ConvTranspose")) output_padding_ = attribute("output_padding", 0);
  }

  int64_t wide_for(int64_t narrow) {
    pad_for(stride_);
    return (narrow - 1) * stride_ + reach() - pad_begin_ - pad_end_ + output_padding_;
  }

  int64_t narrow_for(int64_t wide) {
    wide -= output_padding_;
    if (wide == 0 && op_.choice("auto_pad", "none").starts_with("same")) return 0;
    pad_for(wide - (wide - 1) / stride_ * stride_);
    const int64_t room = wide + pad_begin_ + pad_end_ - reach();
    if (room < 0) reject("the kernel is larger than the padded input");
    const bool rounds_up = op_.choice("rounding_type", "floor") == "ceil";
    return (room + (rounds_up ? stride_ - 1 : 0)) / stride_ + 1;
  }

  Dims sources(int64_t wide, int64_t narrow) const {
    Dims sources(element_count(Dims{narrow, kernel_}));
    for (int64_t i = 0; i < std::ssize(sources); ++i) {
      const int64_t from = i / kernel_ * stride_ + i % kernel_ * dilation_ - pad_begin_;
      sources[i] = from >= 0 && from < wide ? from : Window::kPadding;
    }
    return sources;
  }

  int64_t last_taps(int64_t wide, int64_t narrow) const {
    const int64_t room = wide + pad_begin_ + pad_end_ - (narrow - 1) * stride_;
    return std::clamp<int64_t>((room + dilation_ - 1) / dilation_, 0, kernel_);
  }

 private:
  // The default is also the least value, except that padding may be negative, and then crops.
  int64_t attribute(const std::string& name, int64_t fallback) const {
    const int64_t least = name.starts_with("pads") ? -kLargestAttribute : fallback;
    const Dims values = op_.integers(name, Dims{});
    if (values.empty()) return fallback;
    if (axis_ >= values.size() || values[axis_] < least || values[axis_] > kLargestAttribute) {
      reject(name, ' ', to_text(values), " has no valid value for spatial axis ", axis_);
    }
    return values[axis_];
  }

  int64_t reach() const { return (kernel_ - 1) * dilation_ + 1; }

  // `covered` elements lie at or after the start of the last window.
  void pad_for(int64_t covered) {
    const std::string mode = op_.choice("auto_pad", "none");
    if (mode == "none") {
      pad_begin_ = attribute("pads_begin", 0);
      pad_end_ = attribute("pads_end", 0);
      return;
    }
    const int64_t total = mode == "valid" ? 0 : std::max<int64_t>(reach() - covered, 0);
    pad_end_ = mode == "same_upper" ? (total + 1) / 2 : total / 2;
    pad_begin_ = total - pad_end_;
  }

  const Op& op_;
  size_t axis_;
  int64_t kernel_;
  int64_t stride_ = attribute("strides", 1);
  int64_t dilation_ = attribute("dilations", 1);
  int64_t output_padding_ = 0;
  int64_t pad_begin_ = 0;
  int64_t pad_end_ = 0;
};

}  // namespace

Array to_channels_last(const Call& call, const Array& array) {
  if (array.rank() < 3 || array.rank() != call.input(0).rank()) {
    reject("the images need one rank, with a spatial axis");
  }
  return array.with_axis_moved(call.channel_axis(), -1).dense();
}

Dims spatial_dims(const Array& channels_last) {
  return {channels_last.dims().begin() + 1, channels_last.dims().end() - 1};
}

Dims spatial_dims(const Call& call, const Dims& dims) {
  const auto first = dims.begin() + (call.channel_axis() == 1 ? 2 : 1);
  return {first, first + std::ssize(dims) - 2};
}

Dims image_dims(int64_t batch, Dims spatial, int64_t channels) {
  spatial.insert(spatial.begin(), batch);
  spatial.push_back(channels);
  return spatial;
}

Window::Window(const Op& op, const Dims& kernel, Dims wide_dims, Dims narrow_dims)
    : wide(std::move(wide_dims)),
      narrow(std::move(narrow_dims)),
      taps(element_count(kernel)),
      kernel_(kernel) {
  if (kernel.size() != std::max(wide.size(), narrow.size())) {
    reject("the kernel's rank does not fit the input's");
  }
  for (size_t axis = 0; axis < kernel.size(); ++axis) {
    Slide slide(op, axis, kernel[axis]);
    if (wide.size() == axis) {
      wide.push_back(slide.wide_for(narrow[axis]));
    } else if (const int64_t inferred = slide.narrow_for(wide[axis]); narrow.size() == axis) {
      narrow.push_back(inferred);
    }
    last_taps_.push_back(slide.last_taps(wide[axis], narrow[axis]));
    axis_sources_.push_back(slide.sources(wide[axis], narrow[axis]));
  }
}

int64_t Window::taps_within_pads(int64_t place) const {
  if (last_taps_ == kernel_) return taps;
  int64_t count = 1;
  for (size_t axis = narrow.size(); axis-- > 0; place /= narrow[axis]) {
    count *= place % narrow[axis] == narrow[axis] - 1 ? last_taps_[axis] : kernel_[axis];
  }
  return count;
}

Dims Window::sources(int64_t first, int64_t count) const {
  Dims sources(count * taps);
  const int64_t places = element_count(narrow);
  int64_t image = first / places;
  Dims position = coordinates_of(first % places, narrow);
  for (int64_t* row = sources.data(); count-- > 0; row += taps) {
    // Each axis splits every tap so far into its own taps. Going backwards does that in place.
    row[0] = image;
    int64_t known = 1;
    for (size_t axis = 0; axis < kernel_.size(); known *= kernel_[axis++]) {
      const int64_t width = kernel_[axis];
      const int64_t* inner = &axis_sources_[axis][position[axis] * width];
      for (int64_t i = known; i-- > 0;) {
        const int64_t outer = row[i];
        for (int64_t tap = 0; tap < width; ++tap) {
          const bool padded = outer == kPadding || inner[tap] == kPadding;
          row[i * width + tap] = padded ? kPadding : outer * wide[axis] + inner[tap];
        }
      }
    }
    size_t axis = position.size();
    while (axis > 0 && ++position[axis - 1] == narrow[axis - 1]) position[--axis] = 0;
    if (axis == 0) ++image;
  }
  return sources;
}

}  // namespace benchdnn
