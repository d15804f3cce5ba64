//===- SizeInference.h - The state of working out an entry's sizes --------===//
//
//   SizeInference.cpp  the walk, and what is learned from constraints
//   IndexRules.cpp     the size that an `index` value is
//   ShapeRules.cpp     the shape that each op gives, and what it requires
//
//===----------------------------------------------------------------------===//

#ifndef FUSION_DIALECT_FUSION_SIZES_SIZEINFERENCE_H
#define FUSION_DIALECT_FUSION_SIZES_SIZEINFERENCE_H

#include "Dialect/Fusion/Sizes/SizeAnalysis.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::fusion {

/// Fills a `SizeAnalysis` in one walk. After the first error it goes on with
/// made-up sizes, in silence, until the current op is done.
class SizeInference {
public:
  explicit SizeInference(SizeAnalysis &analysis)
      : analysis(analysis), context(analysis.context) {}

  LogicalResult run() {
    for (BlockArgument argument : analysis.entry.getArguments())
      visitArgument(argument);
    visitBlock(analysis.entry.front());
    return failure(hasFailed);
  }

private:
  using Source = SizeAnalysis::Source;
  using enum Constraint::Relation;

  // The walk, and what the rules share.
  Expr constant(int64_t value) { return context.getConstant(value); }
  Shape shapeOf(Value value) { return analysis.getShape(value); }
  InFlightDiagnostic fail();
  void learn(Expr variable, Expr value);
  void learnFrom(const Constraint &constraint);
  void require(Expr found, Constraint::Relation relation, Expr expected,
               const Twine &what);
  void requireShape(ArrayRef<Expr> found, ArrayRef<Expr> expected,
                    const Twine &what);
  void requireSmall(double least, const Twine &what,
                    int limitLog2 = llvm::Log2_64(kMaxElements));
  /// Returns how near to 0 `expr` can come.
  static double getLeastMagnitude(Expr expr);
  Expr getSize(OpFoldResult index);
  Shape getDeclaredShape(Value result, ValueRange dynamicSizes);
  Shape getCommonShape(ValueRange values);
  void define(Value result, const Shape &shape);
  void visitArgument(BlockArgument argument);
  void visitBlock(Block &block);
  void visitOther();

  // The rules for `index` values.
  Expr inferSize();
  Expr inferDivision(Expr lhs, Expr rhs);

  // The rules for tensors.
  template <typename WindowOp>
  void requireWindow(WindowOp op, ArrayRef<Expr> whole, ArrayRef<Expr> window);
  void requireFollowed(Value table, ArrayRef<Expr> items,
                       ArrayRef<int64_t> followed);
  Expr countItems(Items items);
  Expr countValues(Items items, Expr rows, Value cut);
  template <typename RaggedOp>
  Shape getRaggedShape(RaggedOp op, int64_t leading);
  void visit(BroadcastOp op);
  void visit(ReshapeOp op);
  void visit(PermuteOp op);
  void visit(SliceOp op);
  void visit(UpdateSliceOp op);
  void visit(PadOp op);
  void visit(ConcatOp op);
  void visit(GatherOp op);
  void visit(ScatterOp op);
  void visit(ReduceOp op);
  void visitSort(Value input, uint64_t dim, Value count);
  void visit(RaggedToPaddedOp op);
  void visit(PaddedToRaggedOp op);
  void visit(RaggedBroadcastOp op);
  void visit(RaggedReduceOp op);
  void visit(KernelOp op);
  void visit(scf::IfOp op);
  void visit(cf::AssertOp op);
  void visit(func::ReturnOp op);

  SizeAnalysis &analysis;
  ExprContext &context;
  Operation *current = nullptr;
  /// Expressions known not to be negative, from the constraints so far.
  DenseSet<Expr> facts;
  bool hasFailed = false;
};

} // namespace mlir::fusion

#endif // FUSION_DIALECT_FUSION_SIZES_SIZEINFERENCE_H
