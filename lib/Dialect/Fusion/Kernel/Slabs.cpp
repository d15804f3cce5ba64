//===- Slabs.cpp - The whole rows that a tile of an access lies in --------===//

#include "Dialect/Fusion/Kernel/Placement.h"
#include "Dialect/Fusion/Sizes/Entries.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::fusion;

/// No shared memory holds more elements.
static constexpr int64_t kMaxSlab = 1 << 20;

std::optional<RowLookup> fusion::findRowLookup(const KernelGraph &graph,
                                               const Node &load) {
  if (load.kind != Node::Load || load.rows)
    return std::nullopt;
  auto data = llvm::filter_to_vector<1>(
      load.offset.getVariables(),
      [](const Atom *variable) { return variable->kind == Atom::Data; });
  if (data.size() != 1)
    return std::nullopt;
  Expr index = data[0]->expr;
  const Expr *bound = llvm::find_if(load.conditions, [&](Expr condition) {
    return (condition + index).isUniform();
  });
  if (load.offset.getStride(index) != 1 || bound == load.conditions.end() ||
      !llvm::is_contained(load.conditions, index))
    return std::nullopt;
  return RowLookup{load.offset - index, index, *bound + index + 1};
}

/// Whether `tensor` began empty, and was first written at loaded indices.
static bool hasUnwrittenParts(Value tensor) {
  Value memory = findMemory(tensor);
  auto isLoaded = [](Value input) {
    Operation *op = input.getDefiningOp();
    return op && isa<KernelOp>(op->getParentOp());
  };
  return memory.getDefiningOp<tensor::EmptyOp>() &&
         llvm::any_of(memory.getUsers(), [&](Operation *user) {
           auto store = dyn_cast<StoreOp>(user);
           return store && llvm::any_of(store.getInputs(), isLoaded);
         });
}

/// Any part of a dense tensor may be read, so the rows need not be wanted, and
/// the run can start and end with whole vectors.
std::optional<Slab> Placement::getSlab(const Node &load,
                                       const RowLookup &lookup) const {
  ExprContext &context = graph.getContext();
  Shape shape = graph.getSizes().getShape(load.source);
  if (graph.getSizes().getStrides(load.source) != context.getStrides(shape) ||
      lookup.length.getRange().lo < 0 || hasUnwrittenParts(load.source))
    return std::nullopt;
  Expr rest = lookup.start, start = context.getConstant(0), row = start;
  int64_t rows = 1;
  for (unsigned dim : getMembers(getDims(graph.getAxes(lookup.start)))) {
    if (schedule.dims[dim].peel > 1)
      return std::nullopt;
    if (schedule.getTileSize(dim) == 1)
      continue;
    rest = rest - flatten(bit(dim)) * lookup.length;
    if (std::exchange(rows, schedule.getTileSize(dim)) > 1 ||
        graph.getAxes(rest) & getAxes(bit(dim)))
      return std::nullopt;
    row = layouts[0].inTile[dim];
    start = (layouts[0].positions[dim] - row) * lookup.length;
  }
  if (lookup.length.getRange().hi > kMaxSlab / rows)
    return std::nullopt;
  start = start + place(rest);
  int64_t vector = 16 / getByteWidth(load.types[0]);
  Expr early = start.mod(vector);
  return Slab{start.floorDiv(vector) * vector, context.getProduct(shape),
              (lookup.length * rows + early.getRange().hi).ceilDiv(vector) *
                  vector,
              early + row * lookup.length + lookup.index};
}

std::optional<Slab> Placement::getSlab(const Node &access) const {
  if (access.layout != 0)
    return std::nullopt;
  if (std::optional<RowLookup> lookup = findRowLookup(graph, access))
    return getSlab(access, *lookup);
  SmallVector<unsigned> dims = getMembers(getDims(access.axes));
  if (dims.size() < 2 || !access.conditions.empty() ||
      flatten(toSet(dims)) != access.offset ||
      llvm::any_of(dims,
                   [&](unsigned dim) { return schedule.dims[dim].peel > 1; }))
    return std::nullopt;
  // A tile has some rows of one dimension, all of the later ones, and one point
  // of each earlier one.
  auto getExtent = [&](unsigned dim) {
    return graph.getExtent(getAxes(bit(dim)));
  };
  Expr zero = graph.getContext().getConstant(0), width = zero + 1,
       within = zero;
  for (; dims.size() > 1 &&
         !(getFactorsOf(bit(dims.back())) & (bit(schedule.outer.size()) - 1));
       dims.pop_back()) {
    within = within + layouts[0].inTile[dims.back()] * width;
    width = width * getExtent(dims.back());
  }
  unsigned rows = dims.pop_back_val();
  if (getDims(access.axes) >> rows == 1)
    return std::nullopt;
  Expr before = zero, all = getExtent(rows);
  for (unsigned dim : dims) {
    if (schedule.getTileSize(dim) > 1 || !getBounds(bit(dim)).empty())
      return std::nullopt;
    before = before * getExtent(dim) + layouts[0].positions[dim];
  }
  Expr row = layouts[0].inTile[rows];
  return Slab{(before * all + layouts[0].positions[rows] - row) * width,
              (before + 1) * all * width, width * schedule.getTileSize(rows),
              row * width + within};
}
