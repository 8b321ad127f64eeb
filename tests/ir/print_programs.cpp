// Prints programs that between them have every operation, for mlir-opt to read.

#include <iostream>

#include "passes/passes.hpp"
#include "tests/support/random_program.hpp"

int main() try {
  using namespace tiga;
  std::cout << programs::pagerank().text();
  for (int seed = 0; seed < 10; ++seed) {
    test::Random random(seed);
    const Program program = test::random_program(random, test::base_case()).program;
    std::cout << program.text() << Program(passes::optimize(program.code())).text();
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
