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
  int serial = 0; ///< Differs between any two chunks.
};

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
};

using Items = std::vector<Item>;

/// Supplies what a region reads from outside.
using Reader = FunctionRef<Item(const ir::Read&)>;

class ItemWriter {
public:
  ItemWriter(const ir::Program& program, LoopWriter& loops) : program_(program), loops_(loops) {}

  /// The item that lies at `pointer`. With several `lanes`, the one-element items from there on.
  /// A wide item is read when it is stored, so its memory must not change until then.
  Item at(Reg pointer, const ir::TensorType& type, int lanes = 1);

  static Item in_register(Reg value, const ir::TensorType& type) {
    return {type.dtype, type.shape, Item::InRegister{value}};
  }

  void store(Reg pointer, const Item& item, int lanes = 1);

  /// Folds `item` into the one at `pointer`.
  void fold_into(Reg pointer, Fold fold, const Item& item, int lanes = 1);

  /// An item of this type that has the one-lane `value` in every element.
  Item filled(Reg value, const ir::TensorType& type);

  /// A copy that no longer depends on the memory that `item` was made from.
  Item detached(const Item& item);

  Items evaluate(const ir::Region& region, const Items& arguments, Reader reader);

private:
  Item evaluate(const ir::Op& op, const Items& operands);
  Item elementwise(const ir::TensorType& type, Items operands,
                   std::function<Reg(std::vector<Reg>)> compute);
  Item broadcast(const Item& item, const Shape& shape);
  Item reshape(const Item& item, const ir::TensorType& type);
  Item permute(const Item& item, const ir::TensorType& type, const Shape& axes);
  Item slice(const Item& item, const ir::TensorType& type, std::int64_t axis, std::int64_t begin);
  Item concat(const Items& items, const ir::TensorType& type, std::int64_t axis);
  Item reduce(const Item& item, const ir::TensorType& type, std::size_t axis, Fold fold);

  Item::InMemory in_memory(const Item& item);
  Item view(const Item::InMemory& memory, const ir::TensorType& type);
  Reg address(const Item::InMemory& memory, DType dtype, const Chunk& chunk);
  Reg read(const Item& item, const Chunk& chunk);
  void write(const Item::InMemory& memory, const Item& item);
  void for_each_chunk(const Shape& shape, FunctionRef<void(const Chunk&)> body);

  const ir::Program& program_;
  LoopWriter& loops_;
  int chunks_ = 0;
};

} // namespace tiga::kernels
