// Classifies a picture of a digit through ONNX Runtime's C++ header: classify examples/digits.onnx

#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <array>
#include <iostream>

int main(int count, char** arguments) {
  if (count != 2) {
    std::cerr << "usage: classify MODEL\n";
    return 2;
  }
  const char* seven =
      "..#####."
      "..####.."
      ".....#.."
      "..#####."
      "..####.."
      "....#..."
      "...#...."
      "...#....";
  std::array<float, 64> pixels;
  std::transform(seven, seven + 64, pixels.begin(), [](char mark) { return mark == '#' ? 0.0f : 1.0f; });

  try {
    Ort::Env environment;
    Ort::Session session(environment, arguments[1], Ort::SessionOptions());

    std::array<int64_t, 4> shape{1, 1, 8, 8};
    auto memory = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
    auto image = Ort::Value::CreateTensor(memory, pixels.data(), pixels.size(), shape.data(), shape.size());
    const char *input = "image", *output = "probabilities";
    auto results = session.Run(Ort::RunOptions(), &input, &image, 1, &output, 1);

    const float* scores = results[0].GetTensorData<float>();
    std::cout << std::max_element(scores, scores + 10) - scores << '\n';
  } catch (const Ort::Exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
