// Convolutions, pools and interpolation, with their gradients.
#include "random/recipes.hpp"

namespace benchdnn::random {
namespace {

struct Image {
  Tensor x;
  bool channels_first = false;

  int64_t channels() const { return channels_first ? x.dims[1] : x.dims.back(); }
  Dims spatial() const {
    const auto first = x.dims.begin() + (channels_first ? 2 : 1);
    return {first, first + rank_of(x) - 2};
  }
  Attributes format() const { return {{"data_format", channels_first ? "NCX" : "NXC"}}; }
};

Image new_image(Builder& b, Type type, Dims dims, int64_t channels, bool channels_first) {
  dims.insert(channels_first ? dims.begin() + 1 : dims.end(), channels);
  return {operand(b, type, dims), channels_first};
}

// `given` if it can be one.
Image as_image(Builder& b, const Tensor& given) {
  const bool channels_first = b.chance(0.4);
  if (rank_of(given) >= 3 || b.chance(0.3)) {
    Image image{with_rank(b, given, 3, 5), channels_first};
    if (element_count(image.spatial()) > 0 && image.channels() > 0) return image;
  }
  const int64_t channels = b.nonzero_dim(16);
  Dims dims = b.dims(b.pick({1, 2, 2, 2, 3}), channels);
  for (int64_t& size : dims) size = std::max<int64_t>(size, 1);
  dims.insert(dims.begin(), std::min<int64_t>(b.dim(element_count(dims) * channels), 3));
  return new_image(b, given.type, dims, channels, channels_first);
}

// A window that fits the image, and that never lies wholly in the padding.
struct Window {
  Window(Builder& b, const Image& image, bool dilates) : attributes(image.format()) {
    const bool is_plain = b.chance(0.4);
    Dims strides;
    Dims dilations;
    Dims before;
    Dims after;
    for (const int64_t size : image.spatial()) {
      kernel.push_back(std::min<int64_t>(b.pick({1, 2, 3, 3, 3, 5}), is_plain ? 3 : size + 1));
      if (is_plain) kernel.back() = kernel[0] | 1;
      const int64_t taps = kernel.back();
      strides.push_back(is_plain ? 1 : b.pick({1, 1, 2, 2, 3}));
      dilations.push_back(dilates && !is_plain && 2 * taps <= size && b.chance(0.3) ? 2 : 1);
      before.push_back(is_plain ? taps / 2 : b.between(taps > size ? 1 : 0, taps - 1));
      after.push_back(is_plain ? taps / 2 : b.between(0, taps - 1));
    }
    attributes.insert({{"strides", strides}, {"pads_begin", before}, {"pads_end", after}});
    if (dilates) attributes["dilations"] = dilations;
    if (!b.chance(0.2)) return;
    const bool fits = std::ranges::equal(kernel, image.spatial(), std::less_equal());
    attributes["auto_pad"] = fits && b.chance(0.3) ? "VALID" : b.pick({"SAME_UPPER", "SAME_LOWER"});
  }

  Attributes attributes;
  Dims kernel;
};

struct Filter {
  int64_t groups = 1;
  int64_t outputs = 0;
  bool compressed = false;
};

Filter choose_filter(Builder& b, const Image& image) {
  const int64_t channels = image.channels();
  int64_t groups = b.pick<int64_t>({1, 1, 1, 1, 2, 4, channels, channels});
  while (channels % groups != 0) --groups;
  const int64_t pixels = count_of(image.x) / channels;
  const int64_t each = groups == channels && groups > 1 && b.chance(0.8)
                           ? 1
                           : b.nonzero_dim(groups * std::max(pixels, channels));
  return {groups, groups * each, b.chance(0.2)};
}

// Sets the attributes that describe them. `last` is the axis that a Convolution calls O.
Tensor make_weights(Builder& b, Type type, Window& window, const Filter& filter, int64_t per_group,
                    int64_t last, bool transposed = false) {
  const bool kernel_first = b.chance(0.5);
  Dims dims = window.kernel;
  dims.insert(kernel_first ? dims.end() : dims.begin(),
              {kernel_first ? per_group : last, kernel_first ? last : per_group});
  window.attributes["groups"] = filter.groups;
  window.attributes["weights_format"] =
      transposed ? (kernel_first ? "XOI" : "IOX") : (kernel_first ? "XIO" : "OIX");
  if (!filter.compressed) return operand(b, type, dims, Role::kWeights);
  return dequantized(b, type, dims, kernel_first ? std::ssize(dims) - 1 : 0, Role::kWeights);
}

Tensor convolve(Builder& b, const Image& image, Window& window, const Filter& filter) {
  Tensors inputs = {image.x, make_weights(b, image.x.type, window, filter,
                                          image.channels() / filter.groups, filter.outputs)};
  if (b.chance(0.4)) inputs.push_back(b.weights(image.x.type, {filter.outputs}));
  return b.add("Convolution", inputs, window.attributes);
}

// For an op whose other inputs leave its dims open. They are an attribute or a list.
Tensor add_with_shape(Builder& b, const std::string& kind, Tensors inputs, Attributes attributes,
                      const std::string& name, const Tensor& like) {
  if (b.chance(0.8)) {
    attributes[name] = like.dims;
    return b.add(kind, inputs, attributes);
  }
  inputs.push_back(b.input(kS32, {rank_of(like)}, Role::kShapeList));
  return b.add_op({.kind = kind, .attributes = attributes, .inputs = inputs, .outputs = {like}})[0];
}

Tensor convolution(Builder& b, const Tensor& given) {
  Image image = as_image(b, given);
  const Filter filter = choose_filter(b, image);
  if (filter.compressed && b.chance(0.7)) image.x = requantized(b, image.x);
  Window window(b, image, true);
  return epilogue(b, convolve(b, image, window, filter));
}

Tensor convolution_gradient(Builder& b, const Tensor& given) {
  const Image image = as_image(b, given);
  const Tensor& x = image.x;
  const Filter filter = choose_filter(b, image);
  Window window(b, image, true);
  const Tensor weights =
      make_weights(b, x.type, window, filter, image.channels() / filter.groups, filter.outputs);
  const Tensor y = b.add("Convolution", {x, weights}, window.attributes);
  const Tensor gradient = operand(b, y.type, y.dims);
  return epilogue(b, b.chance(0.5)
                         ? add_with_shape(b, "ConvolutionBackwardData", {gradient, weights},
                                          window.attributes, "dst_shape", x)
                         : add_with_shape(b, "ConvolutionBackwardWeights", {x, gradient},
                                          window.attributes, "weights_shape", weights));
}

Tensor transposed_convolution(Builder& b, const Tensor& given) {
  const Image image = as_image(b, given);
  const Tensor& x = image.x;
  const Filter filter = choose_filter(b, image);
  Window window(b, image, true);
  // The pads crop the result, and must leave some of it.
  Dims& after = std::get<Dims>(window.attributes["pads_end"]);
  const Dims& before = std::get<Dims>(window.attributes["pads_begin"]);
  Dims appended;
  for (size_t axis = 0; axis < after.size(); ++axis) {
    after[axis] = std::min(after[axis], window.kernel[axis] - 1 - before[axis]);
    appended.push_back(b.between(0, std::get<Dims>(window.attributes["strides"])[axis] - 1));
  }
  if (b.chance(0.3)) window.attributes["output_padding"] = appended;
  const Tensor weights = make_weights(b, x.type, window, filter, filter.outputs / filter.groups,
                                      image.channels(), true);
  Tensors inputs = {x, weights};
  if (b.chance(0.3)) inputs.push_back(b.weights(x.type, {filter.outputs}));
  const Tensor y = b.add("ConvTranspose", inputs, window.attributes);
  if (b.chance(0.6)) return epilogue(b, y);
  const Tensor gradient = operand(b, y.type, y.dims);
  if (b.chance(0.5))
    return b.add("ConvTransposeBackwardData", {gradient, weights}, window.attributes);
  return add_with_shape(b, "ConvTransposeBackwardWeights", {x, gradient}, window.attributes,
                        "weights_shape", weights);
}

Tensor pool(Builder& b, const Tensor& given) {
  const Image image = as_image(b, given);
  const bool averages = b.chance(0.5);
  const std::string kind = averages ? "AvgPool" : "MaxPool";
  auto [attributes, kernel] = Window(b, image, !averages);
  attributes["kernel"] = kernel;
  if (averages) attributes["exclude_pad"] = b.chance(0.5);
  if (b.chance(0.7)) {
    const Dims& strides = std::get<Dims>(attributes["strides"]);
    // Rounding up must not add a window of padding alone.
    if (std::ranges::equal(strides, kernel, std::less_equal()) && b.chance(0.4)) {
      attributes["rounding_type"] = "ceil";
      attributes["pads_end"] = Dims(kernel.size());
      for (size_t axis = 0; axis < kernel.size(); ++axis) {
        std::get<Dims>(attributes["pads_begin"])[axis] = kernel[axis] - 1;
      }
    }
    return epilogue(b,
                    b.add(kind, {b.chance(0.15) ? requantized(b, image.x) : image.x}, attributes));
  }
  const Tensor y = b.add(kind, {image.x}, attributes);
  const Tensor gradient = operand(b, y.type, y.dims);
  if (!averages) return epilogue(b, b.add("MaxPoolBackward", {image.x, gradient}, attributes));
  return epilogue(
      b, add_with_shape(b, "AvgPoolBackward", {gradient}, attributes, "src_shape", image.x));
}

Tensor interpolation(Builder& b, const Tensor& given) {
  const Image image = as_image(b, given);
  Attributes attributes = image.format();
  attributes["mode"] = b.pick({"nearest", "linear"});
  if (b.chance(0.3)) attributes["coordinate_transformation_mode"] = "align_corners";
  Dims sizes;
  std::vector<float> scales;
  for (const int64_t size : image.spatial()) {
    sizes.push_back(b.between(1, 2 * size + 1));
    scales.push_back(b.pick({1.0F, 1.5F, 2.0F, size > 1 ? 0.5F : 3.0F}));
  }
  attributes.insert(b.chance(0.5) ? Attributes::value_type{"sizes", sizes}
                                  : Attributes::value_type{"scales", scales});
  const Tensor y = b.add("Interpolate", {image.x}, attributes);
  if (b.chance(0.65)) return epilogue(b, y);
  return b.add("InterpolateBackward", {image.x, operand(b, y.type, y.dims)}, attributes);
}

// Keeps the size of a plane, unless it misses.
Window square_window(Builder& b, const Image& image, int64_t side) {
  Window window(b, image, true);
  if (b.misses()) return window;
  window.kernel = {side, side};
  window.attributes = image.format();
  window.attributes.insert({{"strides", Dims{1, 1}},
                            {"dilations", Dims{1, 1}},
                            {"pads_begin", Dims(2, side / 2)},
                            {"pads_end", Dims{side / 2, b.between(0, side / 2)}}});
  return window;
}

// With enough channels for Winograd's transforms to pay.
Tensor wide_convolution(Builder& b, const Tensor& /*given*/) {
  const Dims dims = {b.between(1, 2), b.between(5, 14), b.between(5, 14)};
  const Image image = new_image(b, kF32, dims, b.pick({24, 32, 33, 48, 65, 72}), b.chance(0.2));
  Window window = square_window(b, image, 3);
  return epilogue(b, convolve(b, image, window, {.outputs = b.pick({24, 32, 33, 48})}));
}

// With images between its layers that are large enough to be taken in bands.
Tensor large_image_chain(Builder& b, const Tensor& /*given*/) {
  const Dims dims = {b.between(1, 2), b.between(70, 90), b.between(66, 80)};
  Image image = new_image(b, kF32, dims, b.between(1, 3), false);
  Filter filter{.outputs = b.pick({24, 32, 33})};
  for (int64_t left = b.between(2, 3); left > 0; --left) {
    Window window = left == 1 ? Window(b, image, true) : square_window(b, image, b.pick({1, 3}));
    if (image.channels() > 3 && b.chance(0.3)) {
      window.attributes["kernel"] = window.kernel;
      image.x = b.add("MaxPool", {image.x}, window.attributes);
    } else {
      image.x = link(b, convolve(b, image, window, filter));
    }
    if (b.chance(0.5)) image.x = b.add("ReLU", {image.x});
    filter = b.chance(0.5) ? Filter{image.channels(), image.channels()} : Filter{.outputs = 5};
  }
  return image.x;
}

}  // namespace

Recipes window_recipes() {
  return {{7, convolution},   {2, convolution_gradient}, {2.5, transposed_convolution}, {4, pool},
          {2, interpolation}, {0.3, wide_convolution},   {0.05, large_image_chain}};
}

}  // namespace benchdnn::random
