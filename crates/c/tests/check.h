// What the tests of the C API share. They run in a folder that has the models of models.py.

#pragma once

#include <onnxruntime_cxx_api.h>

#include <cstdlib>
#include <iostream>
#include <string>
#include <vector>

#define CHECK(condition) check(condition, #condition, __FILE__, __LINE__)
#define TEST(name)                                                         \
  static void name();                                                      \
  static bool name##_is_listed = (tests().push_back({#name, name}), true); \
  static void name()

using Floats = std::vector<float>;
using Shape = std::vector<int64_t>;
using Strings = std::vector<std::string>;

inline std::vector<std::pair<const char*, void (*)()>>& tests() {
  static std::vector<std::pair<const char*, void (*)()>> all;
  return all;
}

inline void check(bool holds, const char* text, const char* file, int line) {
  if (!holds) throw std::logic_error(std::string(file) + ":" + std::to_string(line) + ": " + text);
}

inline bool is_sardonyx() { return Ort::GetBuildInfoString().find("sardonyx") == 0; }

inline Ort::MemoryInfo cpu() { return Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault); }

struct Environment {
  Ort::Env environment{ORT_LOGGING_LEVEL_FATAL};
};

// A session with an environment of its own.
struct Session : Environment, Ort::Session {
  explicit Session(const char* path, const Ort::SessionOptions& options = {})
      : Ort::Session(environment, path, options) {}
  Session(const std::string& bytes, const Ort::SessionOptions& options)
      : Ort::Session(environment, bytes.data(), bytes.size(), options) {}

  Ort::Value run(const Ort::Value& x, const Ort::RunOptions& options = {}, const char* output = "y") {
    const char* input = "x";
    return std::move(Run(options, &input, &x, 1, &output, 1)[0]);
  }
};

template <typename T>
Ort::Value tensor(const std::vector<T>& elements, const Shape& shape) {
  auto value = Ort::Value::CreateTensor<T>(Ort::AllocatorWithDefaultOptions(), shape.data(), shape.size());
  std::copy(elements.begin(), elements.end(), value.template GetTensorMutableData<T>());
  return value;
}

template <typename T = float>
std::vector<T> elements(const Ort::Value& value) {
  const T* start = value.GetTensorData<T>();
  return {start, start + value.GetTensorTypeAndShapeInfo().GetElementCount()};
}

inline Strings strings(const Ort::Value& value) {
  Strings all(value.GetTensorTypeAndShapeInfo().GetElementCount());
  for (size_t at = 0; at < all.size(); at++) all[at] = value.GetStringTensorElement(at);
  return all;
}

// The code of the error that `work` throws, if its message has this text.
template <typename Work>
OrtErrorCode failure(Work work, const std::string& text = "") {
  try {
    work();
  } catch (const Ort::Exception& error) {
    if (std::string(error.what()).find(text) != std::string::npos) return error.GetOrtErrorCode();
    std::cerr << "another error: " << error.what() << '\n';
  }
  return ORT_OK;
}

inline OrtErrorCode code_of(OrtStatus* status) {
  Ort::Status owned(status);
  return owned.IsOK() ? ORT_OK : owned.GetErrorCode();
}
