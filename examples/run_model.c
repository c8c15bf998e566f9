/* Runs a saved model of fixed shapes, such as one from kerf.torch.save, on files of raw elements:
 *
 *   run_model MODEL INPUT... OUTPUT...
 */
#include <kerf/kerf.h>
#include <stdio.h>
#include <stdlib.h>

static void fail(const char* subject, const char* problem) {
  fprintf(stderr, "%s: %s\n", subject, problem);
  exit(EXIT_FAILURE);
}

static void check(kerf_status status) {
  if (status != KERF_SUCCESS) fail(kerf_status_name(status), kerf_last_error());
}

static void transfer(const kerf_tensor* tensor, const char* path, int is_input) {
  kerf_logical_tensor port;
  size_t bytes = 0;
  void* data = NULL;
  check(kerf_tensor_get_logical_tensor(tensor, &port));
  check(kerf_logical_tensor_get_bytes(&port, &bytes));
  check(kerf_tensor_get_data(tensor, &data));

  FILE* file = fopen(path, is_input ? "rb" : "wb");
  if (file == NULL) fail(path, "cannot be opened");
  if (is_input && (fread(data, 1, bytes, file) != bytes || fgetc(file) != EOF)) {
    fail(path, "does not have the size of the model's input");
  }
  if ((!is_input && fwrite(data, 1, bytes, file) != bytes) || fclose(file) != 0) {
    fail(path, "cannot be written");
  }
}

int main(int argc, char** argv) {
  if (argc < 2) fail("usage", "run_model MODEL INPUT... OUTPUT...");
  char** paths = argv + 2;

  kerf_engine* cpu = NULL;
  kerf_saved_model* saved = NULL;
  kerf_executable* model = NULL;
  check(kerf_engine_create(&cpu, KERF_ENGINE_CPU, NULL));
  check(kerf_saved_model_open(&saved, argv[1], NULL));
  check(kerf_executable_load(&model, saved, cpu, NULL));

  /* A plan has the ports' shapes. Give it the inputs' dims if the model leaves them open. */
  kerf_plan* plan = NULL;
  kerf_plan_info info = {.struct_size = sizeof(info)};
  check(kerf_executable_plan(model, NULL, &plan));
  check(kerf_plan_get_info(plan, &info));
  const size_t inputs = info.input_count;
  const size_t count = inputs + info.output_count;
  if ((size_t)argc - 2 != count) fail(argv[1], "needs one file for each input and output");

  kerf_tensor** tensors = (kerf_tensor**)calloc(count, sizeof(kerf_tensor*));
  if (tensors == NULL) fail(argv[1], "out of memory");
  for (size_t i = 0; i < count; ++i) {
    check(kerf_tensor_allocate(&tensors[i],
                               i < inputs ? &info.inputs[i] : &info.outputs[i - inputs], cpu));
    if (i < inputs) transfer(tensors[i], paths[i], 1);
  }

  kerf_stream* stream = NULL;
  const kerf_tensor* const* arguments = (const kerf_tensor* const*)tensors;
  check(kerf_stream_create(&stream, cpu, NULL));
  check(kerf_executable_run(model, stream, arguments, inputs, arguments + inputs, info.output_count,
                            NULL));
  check(kerf_stream_wait(stream));

  for (size_t i = 0; i < count; ++i) {
    if (i >= inputs) transfer(tensors[i], paths[i], 0);
    kerf_tensor_destroy(tensors[i]);
  }
  free((void*)tensors);
  kerf_stream_destroy(stream);
  kerf_plan_destroy(plan);
  kerf_executable_destroy(model);
  kerf_saved_model_destroy(saved);
  kerf_engine_destroy(cpu);
  return EXIT_SUCCESS;
}
