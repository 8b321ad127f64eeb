#pragma once

#include <functional>
#include <optional>

#include "tiga/value.hpp"

namespace tiga {

/// How much freedom an apply has with the messages of a row.
enum class Order : std::uint8_t {
  free,    ///< `combine` is associative and commutative: any order will do.
  ordered, ///< It is associative: runs of consecutive edges may be combined on their own.
  strict,  ///< A left fold in edge order. The bits are the same on any number of ranks.
};

/// How the messages of a row become its result: finalize(combine(... combine(identity, lift(m1))
/// ..., lift(mn))). The state is a tuple of items. Each function is traced once.
struct Reducer {
  /// The state of an empty row. `like` gives its dtypes and shapes, for full_like.
  std::function<Values(const Values& like)> identity;
  /// From an edge's messages to a state. If it is empty, the messages are the state.
  std::function<Values(const Values& messages)> lift;
  std::function<Values(const Values& left, const Values& right)> combine;
  /// From a state to the row's results. If it is empty, the state is the result.
  std::function<Values(const Values& state)> finalize;
  Order order = Order::strict;
  /// Optional, for gradients. Given the row's last state as a constant, and one edge's lifted
  /// state, it gives that edge's term of a sum that equals the last state. A part for which it
  /// gives a constant must not matter to the results, as the shift of a softmax does not.
  ///
  /// It is derived for a `combine` that adds, or takes the minimum or maximum of, each part. Other
  /// reducers without it are differentiated by scans, which store two states an edge.
  std::function<Values(const Values& last, const Values& lifted)> share = {};
  /// For a state that starts with its top score, as online_softmax's does. Over a dense relation, a
  /// tile of edges is skipped if in each row all weigh less than this ratio of the best so far.
  std::optional<double> prunes = {};

  /// This reducer as a left fold in edge order.
  Reducer deterministic() const;
};

/// All but online_softmax reduce each of an edge's messages on its own.
namespace reducers {

Reducer sum();     ///< 0 for an empty row.
Reducer product(); ///< 1 for an empty row.
Reducer mean();    ///< NaN for an empty row.
Reducer min();     ///< Infinity or the largest integer for an empty row. NaN propagates.
Reducer max();     ///< The mirror image of min.

/// Takes the messages (score, value), where the score broadcasts to the value, and gives the mean
/// of the values weighted by the softmax of the scores. A row with no finite score gives 0.
Reducer online_softmax();

} // namespace reducers
} // namespace tiga
