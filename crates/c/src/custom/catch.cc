// Rust cannot catch a C++ exception, and operators on ONNX Runtime's C++ header throw them for ordinary
// errors.

#include <exception>

extern "C" void sardonyx_catch(void (*call)(void*), void (*report)(void*, const char*), void* data) noexcept {
  try {
    call(data);
  } catch (const std::exception& error) {
    report(data, error.what());
  } catch (...) {
    report(data, "it threw an exception");
  }
}
