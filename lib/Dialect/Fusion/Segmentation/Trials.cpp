//===- Trials.cpp - What a kernel would read and cost ---------------------===//

#include "Dialect/Fusion/Segmentation/Trials.h"

#include "Dialect/Fusion/Formation/Formation.h"
#include "Dialect/Fusion/Scheduling/Sequences.h"
#include "Dialect/Fusion/Scheduling/Variants.h"
#include "Support/Key.h"

using namespace mlir;
using namespace mlir::fusion;

/// Returns bytes that are equal for graphs which differ only in their locations
/// and in which tensors of a shape and alignment they access.
static std::string encodeStructure(const KernelGraph &graph) {
  std::string key;
  addListToKey(key, graph.getExtents());
  DenseMap<Value, unsigned> sources;
  for (const Node &node : graph.getNodes()) {
    addToKey(key, node.kind,
             node.name ? node.name->getAsOpaquePointer() : nullptr,
             node.properties);
    addListToKey(key, node.types);
    addListToKey(key, node.operands);
    if (node.kind == Node::Compute)
      continue;
    addToKey(key, node.offset, node.rows,
             node.combiner.kind ? static_cast<int>(*node.combiner.kind) : -1,
             node.combiner.body, node.mode, node.running, node.ordered,
             node.isSort);
    addListToKey(key, node.conditions);
    addListToKey(key, node.over);
    if (!node.isAccess())
      continue;
    addToKey(key,
             sources.try_emplace(node.source, sources.size()).first->second,
             graph.getSizes().getAlignment(node.source));
    addListToKey(key, graph.getSizes().getShape(node.source));
  }
  return key;
}

/// Returns the cost of the best schedule, if there is one. Planning costs more
/// than all else here, and different ops often give the same graph.
std::optional<Cost> Trials::estimateCost(const KernelGraph &graph) {
  auto [known, isNew] = costsByStructure.try_emplace(encodeStructure(graph));
  if (!isNew)
    return known->second;
  std::optional<Sequence> general = scheduleSequence(graph, target);
  if (!general)
    return std::nullopt;
  // The sequence for rows of any length is only the last resort.
  if (std::optional<KernelGraph> typical =
          general->cost.mayBeQuadratic ? std::nullopt : assumeTypical(graph))
    if (std::optional<Candidate> guarded = scheduleKernel(*typical, target))
      return known->second = guarded->cost;
  return known->second = general->cost;
}

static SmallVector<Value> getLoads(const KernelGraph &graph) {
  SmallVector<Value> loads;
  for (const Node &node : graph.getNodes())
    if (node.readsTensor())
      loads.push_back(node.source);
  return loads;
}

Trial Trials::form(ArrayRef<Value> results,
                   function_ref<bool(Operation *)> isInside) {
  Formation formation = formKernel(sizes, results, isInside);
  Trial trial;
  trial.cuts = std::move(formation.cuts);
  std::optional<Cost> cost =
      formation.graph ? estimateCost(*formation.graph) : std::nullopt;
  if (!cost) {
    trial.obstacle =
        formation.graph ? "no schedule suits both" : formation.obstacle;
    return trial;
  }
  trial.cost = *cost;
  trial.numNodes = formation.graph->getNodes().size();
  trial.loads = getLoads(*formation.graph);
  trial.takeGraph = [graph = std::move(*formation.graph)]() mutable {
    return std::move(graph);
  };
  return trial;
}

Trial Trials::repeat(const Outcome &outcome, Ancestry ancestry,
                     ArrayRef<Value> results) {
  Trial trial{outcome.obstacle, {}, outcome.cost, outcome.numNodes, {}, {}};
  for (unsigned position : outcome.cuts)
    trial.cuts.push_back(ancestry.values[position].getDefiningOp());
  for (unsigned position : outcome.loads)
    trial.loads.push_back(ancestry.values[position]);
  if (trial.obstacle.empty())
    trial.takeGraph = [&sizes = sizes, results = llvm::to_vector(results),
                       inside = std::move(ancestry.inside)] {
      auto isInside = [&](Operation *op) {
        return llvm::is_contained(inside, op);
      };
      return formKernel(sizes, results, isInside).graph.value();
    };
  return trial;
}

Trial Trials::run(ArrayRef<Value> results,
                  function_ref<bool(Operation *)> isInside) {
  std::optional<Ancestry> ancestry = ancestries.find(results, isInside);
  if (!ancestry)
    return form(results, isInside);
  if (auto known = outcomes.find(ancestry->key); known != outcomes.end())
    return repeat(known->second, std::move(*ancestry), results);

  Trial trial = form(results, isInside);
  auto locate = [&](auto isSought) -> unsigned {
    const Value *found = llvm::find_if(ancestry->values, isSought);
    assert(found != ancestry->values.end() && "formation looked further");
    return found - ancestry->values.begin();
  };
  Outcome outcome{trial.obstacle, {}, {}, trial.cost, trial.numNodes};
  for (Operation *cut : trial.cuts)
    outcome.cuts.push_back(
        locate([&](Value value) { return value.getDefiningOp() == cut; }));
  for (Value load : trial.loads)
    outcome.loads.push_back(locate([&](Value value) { return value == load; }));
  outcomes.try_emplace(ancestry->key, std::move(outcome));
  return trial;
}
