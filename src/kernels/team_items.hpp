#pragma once

// Items on a GPU, where a team of neighbouring lanes shares each one.
//
// An item is cut into cells of up to 16 bytes in row-major order, and the cells are dealt to the
// lanes in turn. The widest item of an operation is its frame. A narrower item that divides the
// frame's cells evenly follows it: a lane has the element that lies over each of its cells. So a
// score for each head reaches that head's values with no traffic between lanes, and a sum over a
// head is a few shuffles. Any other movement of elements goes through the team's scratch.

#include <span>

#include "kernels/items.hpp"

namespace tiga::kernels {

struct Team {
  int lanes = 1;
  std::int64_t frame = 1; ///< In elements.
  int cell = 1;           ///< The most elements that a cell has.
};

/// For the items of `regions`.
Team team_for(const ir::Program& program, std::span<const ir::Region> regions);

class TeamItemWriter final : public ItemWriter {
public:
  TeamItemWriter(const ir::Program& program, LoopWriter& loops, const Team& team);

  Reg room(const ir::TensorType& type, std::int64_t count) override;
  std::size_t register_bytes(const ir::TensorType& type) const override;
  Item at(Reg pointer, const ir::TensorType& type, int lanes) override;
  Item copied(Reg copy, Reg original, const ir::TensorType& type) override;
  void store(Reg pointer, const Item& item, int lanes) override;

private:
  /// How an item of some size is dealt.
  struct Deal {
    int cell; ///< Elements in each.
    std::int64_t cells;
    std::int64_t copies; ///< How many consecutive cells have the same element.
    std::int64_t turns;  ///< The cells of a lane.
  };

  /// `counts` is false in a lane that only repeats another's chunk.
  using ChunkBody = FunctionRef<void(const Chunk&, std::optional<Reg> counts)>;

  Item broadcast(const Item& item, const Shape& shape) override;
  Item reshape(const Item& item, const ir::TensorType& type) override;
  Item reduce(const Item& item, const ir::TensorType& type, std::size_t axis, Fold fold) override;
  Reg open_room(const ir::TensorType& type) override;
  Reg load_chunk(const Item& item, const Chunk& chunk) override;
  void write(const Item::InMemory& memory, const Item& item) override;

  Deal deal_of(std::int64_t size) const;
  bool follows_frame(std::int64_t size) const;
  void for_own_chunks(std::int64_t size, ChunkBody body);
  Reg own_cell(Reg pointer, DType dtype, const Chunk& chunk);
  std::vector<Chunk> located(Shape shape, Item::InMemory& memory, const Chunk& chunk);
  Reg fold_across(Fold fold, Reg value, std::int64_t from_distance, std::int64_t lanes);
  Item fold_all(const Item& item, const ir::TensorType& type, Fold fold);
  Item fold_in_turn(const Item& item, const ir::TensorType& type, std::int64_t inner, Fold fold);

  Team team_;
  std::int64_t frame_cells_;
  Reg lane_;
};

} // namespace tiga::kernels
