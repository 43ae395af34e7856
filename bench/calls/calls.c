// Times a call of a model of one float input through the C API of a library, and shows whether memory grows.
// Usage: calls LIBRARY MODEL

#include <dlfcn.h>
#include <onnxruntime_c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { RUNS = 100000, SESSIONS = 1000, ROUNDS = 10, MOST_AXES = 8 };

static const OrtApi* api;
static OrtEnv* environment;
static OrtSessionOptions* options;
static OrtMemoryInfo* memory;
static char *input_name, *output_name;
static int64_t shape[MOST_AXES];
static size_t rank, count = 1;
static float* elements;

static void check(OrtStatus* status) {
  if (status) {
    fprintf(stderr, "error: %s\n", api->GetErrorMessage(status));
    exit(1);
  }
}

static double microseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

static double resident_mib(void) {
  long pages = 0;
  FILE* file = fopen("/proc/self/statm", "r");
  if (!file || fscanf(file, "%*d %ld", &pages) != 1) exit(1);
  fclose(file);
  return (double)pages * sysconf(_SC_PAGESIZE) / (1 << 20);
}

// All that a program does for each request: wrap its memory, run, read the result, and release both.
static void call(OrtSession* session) {
  OrtValue *input, *output = NULL;
  void* result;
  check(api->CreateTensorWithDataAsOrtValue(memory, elements, count * sizeof(float), shape, rank,
                                            ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &input));
  check(api->Run(session, NULL, (const char**)&input_name, (const OrtValue**)&input, 1,
                 (const char**)&output_name, 1, &output));
  check(api->GetTensorMutableData(output, &result));
  api->ReleaseValue(output);
  api->ReleaseValue(input);
}

static void open_and_call(const char* model, int times) {
  for (int turn = 0; turn < times; turn++) {
    OrtSession* session;
    check(api->CreateSession(environment, model, options, &session));
    call(session);
    api->ReleaseSession(session);
  }
}

static void describe(OrtSession* session) {
  OrtAllocator* allocator;
  OrtTypeInfo* type;
  const OrtTensorTypeAndShapeInfo* tensor;
  check(api->GetAllocatorWithDefaultOptions(&allocator));
  check(api->SessionGetInputName(session, 0, allocator, &input_name));
  check(api->SessionGetOutputName(session, 0, allocator, &output_name));
  check(api->SessionGetInputTypeInfo(session, 0, &type));
  check(api->CastTypeInfoToTensorInfo(type, &tensor));
  check(api->GetDimensionsCount(tensor, &rank));
  check(api->GetDimensions(tensor, shape, MOST_AXES));
  for (size_t axis = 0; axis < rank; axis++) count *= shape[axis] = shape[axis] < 0 ? 1 : shape[axis];
  elements = calloc(count, sizeof(float));
}

static int in_order(const void* a, const void* b) {
  return (*(double*)a > *(double*)b) - (*(double*)a < *(double*)b);
}

int main(int given, char** arguments) {
  void* library = given == 3 ? dlopen(arguments[1], RTLD_NOW) : NULL;
  if (!library) {
    fprintf(stderr, "usage: calls LIBRARY MODEL\n");
    return 2;
  }
  api = ((const OrtApiBase* (*)(void))dlsym(library, "OrtGetApiBase"))()->GetApi(ORT_API_VERSION);
  OrtSession* session;
  check(api->CreateEnv(ORT_LOGGING_LEVEL_ERROR, "calls", &environment));
  check(api->CreateSessionOptions(&options));
  check(api->CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &memory));
  check(api->CreateSession(environment, arguments[2], options, &session));
  describe(session);

  open_and_call(arguments[2], SESSIONS / ROUNDS);
  for (int turn = 0; turn < RUNS / ROUNDS; turn++) call(session);
  double before = resident_mib(), times[ROUNDS];
  for (int round = 0; round < ROUNDS; round++) {
    double start = microseconds();
    for (int turn = 0; turn < RUNS / ROUNDS; turn++) call(session);
    times[round] = (microseconds() - start) / (RUNS / ROUNDS);
  }
  double after_runs = resident_mib();
  open_and_call(arguments[2], SESSIONS);
  qsort(times, ROUNDS, sizeof(double), in_order);
  printf("%.2f us a call; %.1f MiB at first, %.1f after %d runs, and %.1f after %d sessions\n",
         times[ROUNDS / 2], before, after_runs, RUNS, resident_mib(), SESSIONS);
}
