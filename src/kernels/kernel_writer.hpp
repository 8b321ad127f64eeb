#pragma once

#include "kernels/kernel.hpp"
#include "kernels/team_items.hpp"
#include "kernels/tiling.hpp"

namespace tiga::kernels {

inline constexpr std::int64_t cache_line = 64;

/// Whether every value in `regions` has one element, so that rows can share a vector.
bool only_single_elements(const ir::Program& program, std::span<const ir::Region> regions);

/// What all traversals share: the kernel's table, the reducer's algebra, and the results.
class KernelWriter {
public:
  /// With a `team` the kernel is for a GPU. With a `tiling`, its first region is left to tiles.
  KernelWriter(const ir::Program& program, const ir::Op& op, std::optional<Team> team,
               std::optional<Tiling> tiling);
  KernelWriter(const KernelWriter&) = delete;
  KernelWriter& operator=(const KernelWriter&) = delete;

  /// Where a field is: its own rows, and its ghosts if it is read at sources.
  struct Field {
    ir::Read read;
    ir::TensorType type;
    Reg data;
    Reg ghosts;
  };

  /// The fields of graph::Visit. On a GPU the block is a warp, and the first row a team's.
  struct Visit {
    Reg block;
    Reg first_row;
    Reg end_row;
    Reg resumes;
    Reg finishes;
  };

  struct Result {
    ir::TensorType type;
    std::optional<Fold> fold;
    Reg data;
    Reg running; ///< The fold so far, with a lane for each row of a vector.
  };

  /// Gives the items of a field for the current edge or row.
  using FieldReader = FunctionRef<Item(const Field&)>;

  /// A pointer to each part of a reducer state, or to the first of an array of them.
  using State = std::vector<Reg>;

  LoopWriter& loops() { return loops_; }
  ItemWriter& items() { return *items_; }
  int team_lanes() const { return team_.value_or(Team()).lanes; }
  const ir::Op& op() const { return op_; }
  const Visit& visit() const { return visit_; }
  const std::vector<Field>& fields() const { return fields_; }
  const Field& field(const ir::Read& read) const {
    return *std::ranges::find(fields_, read, &Field::read);
  }
  const ir::Program& program() const { return program_; }
  const std::optional<Tiling>& tiling() const { return tiling_; }
  const std::vector<ir::TensorType>& state_types() const { return state_types_; }
  std::span<const Result> tiled_results() const { return {results_.data(), tiled_results_}; }
  Reg parameter(ir::ValueId value) const { return parameter_pointers_.at(value); }
  Reg pointer(Word word);
  Reg integer(Word word);

  /// The visit's block on the CPU. On a GPU, this block of threads, and how many there are.
  Reg block();
  Reg blocks();

  /// The fields of a GPU's Launch.
  Reg launch_number(std::int64_t offset);
  Reg launch_array(std::int64_t offset);

  /// Row `row` of an array of items of `type`, and with several lanes the rows after it.
  Item item_at(Reg array, const ir::TensorType& type, Reg row, int lanes = 1);

  State new_state(std::int64_t count);
  /// The states in which rows wait between their two visits, by row; on a GPU, those of pieces.
  const State& waiting_states() const { return waiting_; }
  State state_at(const State& states, Reg index);
  Items load_state(const State& state, int lanes = 1);
  void store_state(const State& state, const Items& items, int lanes = 1);
  Items identity();
  /// The same for one row, whose fields a scan starts from.
  Items identity(Reg row);

  /// Runs the edge function, stores its outputs at row `edge`, and returns the lifted messages.
  /// Only a scan has arguments for it.
  Items send(FieldReader reader, Reg edge, const Items& so_far = {});

  /// Sends along an edge, and combines its messages into `state`.
  void reduce_edge(const State& state, FieldReader reader, Reg edge);

  /// Prefetches row `edge` of the outputs that are kept for each edge.
  void prefetch_edge_outputs(Reg edge);

  /// `state = combine(state, right)`.
  void combine_into(const State& state, const Items& right, int lanes = 1);

  /// Has `fill` reduce into a state for each of some lanes, and combines those into `state`.
  void reduce_in_lanes(const State& state, int lanes, FunctionRef<void(const State&)> fill);

  /// Finalizes the state of `row`, runs the node function and stores its outputs.
  void finish_row(Reg row, const Items& state, int lanes = 1);

  /// Runs `body` for the rows of the visit: `lanes` at a time, and the last few one by one.
  void for_rows(int lanes, FunctionRef<void(Reg row, int lanes)> body);

  /// Finishes each row of the visit, several at a time where that is possible.
  void finish_rows(FunctionRef<Items(Reg row, int lanes)> state_of);

  LoopFunction finish() &&;

private:
  Visit read_visit();
  int lanes_of_rows() const;
  int running_lanes(const ir::TensorType& type) const;
  void fold_across_teams(const Result& result);
  Reg table_word(std::size_t index);
  Items evaluate(const ir::Region& region, const Items& arguments, FieldReader reader);
  Items evaluate(ir::ApplyRegion region, const Items& arguments);
  void deliver(const Result& result, const Item& item, Reg position, int lanes);

  const ir::Program& program_;
  const ir::Op& op_;
  std::optional<Team> team_;
  std::optional<Tiling> tiling_;
  LoopWriter loops_;
  std::unique_ptr<ItemWriter> items_;
  Visit visit_{};
  std::vector<Field> fields_;
  std::map<ir::ValueId, Item> parameters_;
  std::map<ir::ValueId, Reg> parameter_pointers_;
  std::vector<Result> results_;
  std::size_t tiled_results_ = 0;
  std::size_t edge_outputs_ = 0;
  std::vector<ir::TensorType> state_types_;
  State waiting_;
  Reg edge_ = 0; // the one that is being sent along
};

void traverse_rows(KernelWriter& kernel, const graph::LayoutTraits& traits, bool edges_in_lanes);
void traverse_slices(KernelWriter& kernel);
void traverse_tiles(KernelWriter& kernel, const Tiling& tiling);
void traverse_pieces(KernelWriter& kernel, const graph::LayoutTraits& traits);

} // namespace tiga::kernels
