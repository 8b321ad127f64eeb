#include <limits>

#include "passes/passes.hpp"
#include "tests/support/random_program.hpp"

namespace tiga::test {
namespace {

std::string replaced(std::string text, const std::string& part, const std::string& by) {
  REQUIRE(text.find(part) != std::string::npos);
  return text.replace(text.find(part), part.size(), by);
}

TEST_CASE("a program that is printed and parsed is the same program") {
  for (int seed = 0; seed < 20; ++seed) {
    Random random(seed);
    const Edges edges = base_case();
    const RandomProgram made = random_program(random, edges);
    const auto interpreted = [&](const Program& program) {
      return run(program, edges, made.inputs, {.backend = Backend::reference}).outputs;
    };
    const Tensors expected = interpreted(made.program);
    // After the passes too, which also shows that they change no result.
    for (const Program& program : {made.program, Program(passes::optimize(made.program.code()))}) {
      const Program parsed = Program::parse(program.text());
      CHECK(parsed.text() == program.text());
      for (const auto& [name, tensor] : interpreted(parsed)) {
        CHECK(same_bits(tensor, expected.at(name)));
      }
    }
  }
}

TEST_CASE("awkward names and numbers survive the text form") {
  const std::string name = "a \"name\"\\\n\xc3\xa9";
  const std::vector numbers{0.1,    -0.0, 1e300,
                            5e-324, 1e22, -std::numeric_limits<double>::infinity()};
  Builder builder;
  Values constants;
  for (const double number : numbers) {
    constants.push_back(reshape(builder.constant(number, DType::float64), {1}));
  }
  const Program parsed = Program::parse(builder.finish({{name, concat(constants, 0)}}).text());
  Runtime runtime;
  CHECK(same_bits(Executable(runtime, parsed, {}).run().at(name), Tensor::of(numbers)));
}

TEST_CASE("wrong text is refused with its cause") {
  const std::string text = programs::propagate().text();
  const auto refuses = [](const std::string& wrong, const std::string& cause) {
    check_contains(error_of([&] { Program::parse(wrong); }), cause);
  };
  refuses(replaced(text, "gf.at_edge", "gf.shell"), "'gf.shell' is unknown");
  refuses(replaced(text, "version = 1", "version = 2"), "has version 2");
  refuses(replaced(text, "(%0)", "(%99)"), "line 5: %99 is not defined");
  refuses(replaced(text, "\"free\"", "\"fast\""), "'fast' is unknown");
  refuses(replaced(text, "gf.at_edge", "gf.at_source"), "cannot be read this way");
  refuses(replaced(text, "gf_tensor.multiply", "gf_tensor.less"), "do not have the types");
  std::string nested;
  for (int depth = 0; depth < 100'000; ++depth) {
    nested += "\"gf.program\"() ({";
  }
  refuses(nested, "nest more than 64 deep");
}

TEST_CASE("damaged text gives an input error or a valid program") {
  const std::string text = programs::pagerank().text();
  Random random(3);
  int refused = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    std::string damaged = text;
    const std::int64_t place = random.below(std::ssize(text));
    if (trial % 2 == 0) {
      damaged.erase(place, 1 + random.below(300));
    } else {
      damaged[place] = text[random.below(std::ssize(text))];
    }
    try {
      passes::optimize(Program::parse(damaged).code());
    } catch (const Error& error) {
      CHECK(error.kind() == ErrorKind::input);
      ++refused;
    }
  }
  CHECK(refused > 1500);
}

} // namespace
} // namespace tiga::test
