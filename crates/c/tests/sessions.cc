// Sessions, their options and their runs.

#include <fstream>
#include <future>
#include <sstream>
#include <thread>

#include "check.h"

static std::string contents(const std::string& path) {
  std::stringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

TEST(a_session_describes_its_model) {
  Session session("shift.onnx");
  Ort::AllocatorWithDefaultOptions allocator;
  CHECK(session.GetInputNames() == Strings{"x"} && session.GetOutputNames() == (Strings{"y", "total"}));
  CHECK(std::string(session.GetOverridableInitializerNameAllocated(0, allocator).get()) == "w");
  auto type = session.GetOutputTypeInfo(0);
  auto y = type.GetTensorTypeAndShapeInfo();
  CHECK(y.GetElementType() == ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT && y.GetShape() == (Shape{-1, 2}));
  CHECK(std::string(y.GetSymbolicDimensions()[0]) == "batch");
  // The header says so, though ONNX Runtime reports an overflow.
  CHECK(!is_sardonyx() || y.GetElementCount() == size_t(-1));
  CHECK(failure([&] { session.GetInputTypeInfo(1); }) != ORT_OK);
  CHECK(session.GetMemoryInfoForInputs()[0].GetDeviceType() == OrtMemoryInfoDeviceType_CPU);

  auto metadata = session.GetModelMetadata();
  CHECK(std::string(metadata.GetProducerNameAllocated(allocator).get()) == "tests" &&
        metadata.GetVersion() == 7);
  CHECK(std::string(metadata.GetCustomMetadataMapKeysAllocated(allocator).at(0).get()) == "rate");
  CHECK(std::string(metadata.LookupCustomMetadataMapAllocated("rate", allocator).get()) == "16000");
  CHECK(!metadata.LookupCustomMetadataMapAllocated("other", allocator));
}

TEST(errors_have_their_codes) {
  CHECK(failure([] { Session("missing.onnx"); }, "missing.onnx") == ORT_NO_SUCHFILE);
  CHECK(failure([] { Session(std::string("no model at all"), {}); }) == ORT_INVALID_PROTOBUF);
  Session session("shift.onnx");
  CHECK(failure([&] { session.run(tensor<float>({1, 2, 3}, {1, 3})); }) == ORT_INVALID_ARGUMENT);
  CHECK(failure([&] { session.run(tensor<int32_t>({1, 2}, {1, 2})); }) == ORT_INVALID_ARGUMENT);
  CHECK(failure([&] { session.run(tensor<float>({1, 2}, {1, 2}), {}, "z"); }, "z") == ORT_INVALID_ARGUMENT);
}

TEST(a_run_reads_and_writes_the_callers_memory) {
  Session session(contents("shift.onnx"), {});
  Floats x{1, 2}, y(2);
  Shape shape{1, 2};
  auto input = Ort::Value::CreateTensor(cpu(), x.data(), 2, shape.data(), 2);
  auto output = Ort::Value::CreateTensor(cpu(), y.data(), 2, shape.data(), 2);
  const char *from = "x", *to = "y";
  x[1] = 5;
  session.Run({}, &from, &input, 1, &to, &output, 1);
  CHECK(y == (Floats{11, 25}) && x == (Floats{1, 5}));
  auto too_small = tensor<float>({0}, {1, 1});
  CHECK(failure([&] { session.Run({}, &from, &input, 1, &to, &too_small, 1); }) != ORT_OK);
  CHECK(elements(session.run(tensor<float>({}, {0, 2}))).empty());
}

TEST(an_identity_in_the_ort_format_copies_a_tensor) {
  std::string model = contents("identity.ort");
  CHECK(elements<int32_t>(Session(model, {}).run(tensor<int32_t>({1, 2}, {2, 1}))) == (std::vector{1, 2}));
  CHECK(failure([&] { Session(model.substr(0, 40), {}); }) != ORT_OK);
}

TEST(a_result_outlives_its_session) {
  auto y = Session("shift.onnx").run(tensor<float>({1, 2}, {1, 2}));
  CHECK(elements(y) == (Floats{11, 22}));
}

TEST(a_scalar_may_be_given_as_a_vector) {
  CHECK(elements(Session("scalar.onnx").run(tensor<float>({2}, {1}))) == (Floats{2, 4}));
}

TEST(options_override_sizes_and_weights) {
  Ort::SessionOptions options;
  Floats w(2);
  Shape shape{2};
  auto weight = Ort::Value::CreateTensor(cpu(), w.data(), 2, shape.data(), 1);
  options.AddInitializer("w", weight).AddConfigEntry("mine", "yes").SetIntraOpNumThreads(-1);
  w[0] = 100, w[1] = 200;
  options.AddFreeDimensionOverrideByName("batch", 1);
  CHECK(options.GetConfigEntry("mine") == "yes" && !options.HasConfigEntry("other"));
  Session session("shift.onnx", options.Clone());
  CHECK(session.GetInputTypeInfo(0).GetTensorTypeAndShapeInfo().GetShape() == (Shape{1, 2}));
  CHECK(elements(session.run(tensor<float>({1, 2}, {1, 2}))) == (Floats{101, 202}));
}

TEST(external_weights_come_from_a_folder_a_value_or_memory) {
  std::string model = contents("data/external.onnx"), file = contents("data/weights.bin");
  Ort::SessionOptions by_folder, by_value, by_file;
  by_folder.AddConfigEntry("session.model_external_initializers_file_folder_path", "data");
  std::vector<Ort::Value> weights;
  Floats w(300, 3);
  Shape shape{300};
  weights.push_back(Ort::Value::CreateTensor(cpu(), w.data(), w.size(), shape.data(), 1));
  by_value.AddExternalInitializers({"w"}, weights);
  by_file.AddExternalInitializersFromFilesInMemory({"weights.bin"}, {file.data()}, {file.size()});
  for (auto* options : {&by_folder, &by_value, &by_file}) {
    CHECK(elements(Session(model, *options).run(tensor(Floats(300, 1), {300}))) == Floats(300, 4));
  }
  CHECK(failure([&] { Session(model, {}); }) != ORT_OK);
}

TEST(a_profile_and_an_optimised_model_are_written) {
  Ort::SessionOptions options;
  options.EnableProfiling("profile").SetOptimizedModelFilePath("optimised.onnx");
  Session session("shift.onnx", options);
  session.run(tensor<float>({1, 2}, {1, 2}));
  CHECK(contents(session.EndProfilingAllocated(Ort::AllocatorWithDefaultOptions()).get()).find("model_run") !=
        std::string::npos);
  CHECK(elements(Session("optimised.onnx").run(tensor<float>({1, 2}, {1, 2}))) == (Floats{11, 22}));
}

TEST(a_binding_keeps_its_values) {
  Session session("shift.onnx");
  Ort::IoBinding binding(session);
  auto y = tensor<float>({0, 0}, {1, 2});
  binding.BindInput("x", tensor<float>({1, 2}, {1, 2}));
  binding.BindOutput("total", cpu());
  binding.BindOutput("y", y);
  session.Run({}, binding);
  CHECK(binding.GetOutputNames() == (Strings{"total", "y"}));
  auto results = binding.GetOutputValues();
  CHECK(elements(results[0]) == Floats{33});
  binding.BindInput("x", tensor<float>({1, 3}, {1, 2}));
  session.Run({}, binding);
  CHECK(failure([&] { binding.BindInput("z", y); }) != ORT_OK);
  binding.ClearBoundOutputs();
  CHECK(elements(results[0]) == Floats{34} && elements(y) == (Floats{11, 23}));
  CHECK(results[1].GetTensorData<float>() == y.GetTensorData<float>() && binding.GetOutputNames().empty());
}

TEST(a_run_is_stopped_from_another_thread) {
  Session session("count.onnx");
  Ort::RunOptions options;
  std::thread stopper([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    options.SetTerminate();
  });
  auto code = failure([&] { session.run(tensor<int64_t>({INT64_MAX}, {}), options); }, "terminate flag");
  stopper.join();
  CHECK(code == ORT_FAIL);
  CHECK(elements(session.run(tensor<int64_t>({3}, {}), options.UnsetTerminate())) == Floats{3});
}

TEST(an_asynchronous_run_calls_back) {
  Ort::SessionOptions two_threads;
  two_threads.SetIntraOpNumThreads(2);
  Session session("shift.onnx", two_threads);
  using Reply = std::pair<size_t, OrtErrorCode>;
  const char *from = "x", *to = "y";
  for (int64_t width : {2, 3}) {
    std::promise<Reply> reply;
    Ort::Value x = tensor(Floats(width, 1), {1, width}), y(nullptr);
    Ort::RunOptions options;
    auto callback = [](void* data, OrtValue**, size_t count, OrtStatus* status) {
      static_cast<std::promise<Reply>*>(data)->set_value({count, code_of(status)});
    };
    session.RunAsync(options, &from, &x, 1, &to, &y, 1, callback, &reply);
    CHECK(reply.get_future().get() == (width == 2 ? Reply{1, ORT_OK} : Reply{0, ORT_INVALID_ARGUMENT}));
    CHECK(width == 2 ? elements(y) == (Floats{11, 21}) : !y);
  }
}

TEST(threads_share_a_session) {
  Session session("shift.onnx");
  std::vector<std::future<void>> threads;
  for (float own : {1, 2, 3, 4}) {
    threads.push_back(std::async(std::launch::async, [&session, own] {
      for (int turn = 0; turn < 200; turn++)
        CHECK(elements(session.run(tensor<float>({own, 0}, {1, 2}))) == (Floats{own + 10, 20}));
    }));
  }
  for (auto& thread : threads) thread.get();
}

TEST(a_logger_gets_messages_at_its_severity) {
  auto count = [](void* data, OrtLoggingLevel, const char*, const char*, const char*, const char*) {
    ++*static_cast<int*>(data);
  };
  for (auto severity : {ORT_LOGGING_LEVEL_VERBOSE, ORT_LOGGING_LEVEL_ERROR}) {
    int messages = 0;
    Ort::Env environment(severity, "tests", count, &messages);
    Ort::Session(environment, "shift.onnx", Ort::SessionOptions());
    CHECK((messages > 0) == (severity == ORT_LOGGING_LEVEL_VERBOSE));
  }
}

TEST(what_cannot_be_honoured_is_refused) {
  if (!is_sardonyx()) return;
  Ort::SessionOptions options;
  CHECK(failure([&] { options.AddConfigEntry("session.set_denormal_as_zero", "1"); }, "denormal") ==
        ORT_NOT_IMPLEMENTED);
  CHECK(failure([&] { Ort::ThreadingOptions().SetGlobalDenormalAsZero(); }, "SetGlobalDenormalAsZero") ==
        ORT_NOT_IMPLEMENTED);
  CHECK(failure([&] { options.AppendExecutionProvider_CUDA({}); }, "CUDA") == ORT_NOT_IMPLEMENTED);
  CHECK(failure([&] { options.AppendExecutionProvider("XNNPACK"); }, "XNNPACK") == ORT_INVALID_ARGUMENT);
  CHECK(!OrtGetApiBase()->GetApi(1000));
}
