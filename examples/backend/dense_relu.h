/* y = ReLU(x W) in f32, over weights that are packed into panels of columns. Nothing here knows of
 * Kerf. */
#ifndef DENSE_RELU_H
#define DENSE_RELU_H

#include <stddef.h>

typedef struct dense_relu {
  size_t rows, depth, columns;
  int transposed; /* W is [columns, depth] */
  size_t width;   /* of a panel */
} dense_relu;

int dense_relu_has_width(size_t width);
/* Times each width on this machine and sets the fastest. All give the same bits. Returns 0 if
 * memory runs out. */
int dense_relu_tune(dense_relu* layer);

size_t dense_relu_packed_bytes(const dense_relu* layer);
void dense_relu_pack(const dense_relu* layer, const float* weights, float* panels);
void dense_relu_run(const dense_relu* layer, const float* x, const float* panels, float* y);

#endif /* DENSE_RELU_H */
