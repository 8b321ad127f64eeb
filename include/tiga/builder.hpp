#pragma once

#include <memory>
#include <utility>

#include "tiga/error.hpp"
#include "tiga/program.hpp"
#include "tiga/reducer.hpp"
#include "tiga/value.hpp"

namespace tiga {

/// A graph as a program sees it. Each destination is a row, which its incoming edges reduce into.
struct Relation {
  Value value;
  Space sources;
  Space destinations;
  Space edges;
};

/// Records a program. A wrong operation throws an input error that names its line.
class Builder {
public:
  Builder();
  ~Builder();
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  /// Declares a graph whose sources and destinations are the same nodes.
  Relation relation(const std::string& name = "graph");
  Relation bipartite_relation(const std::string& name = "graph");

  /// Declares an input of one item, which is the same on all ranks.
  Value input(const std::string& name, DType dtype, const Shape& shape = {});

  /// Declares an input with an item for each of this rank's rows of `space`. A space that
  /// belongs to no relation takes its size from ExecutableOptions::extents.
  Value input(const std::string& name, const Space& space, DType dtype, const Shape& shape = {});

  Value constant(const Operand& number, DType dtype);

  /// Verifies the program and names its outputs.
  Program finish(const std::vector<std::pair<std::string, Value>>& outputs);

private:
  std::unique_ptr<ir::Recorder> recorder_;
};

// Inside an edge function these give the current edge's item of a field. A node function has only
// at_destination. Single items, such as parameters, are used as they are.
Value at_source(Value field, SourceLine line = SourceLine::current());
Value at_destination(Value field, SourceLine line = SourceLine::current());
Value at_edge(Value field, SourceLine line = SourceLine::current());

/// A result of an edge or node function: kept for each edge or row, or folded over this rank's.
struct Output {
  Value value;
  std::optional<Fold> fold = std::nullopt;
};

struct EdgeResults {
  Values messages;
  std::vector<Output> outputs = {};
};

struct ApplyResults {
  Values of_rows;  ///< The node function's outputs.
  Values of_edges; ///< The edge function's outputs.
};

/// Sends a message along each edge and reduces the messages of each destination.
Value apply(const Relation& relation, const std::function<Value()>& message,
            const Reducer& reducer = reducers::sum(), SourceLine line = SourceLine::current());

/// The general form. Without a node function, the reducer's results are kept for each row.
ApplyResults apply(const Relation& relation, const std::function<EdgeResults()>& edge,
                   const Reducer& reducer,
                   const std::function<std::vector<Output>(const Values& reduced)>& node = {},
                   SourceLine line = SourceLine::current());

enum class Direction : std::uint8_t { forward, backward };

/// Carries a state along each row, from that row's items of `initial`. `step` is an edge function
/// that takes the state so far, and sends the next one as its messages. The last is kept by row.
ApplyResults scan(const Relation& relation, const Values& initial,
                  const std::function<EdgeResults(const Values& state)>& step,
                  Direction direction = Direction::forward,
                  SourceLine line = SourceLine::current());

/// The same edges with their ends swapped. Edge fields serve both. On several ranks a row's
/// edges stay apart, so a reducer over it must add, or take the minimum or the maximum of, each
/// part of its state, and `strict` only fixes the order within a rank.
Relation transpose(const Relation& relation, SourceLine line = SourceLine::current());

/// The int64 number of edges of each destination, and of each source on all ranks together.
Value in_degree(const Relation& relation, SourceLine line = SourceLine::current());
Value out_degree(const Relation& relation, SourceLine line = SourceLine::current());

/// For each node of a square relation, the least of the int64 `labels` in its weak component.
Value least_in_component(const Relation& relation, Value labels,
                         SourceLine line = SourceLine::current());

/// Ends the run with an input error or a failure unless `condition`, one boolean, holds on every
/// rank. Each `{}` in the message stands for the next of the `numbers`.
void require(Value condition, ErrorKind kind, const std::string& message,
             const Values& numbers = {}, SourceLine line = SourceLine::current());

/// One step of a loop. It returns values with the types of those that it was given.
using LoopBody = std::function<Values(const Values& state)>;

/// Runs `body` `count` times, where `count` is one int64.
Values repeat(const Operand& count, const Values& initial, const LoopBody& body);

struct WhileResults {
  Values state;
  Value iterations; ///< One int64.
};

/// Runs `body` while `condition` gives true, at most `limit` times. The condition must be the same
/// on all ranks, as it is when it comes from all_reduce; otherwise the run ends with an error.
WhileResults while_loop(const Operand& limit, const Values& initial,
                        const std::function<Value(const Values& state)>& condition,
                        const LoopBody& body);

/// Lowers each node's number to the least that an edge offers it, until none changes. `offer` is an
/// edge function of the source's number. It gives no less than that, and no less for a larger one.
/// The result then does not depend on the order of the edges, so low sources can go first.
WhileResults settle(const Relation& relation, Value start,
                    const std::function<Value(Value of_source)>& offer,
                    SourceLine line = SourceLine::current());

} // namespace tiga
