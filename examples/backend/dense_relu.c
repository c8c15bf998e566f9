#include "dense_relu.h"

#include <stdlib.h>
#include <time.h>

enum { NARROWEST = 8, WIDEST = 32 };

static size_t smaller(size_t a, size_t b) { return a < b ? a : b; }

int dense_relu_has_width(size_t width) {
  return width == NARROWEST || width == WIDEST / 2 || width == WIDEST;
}

size_t dense_relu_packed_bytes(const dense_relu* layer) {
  const size_t panels = (layer->columns + layer->width - 1) / layer->width;
  return panels * layer->width * layer->depth * sizeof(float);
}

void dense_relu_pack(const dense_relu* layer, const float* weights, float* panels) {
  const size_t depth_stride = layer->transposed ? 1 : layer->columns;
  const size_t column_stride = layer->transposed ? layer->depth : 1;
  for (size_t first = 0; first < layer->columns; first += layer->width) {
    for (size_t k = 0; k < layer->depth; ++k) {
      for (size_t n = first; n < first + layer->width; ++n) {
        *panels++ = n < layer->columns ? weights[k * depth_stride + n * column_stride] : 0;
      }
    }
  }
}

/* With a constant width, the compiler keeps the sums in registers. */
static inline void run_panels(const dense_relu* layer, size_t width, const float* x,
                              const float* panels, float* y) {
  for (size_t first = 0; first < layer->columns; first += width) {
    for (size_t m = 0; m < layer->rows; ++m) {
      float sums[WIDEST] = {0};
      for (size_t k = 0; k < layer->depth; ++k) {
        const float* weights = panels + first * layer->depth + k * width;
        for (size_t n = 0; n < width; ++n) sums[n] += x[m * layer->depth + k] * weights[n];
      }
      for (size_t n = 0; n < smaller(width, layer->columns - first); ++n) {
        y[m * layer->columns + first + n] = sums[n] < 0 ? 0 : sums[n]; /* keeps a NaN */
      }
    }
  }
}

void dense_relu_run(const dense_relu* layer, const float* x, const float* panels, float* y) {
  if (layer->width == NARROWEST) run_panels(layer, NARROWEST, x, panels, y);
  if (layer->width == WIDEST / 2) run_panels(layer, WIDEST / 2, x, panels, y);
  if (layer->width == WIDEST) run_panels(layer, WIDEST, x, panels, y);
}

int dense_relu_tune(dense_relu* layer) {
  dense_relu trial = {smaller(layer->rows, 16), smaller(layer->depth, 1024),
                      smaller(layer->columns, 256), 0, WIDEST};
  const size_t x_count = trial.rows * trial.depth;
  const size_t y_count = trial.rows * trial.columns;
  float* x = calloc(x_count + y_count + dense_relu_packed_bytes(&trial) / sizeof(float), sizeof *x);
  if (x == NULL) return 0;
  /* Through this pointer, the compiler cannot drop a run whose results nothing reads. */
  void (*volatile run)(const dense_relu*, const float*, const float*, float*) = dense_relu_run;
  run(&trial, x, x + x_count + y_count, x + x_count); /* warms the caches */
  clock_t best = 0;
  for (; trial.width >= NARROWEST; trial.width /= 2) {
    const clock_t start = clock();
    run(&trial, x, x + x_count + y_count, x + x_count);
    const clock_t took = clock() - start;
    if (trial.width != WIDEST && took >= best) continue;
    best = took;
    layer->width = trial.width;
  }
  free(x);
  return 1;
}
