// Tensors, strings, sequences, maps and allocators.

#include "check.h"

static Ort::Value words(const std::vector<const char*>& given) {
  Shape shape{int64_t(given.size())};
  auto value = Ort::Value::CreateTensor(Ort::AllocatorWithDefaultOptions(), shape.data(), 1,
                                        ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING);
  value.FillStringTensor(given.data(), given.size());
  return value;
}

TEST(strings_are_filled_and_read) {
  auto value = words({"This", "", "ist", "größer"});
  value.FillStringTensorElement("is", 1);
  std::copy_n("a\0b", 3, value.GetResizedStringTensorElementBuffer(2, 3));
  std::string text(value.GetStringTensorDataLength(), ' ');
  std::vector<size_t> offsets(4);
  value.GetStringTensorContent(text.data(), text.size(), offsets.data(), 4);
  CHECK(text == std::string("Thisisa\0bgrößer", 17) && offsets == (std::vector<size_t>{0, 4, 6, 9}));
  CHECK(strings(value)[3] == "größer");
  CHECK(failure([&] { value.GetStringTensorContent(text.data(), 3, offsets.data(), 4); }) != ORT_OK);
  CHECK(failure([&] { value.GetStringTensorContent(text.data(), text.size(), offsets.data(), 3); }) !=
        ORT_OK);
  CHECK(failure([&] { value.GetStringTensorElement(3, 0, text.data()); }) != ORT_OK);
  CHECK(failure([&] { value.FillStringTensorElement("past the end", 4); }) != ORT_OK);
}

TEST(a_classifier_takes_strings_and_gives_maps) {
  Session session("classifier.onnx");
  auto type = session.GetOutputTypeInfo(0);
  auto item = type.GetSequenceTypeInfo().GetSequenceElementType();
  CHECK(item.GetMapTypeInfo().GetMapKeyType() == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING);
  CHECK(item.GetMapTypeInfo().GetMapValueType().GetTensorTypeAndShapeInfo().GetElementType() ==
        ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);

  Ort::AllocatorWithDefaultOptions allocator;
  auto maps = session.run(words({"dog", "bird", "cat"}));
  CHECK(maps.GetTypeInfo().GetONNXType() == ONNX_TYPE_SEQUENCE && maps.GetCount() == 3);
  // The model lists "dog" first, and a map is in the order of its keys.
  auto first = maps.GetValue(0, allocator);
  CHECK(strings(first.GetValue(0, allocator)) == (Strings{"cat", "dog"}));
  CHECK(elements(first.GetValue(1, allocator)) == (Floats{0, 1}));
  CHECK(failure([&] { first.GetValue(2, allocator); }) != ORT_OK);

  const char *from = "x", *to = "y";
  auto one = words({"cat"});
  session.Run({}, &from, &one, 1, &to, &maps, 1);
  CHECK(maps.GetCount() == 1 &&
        elements(maps.GetValue(0, allocator).GetValue(1, allocator)) == (Floats{1, 0}));
}

TEST(sequences_and_maps_are_inputs) {
  std::vector<Ort::Value> items;
  items.push_back(tensor<float>({1, 2}, {2}));
  items.push_back(tensor<float>({3}, {1}));
  CHECK(elements(Session("join.onnx").run(Ort::Value::CreateSequence(items))) == (Floats{1, 2, 3}));
  items.push_back(tensor<int64_t>({3}, {1}));
  CHECK(failure([&] { Ort::Value::CreateSequence(items); }) != ORT_OK);
  auto map = Ort::Value::CreateMap(tensor<int64_t>({7, 5}, {2}), tensor<float>({0.5, 2}, {2}));
  CHECK(elements(Session("vectorise.onnx").run(map)) == (Floats{2, 0, 0.5}));
}

TEST(four_bit_elements_are_packed) {
  uint8_t packed[] = {0x21, 0x0f};
  Shape shape{3};
  auto x = Ort::Value::CreateTensor(cpu(), packed, 2, shape.data(), 1, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT4);
  Session session("nibbles.onnx");
  CHECK(elements(session.run(x)) == (Floats{1, 2, -1}));
  auto again = session.run(x, {}, "again");
  CHECK(again.GetTensorSizeInBytes() == 2 && again.GetTensorData<uint8_t>()[0] == 0x21);
}

TEST(a_tensor_checks_its_buffer_and_its_places) {
  Floats x{1, 2, 3, 4, 5, 6};
  Shape shape{2, 3}, negative{-1};
  CHECK(Ort::Value::CreateTensor(cpu(), x.data(), 6, shape.data(), 2).At<float>({1, 1}) == 5);
  CHECK(failure([&] { tensor(x, shape).At<float>({1, 3}); }) == ORT_INVALID_ARGUMENT);
  CHECK(failure([&] { Ort::Value::CreateTensor(cpu(), x.data(), 5, shape.data(), 2); }) ==
        ORT_INVALID_ARGUMENT);
  CHECK(failure([&] { Ort::Value::CreateTensor(cpu(), x.data(), 6, negative.data(), 1); }) ==
        ORT_INVALID_ARGUMENT);
  if (!is_sardonyx()) return;
  Shape huge{INT64_MAX, 4};
  CHECK(failure([&] {
          Ort::Value::CreateTensor<float>(Ort::AllocatorWithDefaultOptions(), huge.data(), 2);
        }) == ORT_INVALID_ARGUMENT);
  CHECK(failure([&] { Ort::Value::CreateTensor<float>(cpu(), nullptr, 6, shape.data(), 2); }, "null") ==
        ORT_INVALID_ARGUMENT);
  CHECK(code_of(Ort::GetApi().GetDimensions(tensor(x, shape).GetTensorTypeAndShapeInfo(), negative.data(),
                                            1)) == ORT_INVALID_ARGUMENT);
  auto unknown = ONNXTensorElementDataType(31);
  CHECK(failure([&] { Ort::Value::CreateTensor(cpu(), x.data(), 24, shape.data(), 2, unknown); }) ==
        ORT_INVALID_ARGUMENT);
}

struct CountingAllocator : OrtAllocator {
  int live = 0;
  Ort::MemoryInfo info = cpu();

  CountingAllocator() : OrtAllocator{} {
    version = ORT_API_VERSION;
    Alloc = [](OrtAllocator* self, size_t size) {
      return static_cast<CountingAllocator*>(self)->live++, malloc(size);
    };
    Free = [](OrtAllocator* self, void* memory) {
      static_cast<CountingAllocator*>(self)->live--, free(memory);
    };
    Info = [](const OrtAllocator* self) -> const OrtMemoryInfo* {
      return static_cast<const CountingAllocator*>(self)->info;
    };
  }
};

TEST(the_callers_allocator_is_used_and_repaid) {
  CountingAllocator allocator;
  Shape shape{4};
  {
    auto allocated = Ort::Value::CreateTensor<float>(&allocator, shape.data(), 1);
    auto adopted = Ort::Value::CreateTensor(&allocator, allocator.Alloc(&allocator, 16), 16, shape.data(), 1,
                                            ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
    auto name = Session("shift.onnx").GetInputNameAllocated(0, &allocator);
    CHECK(allocator.live == 3);
  }
  CHECK(allocator.live == 0);
  Session session("shift.onnx");
  Ort::Allocator own(session, cpu());
  CHECK(own.GetAllocation(100).get() && own.GetInfo().GetAllocatorName() == "Cpu");
  CHECK(Ort::GetAvailableProviders().back() == "CPUExecutionProvider");
}
