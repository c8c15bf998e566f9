/* A back end that negates f32 values, and misbehaves in the way that its settings name. */
#include <kerf/backend.h>
#include <string.h>

static char fault[64];
static int has(const char* name) { return strcmp(fault, name) == 0; }

static kerf_status answer(const char* name, const char** message) {
  if (!has(name)) return KERF_SUCCESS;
  *message = "the tape is torn";
  return KERF_FILE_ERROR;
}

static kerf_status run(void* state, const kerf_kernel_call* call, const char** message) {
  (void)state;
  for (int64_t i = 0; i < call->subgraph->inputs[0].dims[0]; ++i) {
    ((float*)call->outputs[0])[i] = -((const float*)call->inputs[0])[i];
  }
  return has("odd status") ? (kerf_status)77 : answer("run fails", message);
}

static kerf_status save(void* state, kerf_write_function write, void* sink, const char** message) {
  (void)state;
  if (has("writes null")) write(sink, NULL, 4);
  return answer("save fails", message);
}

static kerf_status compile(void* context, const kerf_subgraph* subgraph, const kerf_kernel** result,
                           const char** message) {
  static struct {
    kerf_kernel known;
    uint64_t later;
  } kernel;
  (void)context;
  (void)subgraph;
  kernel.known = (kerf_kernel){.struct_size = sizeof(kerf_kernel), .run = run, .save = save};
  kernel.later = has("kernel sets a later field");
  if (has("longer") || kernel.later) kernel.known.struct_size = sizeof kernel;
  if (has("shorter")) {
    kernel.known.struct_size = offsetof(kerf_kernel, destroy);
    kernel.known.packed_bytes = 1; /* an error, if it is read */
  }
  if (has("kernel without size")) kernel.known.struct_size = 0;
  if (has("no run")) kernel.known.run = NULL;
  if (has("no pack")) kernel.known.packed_bytes = 1;
  if (has("huge workspace")) kernel.known.workspace_bytes = SIZE_MAX;
  if (has("packs variables")) {
    kernel.known.pack = run;
    kernel.known.packed_bytes = 1;
  }
  *result = has("no kernel") ? NULL : &kernel.known;
  return has("no message") ? KERF_OUT_OF_MEMORY : answer("compile fails", message);
}

static kerf_status infer(void* context, const kerf_op* op, kerf_logical_tensor* outputs,
                         const char** message) {
  (void)context;
  (void)message;
  return kerf_op_get_input(op, 0, outputs);
}

kerf_status kerf_backend_entry(uint32_t interface_version, const char* settings,
                               const kerf_backend_def** result, const char** message) {
  static kerf_pattern pattern;
  static const kerf_pattern* patterns[1];
  static const kerf_pass pass = {.struct_size = sizeof pass, .name = "idle"};
  static const kerf_pass* const passes[] = {&pass};
  static struct {
    kerf_backend_def known;
    uint64_t later;
  } def;
  strncpy(fault, settings, sizeof fault - 1);
  pattern = (kerf_pattern){.struct_size = sizeof pattern, .name = "flip", .text = "Abs(x)"};
  patterns[0] = has("null pattern") ? NULL : &pattern;
  def.known = (kerf_backend_def){.struct_size = sizeof(kerf_backend_def),
                                 .interface_version = interface_version + has("next version"),
                                 .name = has("no name") ? NULL : "faulty",
                                 .compile = has("no compile") ? NULL : compile,
                                 .pattern_count = 1,
                                 .patterns = has("null patterns") ? NULL : patterns,
                                 .pass_count = has("null pass") || has("shorter"),
                                 .passes = passes};
  def.later = has("sets a later field");
  if (has("longer") || def.later) def.known.struct_size = sizeof def;
  if (has("shorter")) def.known.struct_size = offsetof(kerf_backend_def, declines);
  if (has("no size")) def.known.struct_size = 0;
  *result = has("no def") ? NULL : &def.known;
  if (has("registers only a context")) {
    /* The op is never used, so any function that lies elsewhere will do. */
    kerf_custom_op op = {
        .struct_size = sizeof op, .kind = "faulty.Unused", .context = fault, .output_count = 1};
    const char* (*const elsewhere)(void) = kerf_version;
    memcpy(&op.infer, &elsewhere, sizeof op.infer);
    return kerf_custom_op_register(&op);
  }
  if (has("registers an op")) {
    const kerf_custom_op op = {.struct_size = sizeof op,
                               .kind = "faulty.Negate",
                               .input_count = 1,
                               .output_count = 1,
                               .infer = infer,
                               .run = run};
    return kerf_custom_op_register(&op);
  }
  return answer("entry fails", message);
}
