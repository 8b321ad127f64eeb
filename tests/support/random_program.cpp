#include "tests/support/random_program.hpp"

#include <numeric>

namespace tiga::test {
namespace {

class Generator {
public:
  Generator(Random& random, const Edges& edges)
      : random_(random), edges_(edges),
        dtype_(random.pick<DType>({DType::float64, DType::float32, DType::float64, DType::float32,
                                   DType::int32, DType::int64})),
        exact_(!is_floating(dtype_) || !random.one_in(3)), scalars_only_(random.one_in(2)),
        graph_(builder_.relation()) {}

  RandomProgram run() {
    const Shape shape = some_shape();
    const Values nodes{input(graph_.destinations, shape), input(graph_.destinations, some_shape())};
    edge_fields_ = {input(graph_.edges, {}), input(graph_.edges, shape)};
    parameter_ = input({}, random_.one_in(2) ? shape : Shape());
    const auto step = [&](const Values& state) { return this->step(state); };

    Values state;
    const std::int64_t control = random_.below(4);
    if (control == 0) {
      state = step(nodes);
    } else if (control == 1) {
      const auto goes_on = [&](const Values& now) { return now[2] < 2; };
      const auto counted = [&](const Values& now) {
        const Values next = step({now[0], now[1]});
        return Values{next[0], next[1], now[2] + 1};
      };
      const Value zero = builder_.constant(0, DType::int32);
      state = while_loop(5, {nodes[0], nodes[1], zero}, goes_on, counted).state;
    } else {
      state = repeat(2, nodes, step);
    }
    state.resize(2);
    state.push_back(all_reduce(reduce_rows(tamed(state[0]), Fold::max), Fold::max));
    const ApplyResults last = random_apply(state, true);
    state.insert(state.end(), last.of_rows.begin(), last.of_rows.end());
    state.insert(state.end(), last.of_edges.begin(), last.of_edges.end());

    std::vector<std::pair<std::string, Value>> outputs;
    for (const Value& value : state) {
      outputs.emplace_back("out" + std::to_string(outputs.size()), value);
    }
    return {builder_.finish(outputs), inputs_, exact_};
  }

private:
  Shape some_shape() {
    if (scalars_only_) {
      return random_.one_in(6) ? Shape{1} : Shape{};
    }
    return random_.pick<Shape>({{},
                                {2},
                                {5},
                                {16},
                                {19},
                                {64},
                                {2, 3},
                                {4, 1},
                                {2, 17},
                                {3, 2, 4},
                                {20, 3},
                                {300},
                                {1030}});
  }

  Value input(const Space& space, const Shape& item) {
    Shape shape = item;
    if (!space.name.empty()) {
      shape.insert(shape.begin(),
                   space.name == graph_.edges.name ? edges_.size() : edges_.vertices);
    }
    const std::string name = "in" + std::to_string(inputs_.size());
    const Tensor& tensor = inputs_[name] = Tensor(dtype_, shape);
    with_type(dtype_, [&]<class T> {
      for (T& value : tensor.values<T>()) {
        const auto number = static_cast<double>(random_.below(17) - 8);
        value = static_cast<T>(is_floating(dtype_) ? number / 4 : number);
      }
    });
    return builder_.input(name, space, dtype_, item);
  }

  Fold some_fold() { return random_.pick<Fold>({Fold::sum, Fold::sum, Fold::min, Fold::max}); }

  /// Makes a value safe to sum in any order.
  Value tamed(Value value) const {
    if (!is_floating(dtype_)) {
      return value;
    }
    return exact_ ? floor(minimum(maximum(value, -8), 8) * 4) / 4 : tanh(value);
  }

  /// Turns any value into one of `shape`, by the operations that move elements around.
  Value fitted(Value value, const Shape& shape) {
    if (value.shape() == shape) {
      return value;
    }
    if (!value.shape().empty() && random_.one_in(2)) {
      const auto axis = static_cast<int>(random_.below(std::ssize(value.shape())));
      const std::int64_t extent = value.shape()[axis];
      const std::int64_t begin = random_.below(extent);
      const Value part = slice(value, axis, begin, begin + 1 + random_.below(extent - begin));
      const Value joined = random_.one_in(2) ? concat({part, value}, axis) : part;
      return fitted(tamed(reduce(tamed(joined), axis, some_fold())), shape);
    }
    Shape narrow = shape;
    for (std::int64_t& extent : narrow) {
      extent = random_.one_in(3) ? 1 : extent;
    }
    Value flat = reshape(value, {element_count(value.shape())});
    narrow = flat.shape()[0] == 1 ? Shape() : narrow;
    while (flat.shape()[0] < element_count(narrow)) {
      flat = concat({flat, -flat}, 0);
    }
    return broadcast(reshape(slice(flat, 0, 0, element_count(narrow)), narrow), shape);
  }

  Value exact_operation(Value left, Value right) {
    switch (random_.below(8)) {
    case 0:
      return is_floating(dtype_) ? left / (abs(right) + 1) : left / right;
    case 1:
      return where((left < right) | ((right >= 0) & !equal(left, 1)), left, right - 1);
    case 2:
      return cast(cast(left, random_.pick<DType>({DType::boolean, DType::int32, DType::float32})),
                  dtype_);
    case 3:
      return is_floating(dtype_) ? sqrt(abs(left)) : abs(left);
    default:
      return left + right;
    }
  }

  Value smooth_operation(Value left, Value right) {
    switch (random_.below(4)) {
    case 0:
      return exp(-(left * left)) + right;
    case 1:
      return log(1 + (left * left)) - sin(right);
    case 2:
      return pow(1.5 + cos(left), tanh(right));
    default:
      return left + right;
    }
  }

  Value expression(const Values& leaves, const Shape& shape, int depth) {
    if (depth == 0) {
      return fitted(random_.pick(leaves), shape);
    }
    const Value left = expression(leaves, shape, depth - 1);
    const Value right = expression(leaves, random_.one_in(4) ? Shape() : shape, depth - 1);
    switch (random_.below(7)) {
    case 0:
      return left * right;
    case 1:
      return left - right;
    case 2:
      return random_.one_in(2) ? minimum(left, right) : maximum(left, -right);
    default:
      return exact_ ? exact_operation(left, right) : smooth_operation(left, right);
    }
  }

  /// Composes the maps x -> a x + b, which is associative but not commutative.
  static Reducer affine() {
    return {[](const Values& like) { return Values{full_like(like[0], 1), full_like(like[1], 0)}; },
            [](const Values& sent) {
              return Values{where(sent[0] < 0, -1, full_like(sent[0], 1)), sent[1]};
            },
            [](const Values& first, const Values& then) {
              return Values{first[0] * then[0], (first[1] * then[0]) + then[1]};
            },
            [](const Values& state) { return Values{state[1]}; }, Order::ordered};
  }

  /// Rotates its state, so it is not even associative, and cannot be updated in place.
  static Reducer rotating() {
    Reducer reducer = reducers::sum().deterministic();
    reducer.combine = [](const Values& left, const Values& right) {
      const std::int64_t size = element_count(left[0].shape());
      const Value twice = concat({reshape(left[0], {size}), reshape(left[0], {size})}, 0);
      const Value rotated = reshape(slice(twice, 0, 1, size + 1), left[0].shape());
      return Values{right[0] - rotated, left[1] + right[1]};
    };
    return reducer;
  }

  Reducer some_reducer() {
    std::vector<Reducer> choices{reducers::sum(), reducers::sum(), reducers::min(), reducers::max(),
                                 reducers::sum().deterministic()};
    if (exact_) {
      choices.insert(choices.end(), {affine(), rotating()});
    }
    if (is_floating(dtype_)) {
      choices.push_back(exact_ ? reducers::mean() : reducers::online_softmax());
    } else {
      choices.push_back(reducers::product());
    }
    return random_.pick(choices);
  }

  /// Folded outputs are all-reduced, so that they do not depend on the ranks.
  ApplyResults random_apply(const Values& nodes, bool with_edge_outputs) {
    const Shape shape = nodes[0].shape();
    const bool edge_outputs = with_edge_outputs && random_.one_in(2);
    const Fold fold = some_fold();
    const auto edge = [&] {
      const Values leaves{at_source(nodes[0]),
                          at_source(nodes[0]),
                          at_source(nodes[1]),
                          at_destination(nodes[0]),
                          at_edge(edge_fields_[0]),
                          at_edge(edge_fields_[1]),
                          parameter_};
      const Value message = tamed(expression(leaves, shape, 2));
      EdgeResults results{{tamed(expression(leaves, shape, 1)), message}};
      if (edge_outputs) {
        results.outputs = {{expression(leaves, some_shape(), 1)}, {message, fold}};
      }
      return results;
    };
    const auto node = [&](const Values& reduced) {
      Values leaves{at_destination(nodes[1]), parameter_};
      for (const Value& value : reduced) {
        leaves.push_back(tamed(where(equal(value, value), value, 0)));
      }
      const Value result = tamed(expression(leaves, shape, 1) + leaves.back() + leaves[2]);
      return std::vector<Output>{{result}, {result, fold}};
    };
    ApplyResults results = apply(graph_, edge, some_reducer(), node);
    results.of_rows[1] = all_reduce(results.of_rows[1], fold);
    if (edge_outputs) {
      results.of_edges[1] = all_reduce(results.of_edges[1], fold);
    }
    return results;
  }

  Values step(const Values& state) {
    const Values applied = random_apply(state, false).of_rows;
    const Value degree = cast(random_.one_in(2) ? in_degree(graph_) : out_degree(graph_), dtype_);
    const Values leaves{applied[0], tamed(applied[1]), tamed(degree), state[1]};
    const Value other =
        expression(leaves, state[1].shape(), 1) + fitted(applied[0], state[1].shape());
    return {applied[0], random_.one_in(3) ? state[1] : tamed(other)};
  }

  Random& random_;
  const Edges& edges_;
  DType dtype_;
  bool exact_;
  bool scalars_only_;
  Builder builder_;
  Relation graph_;
  Values edge_fields_;
  Value parameter_;
  Tensors inputs_;
};

} // namespace

RandomProgram random_program(Random& random, const Edges& edges) {
  return Generator(random, edges).run();
}

} // namespace tiga::test
