/* y = ReLU(x W + bias) through the C API, with the caller's own ids. */
#include <kerf/kerf.h>
#include <stdio.h>
#include <stdlib.h>

static void check(kerf_status status) {
  if (status == KERF_SUCCESS) return;
  fprintf(stderr, "%s: %s\n", kerf_status_name(status), kerf_last_error());
  exit(EXIT_FAILURE);
}

static void add_op(kerf_graph* graph, uint64_t id, const char* kind,
                   const kerf_logical_tensor* inputs, size_t input_count,
                   const kerf_logical_tensor* output) {
  kerf_op* op = NULL;
  check(kerf_op_create(&op, id, kind, NULL));
  for (size_t i = 0; i < input_count; ++i) check(kerf_op_add_input(op, &inputs[i]));
  check(kerf_op_add_output(op, output));
  check(kerf_graph_add_op(graph, op));
  kerf_op_destroy(op);
}

int main(void) {
  float x[2][3] = {{1, 2, 3}, {-4, -5, -6}};
  float weights[3][2] = {{1, 0}, {0, 1}, {1, -1}};
  float bias[2] = {0.5f, 2};
  const float expected[4] = {4.5f, 1, 0, 3};

  /* Describe the tensors. Kerf infers the types and shapes of the results. */
  kerf_logical_tensor inputs[3], product, y;
  check(kerf_logical_tensor_init(&inputs[0], 0, KERF_TYPE_F32, 2, (int64_t[]){2, 3}, NULL));
  check(kerf_logical_tensor_init(&inputs[1], 1, KERF_TYPE_F32, 2, (int64_t[]){3, 2}, NULL));
  check(kerf_logical_tensor_init(&inputs[2], 2, KERF_TYPE_F32, 1, (int64_t[]){2}, NULL));
  inputs[1].property = inputs[2].property = KERF_PROPERTY_CONSTANT;
  check(kerf_logical_tensor_init(&product, 3, KERF_TYPE_UNKNOWN, KERF_UNKNOWN_RANK, NULL, NULL));
  check(kerf_logical_tensor_init(&y, 4, KERF_TYPE_UNKNOWN, KERF_UNKNOWN_RANK, NULL, NULL));

  kerf_graph* graph = NULL;
  check(kerf_graph_create(&graph));
  add_op(graph, 0, "MatMul", inputs, 3, &product);
  add_op(graph, 1, "ReLU", &product, 1, &y);

  /* Both ops land in one partition. */
  kerf_engine* cpu = NULL;
  kerf_partition_list* list = NULL;
  kerf_partition* partition = NULL;
  kerf_compiled_partition* compiled = NULL;
  check(kerf_engine_create(&cpu, KERF_ENGINE_CPU, NULL));
  check(kerf_graph_partition(graph, cpu, NULL, &list));
  check(kerf_partition_list_get(list, 0, &partition));
  check(kerf_partition_compile(partition, cpu, inputs, 3, &y, 1, NULL, &compiled));
  check(kerf_compiled_partition_get_logical_tensor(compiled, y.id, &y));

  /* The inputs wrap this program's memory, and Kerf allocates the output. */
  void* data[3] = {x, weights, bias};
  kerf_tensor* tensors[4] = {NULL};
  for (int i = 0; i < 3; ++i) check(kerf_tensor_create(&tensors[i], &inputs[i], cpu, data[i]));
  check(kerf_tensor_allocate(&tensors[3], &y, cpu));

  kerf_stream* stream = NULL;
  const kerf_tensor* arguments[4] = {tensors[0], tensors[1], tensors[2], tensors[3]};
  check(kerf_stream_create(&stream, cpu, NULL));
  check(kerf_compiled_partition_execute(compiled, stream, arguments, 3, arguments + 3, 1, NULL));
  check(kerf_stream_wait(stream));

  void* output = NULL;
  int wrong = 0;
  check(kerf_tensor_get_data(tensors[3], &output));
  for (int i = 0; i < 4; ++i) {
    const float value = ((const float*)output)[i];
    printf("y[%d][%d] = %g, expected %g\n", i / 2, i % 2, value, expected[i]);
    wrong += value != expected[i];
  }

  for (int i = 0; i < 4; ++i) kerf_tensor_destroy(tensors[i]);
  kerf_stream_destroy(stream);
  kerf_compiled_partition_destroy(compiled);
  kerf_partition_destroy(partition);
  kerf_partition_list_destroy(list);
  kerf_engine_destroy(cpu);
  kerf_graph_destroy(graph);
  return wrong == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
