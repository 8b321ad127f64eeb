#pragma once

// Lowers the tensor operations of an item region.
//
// Elementwise operations stay unevaluated until something stores them, so a chain of them is one
// pass of vectors over the item. Small items are unrolled and end up in registers; wide ones loop.

#include <functional>
#include <memory>

#include "ir/ir.hpp"
#include "kernels/loop_ir.hpp"

namespace tiga::kernels {

/// Up to one vector of an item's elements: `lanes` of them from `at`, along `axis`.
struct Chunk {
  std::vector<Reg> at;
  std::size_t axis = 0;
  int lanes = 1;
  int serial = 0; ///< Differs between any two chunks of one item.

  // A team names a chunk by these, and not by `at` and `axis`.
  Reg flat = 0;  ///< Its first element, in row-major order.
  int turn = -1; ///< Which of this lane's own chunks it is, if it is one.
};

struct Product;

struct Item {
  /// An item of one element. Its lanes, if it has several, are different rows or edges.
  struct InRegister {
    Reg value;
  };
  struct InMemory {
    Reg pointer;
    Shape strides;
  };
  using Formula = std::shared_ptr<std::function<Reg(const Chunk&)>>;

  DType dtype;
  Shape shape;
  std::variant<InRegister, InMemory, Formula> form;
  /// Whether a formula reads a lane's registers, so that each lane can ask only for its own chunks.
  bool is_dealt = false;
  std::optional<Reg> original = {}; ///< Where the elements of a formula lie densely, if they do.
  std::shared_ptr<const Product> product = {}; ///< In a tile, if it is one.
};

using Items = std::vector<Item>;

/// Supplies what a region reads from outside.
using Reader = FunctionRef<Item(const ir::Read&)>;

Shape dense_strides(const Shape& shape);

/// The last axis with more than one element, or else the first.
std::size_t vector_axis(const Shape& shape);

/// For a thread that holds whole items. TeamItemWriter deals them out among lanes.
class ItemWriter {
public:
  ItemWriter(const ir::Program& program, LoopWriter& loops) : loops_(loops), program_(program) {}
  virtual ~ItemWriter() = default;

  /// Room for `count` items that only store() and at() touch.
  virtual Reg room(const ir::TensorType& type, std::int64_t count = 1);

  /// What an item takes of a thread's registers, or 0 if it is too wide for them.
  virtual std::size_t register_bytes(const ir::TensorType& type) const { return type.item_bytes(); }

  /// The item that lies at `pointer`. With several `lanes`, the one-element items from there on.
  /// A wide item is read when it is stored, so its memory must not change until then.
  virtual Item at(Reg pointer, const ir::TensorType& type, int lanes = 1);

  /// The item that was stored at `copy`, and still lies at `original` too.
  virtual Item copied(Reg copy, Reg original, const ir::TensorType& type);

  static Item in_register(Reg value, const ir::TensorType& type) {
    return {type.dtype, type.shape, Item::InRegister{value}};
  }

  virtual void store(Reg pointer, const Item& item, int lanes = 1);

  /// Folds `item` into the one at `pointer`.
  void fold_into(Reg pointer, Fold fold, const Item& item, int lanes = 1);

  /// An item of this type that has the one-lane `value` in every element.
  Item filled(Reg value, const ir::TensorType& type);

  /// A copy that no longer depends on the memory that `item` was made from.
  Item detached(const Item& item);

  /// A copy of what another thread has for `item`; see LoopWriter::shuffle.
  Item shuffled(const Item& item, Reg distance, Reg width);

  Items evaluate(const ir::Region& region, const Items& arguments, Reader reader);

protected:
  /// The result of an operation that has so many `uses` in its region.
  virtual Item evaluate_op(const ir::Op& op, const Items& operands, int uses);

  /// The same as a `type` that has `added_axes` before those that the operation knows of.
  Item compute(const ir::Op& op, const ir::TensorType& type, const Items& operands, int added_axes);

  Item elementwise(const ir::TensorType& type, Items operands,
                   std::function<Reg(std::vector<Reg>)> function);
  Item view(const Item::InMemory& memory, const ir::TensorType& type);
  Reg address(const Item::InMemory& memory, DType dtype, const Chunk& chunk);
  virtual void for_each_chunk(const Shape& shape, FunctionRef<void(const Chunk&)> body);
  const ir::Program& program() const { return program_; }

  static Item formula(const ir::TensorType& type, std::function<Reg(const Chunk&)> read);

  virtual Item broadcast(const Item& item, const Shape& shape);
  virtual Item reshape(const Item& item, const ir::TensorType& type);
  virtual Item reduce(const Item& item, const ir::TensorType& type, std::size_t axis, Fold fold);

  /// Room for an item whose elements are read or written in another order.
  virtual Reg open_room(const ir::TensorType& type) { return room(type); }
  Item::InMemory in_memory(const Item& item);
  Reg read(const Item& item, const Chunk& chunk);
  virtual Reg load_chunk(const Item& item, const Chunk& chunk);
  void store_chunk(const Item::InMemory& memory, const Chunk& chunk, Reg value);
  virtual void write(const Item::InMemory& memory, const Item& item);
  int new_serial() { return ++chunks_; }

  LoopWriter& loops_; // NOLINT(readability-identifier-naming)

private:
  Item permute(const Item& item, const ir::TensorType& type, const Shape& axes);
  Item slice(const Item& item, const ir::TensorType& type, std::int64_t axis, std::int64_t begin);
  Item concat(const Items& items, const ir::TensorType& type, std::int64_t axis);

  const ir::Program& program_;
  int chunks_ = 0;
};

} // namespace tiga::kernels
