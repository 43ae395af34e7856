#include "check.h"

int main() {
  int failures = 0;
  for (auto [name, test] : tests()) {
    try {
      test();
    } catch (const std::exception& error) {
      std::cerr << name << ": " << error.what() << '\n';
      failures++;
    }
  }
  std::cout << Ort::GetBuildInfoString() << '\n' << tests().size() - failures << " passed\n";
  return failures != 0;
}
