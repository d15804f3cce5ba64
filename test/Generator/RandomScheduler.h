//===- RandomScheduler.h - Draws schedules, legal or not ------------------===//
//
//   Schedules.cpp        any schedule
//   TensorSchedules.cpp  those that give a dot to tensor cores
//
//===----------------------------------------------------------------------===//

#ifndef FUSION_TEST_GENERATOR_RANDOMSCHEDULER_H
#define FUSION_TEST_GENERATOR_RANDOMSCHEDULER_H

#include "Random.h"

#include "Dialect/Fusion/Kernel/Placement.h"

namespace mlir::fusion::generator {

class RandomScheduler {
public:
  /// A draw for a producer has eight warps, and often clusters that share an
  /// operand. The kernel must then be allowed all registers.
  RandomScheduler(const KernelGraph &graph, Random &random, bool isForProducer)
      : graph(graph), random(random), isForProducer(isForProducer) {}

  /// Each of these draws a schedule, and returns the graph with places that
  /// suit it. It returns nothing if the draw is of no use.
  std::optional<KernelGraph> draw();
  /// The graph must have dots, with the terms that they are to have.
  std::optional<KernelGraph> drawForTensorCores(const Target &target);

  const Schedule &getSchedule() const { return schedule; }

private:
  /// The dimensions that a dot's tile spans.
  struct Sides {
    unsigned rows, columns, depth;
  };

  // Schedules.cpp
  bool mayMerge(unsigned first, unsigned second) const;
  bool anyNodeOver(unsigned dim, function_ref<bool(const Node &)> test) const;
  int64_t guessExtent(unsigned dim) const;
  void drawDims();
  Factors drawLayout();
  Factors redraw(const Factors &layout);
  void drawOuter(unsigned dim);
  void drawOuter();
  /// Whether the schedule is a valid attribute, and covers at most `spare`
  /// points more than a few times those of the kernel. Idle threads are slow to
  /// simulate.
  bool isWorthTrying(double spare) const;
  KernelGraph drawPlaces();
  void drawHints(KernelGraph &placed);

  // TensorSchedules.cpp
  std::optional<Sides> drawSides(const Node &dot);
  Factors drawAccumulators(Sides sides, Type term, bool hasWarpgroups);
  unsigned addLayout(unsigned inner, unsigned outer, unsigned absent,
                     Type element);
  unsigned addOperandLayout(Sides sides, Ref operand);
  void drawTensorOuter(Sides sides);
  KernelGraph drawTensorPlaces(Sides sides);

  const KernelGraph &graph;
  Random &random;
  bool isForProducer;
  Schedule schedule;
  /// Whether the draw has one loop, and copies whole vectors to rings, as TMA
  /// needs. Few would by chance.
  bool isTidy = false;
};

} // namespace mlir::fusion::generator

#endif // FUSION_TEST_GENERATOR_RANDOMSCHEDULER_H
