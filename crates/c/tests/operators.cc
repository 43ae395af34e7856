// Custom operators, as a struct of functions and through ONNX Runtime's lighter header.

#include "check.h"
// It needs the C++ header first.
#include <onnxruntime_lite_custom_op.h>

static int live_kernels = 0;

// Gives x * factor + offsets + the optional second input, and fails on a NaN.
struct ScaleKernel {
  float factor;
  Floats offsets;

  explicit ScaleKernel(Ort::ConstKernelInfo info)
      : factor(info.GetAttribute<float>("factor")), offsets(info.GetAttributes<float>("offsets")) {
    CHECK(info.GetAttribute<std::string>("unit") == "metre" && info.GetInputName(0) == "x");
    int is_constant = 1;
    info.GetTensorConstantInput(0, &is_constant);
    CHECK(!is_constant);
    if (info.GetInputCount() == 2) {
      auto constant = info.GetTensorConstantInput(1, &is_constant);
      CHECK(is_constant && constant.GetTensorData<float>()[0] == 100);
    }
    live_kernels++;
  }
  ~ScaleKernel() { live_kernels--; }

  OrtStatus* ComputeV2(Ort::KernelContext context) {
    auto x = context.GetInput(0);
    auto shape = x.GetTensorTypeAndShapeInfo().GetShape();
    float extra = context.GetInputCount() == 2 ? context.GetInput(1).GetTensorData<float>()[0] : 0;
    float* y = context.GetOutput(0, shape).GetTensorMutableData<float>();
    for (int64_t at = 0; at < shape[0]; at++) {
      y[at] = x.GetTensorData<float>()[at] * factor + offsets[at % 2] + extra;
      if (y[at] != y[at]) return Ort::Status("it met a NaN", ORT_FAIL).release();
    }
    return nullptr;
  }
  OrtStatus* ComputeV2(OrtKernelContext* context) { return ComputeV2(Ort::KernelContext(context)); }
};

struct Scale : Ort::CustomOpBase<Scale, ScaleKernel, true> {
  OrtStatus* CreateKernelV2(const OrtApi&, const OrtKernelInfo* info, void** kernel) const {
    *kernel = new ScaleKernel(Ort::ConstKernelInfo(info));
    return nullptr;
  }
  const char* GetName() const { return "Scale"; }
  size_t GetInputTypeCount() const { return 2; }
  size_t GetOutputTypeCount() const { return 1; }
  ONNXTensorElementDataType GetInputType(size_t) const { return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT; }
  ONNXTensorElementDataType GetOutputType(size_t) const { return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT; }
  OrtCustomOpInputOutputCharacteristic GetInputCharacteristic(size_t at) const {
    return at ? INPUT_OUTPUT_OPTIONAL : INPUT_OUTPUT_REQUIRED;
  }
};

TEST(an_operator_reads_its_node_and_computes) {
  Scale scale;
  Ort::CustomOpDomain domain("acme");
  domain.Add(&scale);
  Ort::SessionOptions options;
  options.Add(domain);
  {
    Session session("scale.onnx", options);
    CHECK(live_kernels == 2);
    CHECK(elements(session.run(tensor<float>({1, 2, 3}, {3}))) == (Floats{110, 116, 118}));
    CHECK(failure([&] { session.run(tensor<float>({NAN}, {1})); }, "it met a NaN") == ORT_FAIL);
  }
  CHECK(live_kernels == 0);
  // Its kernel throws, as it lacks an attribute.
  CHECK(failure([&] { Session("unscaled.onnx", options); }, "factor") != ORT_OK);
  CHECK(failure([] { Session("scale.onnx"); }, "Scale") != ORT_OK);
}

template <typename T>
static void spell(const Ort::Custom::Tensor<T>& x, Ort::Custom::Tensor<std::string>& y) {
  y.SetStringOutput({std::to_string(x.Data()[0])}, {1});
}

extern "C" OrtStatus* RegisterCustomOps(OrtSessionOptions* options, const OrtApiBase*) {
  using Operator = std::unique_ptr<Ort::Custom::OrtLiteCustomOp>;
  static Operator of_floats(Ort::Custom::CreateLiteCustomOp("Spell", "CPUExecutionProvider", spell<float>));
  static Operator of_integers(
      Ort::Custom::CreateLiteCustomOp("Spell", "CPUExecutionProvider", spell<int64_t>));
  static Ort::CustomOpDomain domain = [] {
    Ort::CustomOpDomain made("acme");
    made.Add(of_floats.get());
    made.Add(of_integers.get());
    return made;
  }();
  return Ort::GetApi().AddCustomOpDomain(options, domain);
}

TEST(a_function_registers_an_operator_for_each_type) {
  Ort::SessionOptions options;
  options.RegisterCustomOpsUsingFunction("RegisterCustomOps");
  Session session("spell.onnx", options);
  CHECK(strings(session.run(tensor<float>({2.5}, {1}))) == (Strings{"2.500000", "2"}));
  CHECK(failure([] { Ort::SessionOptions().RegisterCustomOpsLibrary("./missing.so"); }, "missing.so") !=
        ORT_OK);
}
