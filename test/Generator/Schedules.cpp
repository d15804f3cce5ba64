//===- Schedules.cpp - Random legal schedules -----------------------------===//
//
// Every schedule that the compiler accepts must compute the same function. The
// ones here are drawn with no regard for speed, and kept if they are accepted.
//
//===----------------------------------------------------------------------===//

#include "Case.h"
#include "RandomScheduler.h"

#include "Dialect/Fusion/Scheduling/FindDots.h"
#include "Dialect/Fusion/Scheduling/Groups.h"
#include "Dialect/Fusion/Scheduling/Terms.h"
#include "Reference/Elements.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::fusion;
using namespace mlir::fusion::generator;
using enum Binding;

static bool needsOrder(const Node &node) {
  return !node.over.empty() && (node.running || node.isSequential());
}

bool RandomScheduler::mayMerge(unsigned first, unsigned second) const {
  auto splits = [&](BitSet axes) {
    return bool(axes & bit(first)) != bool(axes & bit(second));
  };
  return llvm::none_of(graph.getNodes(), [&](const Node &node) {
    auto lacksOne = [&](Ref operand) {
      return splits(graph[operand.node].axes);
    };
    return splits(toSet(node.over)) ||
           (node.isDot && llvm::any_of(node.operands, lacksOne)) ||
           (node.kind == Node::Store && splits(node.axes));
  });
}

bool RandomScheduler::anyNodeOver(unsigned dim,
                                  function_ref<bool(const Node &)> test) const {
  return llvm::any_of(graph.getNodes(), [&](const Node &node) {
    return toSet(node.over) & toSet(schedule.dims[dim].axes) && test(node);
  });
}

int64_t RandomScheduler::guessExtent(unsigned dim) const {
  int64_t product = 1;
  for (unsigned axis : schedule.dims[dim].axes) {
    auto [least, most] = graph.getExtents()[axis].getRange();
    product *=
        most <= 1024 || least == most ? most : std::max<int64_t>(least, 24);
  }
  return product;
}

void RandomScheduler::drawDims() {
  BitSet left = graph.getAllAxes();
  for (const Node &node : graph.getNodes()) {
    if (needsOrder(node) && isSubset(toSet(node.over), left)) {
      schedule.dims.push_back({llvm::to_vector<4>(node.over)});
      left &= ~toSet(node.over);
    }
  }
  size_t numFixed = schedule.dims.size();
  SmallVector<unsigned> axes = getMembers(left);
  if (random.percent(25))
    random.shuffle(axes);
  for (unsigned axis : axes) {
    if (schedule.dims.size() == numFixed || random.percent(35) ||
        !mayMerge(schedule.dims.back().axes[0], axis))
      schedule.dims.emplace_back();
    schedule.dims.back().axes.push_back(axis);
  }
  // Lanes need a dimension, even where no axis can take them.
  if (axes.empty())
    schedule.dims.emplace_back();
}

Factors RandomScheduler::drawLayout() {
  SmallVector<int64_t> room =
      llvm::map_to_vector(llvm::seq<unsigned>(schedule.dims.size()),
                          [&](unsigned dim) { return guessExtent(dim); });
  Factors layout;
  auto place = [&](Binding binding, int64_t size) {
    SmallVector<unsigned> dims;
    for (unsigned dim : llvm::seq<unsigned>(room.size()))
      if (binding == Registers ||
          !anyNodeOver(dim, std::mem_fn(&Node::isSequential)))
        dims.append(room[dim] > 1 ? 8 : 1, dim);
    unsigned dim = dims.empty() ? 0 : random.pick(dims);
    room[dim] = llvm::divideCeilSigned(room[dim], size);
    layout.push_back({binding, dim, size});
  };
  if (random.percent(25))
    place(Registers, random.pick({2, 2, 3}));
  for (int64_t warps = 1; warps <= 4 && random.percent(warps == 1 ? 65 : 25);
       warps *= layout.back().size)
    place(Warps, random.pick({2, 2, 3, 4, 4, 5, 7, 8}));
  for (int64_t bits = 5; bits > 0;) {
    int64_t taken = random.percent(40) ? bits : random.between(1, bits);
    place(Lanes, 1 << taken);
    bits -= taken;
  }
  if (random.percent(70))
    place(Registers, random.pick({2, 2, 3, 4, 4, 8}));
  if (random.percent(25))
    random.shuffle(layout);
  return layout;
}

/// Returns another layout of the same tile.
Factors RandomScheduler::redraw(const Factors &layout) {
  Factors digits;
  for (Factor factor : layout) {
    for (; factor.size % 2 == 0 && factor.size > 2; factor.size /= 2)
      digits.push_back({factor.binding, factor.dim, 2});
    digits.push_back(factor);
  }
  for (Factor &digit : digits)
    if (Factor &other = digits[random.below(digits.size())];
        other.size == digit.size)
      std::swap(digit.dim, other.dim);
  if (random.percent(30))
    random.shuffle(digits);
  Factors merged;
  for (Factor digit : digits) {
    if (!merged.empty() && merged.back().binding == digit.binding &&
        merged.back().dim == digit.dim)
      merged.back().size *= digit.size;
    else
      merged.push_back(digit);
  }
  return merged;
}

void RandomScheduler::drawOuter(unsigned dim) {
  std::optional<int64_t> extent =
      graph.getExtent(toSet(schedule.dims[dim].axes)).asConstant();
  if (anyNodeOver(dim, std::mem_fn(&Node::isSort)) ||
      (extent && *extent <= schedule.getTileSize(dim) && random.percent(70)))
    return;
  bool isFolded = anyNodeOver(dim, [](const Node &) { return true; });
  bool isOrdered = anyNodeOver(dim, needsOrder);
  bool isSequential = anyNodeOver(dim, std::mem_fn(&Node::isSequential));
  bool loops = isSequential || random.percent(isOrdered  ? 50
                                              : isFolded ? 75
                                                         : 20);
  Factors factors = {{loops ? Serial : Grid, dim, Factor::kRest}};
  if (!isOrdered && random.percent(25))
    factors.push_back({loops ? Grid : Serial, dim, random.between(1, 4)});
  if (!isOrdered && random.percent(isFolded ? 20 : 3))
    factors.push_back({Cluster, dim, random.pick({2, 2, 3, 4, 8})});
  random.shuffle(factors);
  // Loops over folded axes mostly have to be the inner ones.
  schedule.outer.insert(isFolded ? schedule.outer.end()
                                 : schedule.outer.begin(),
                        factors.begin(), factors.end());
}

KernelGraph RandomScheduler::drawPlaces() {
  std::optional<KernelGraph> dots = findDots(graph);
  const KernelGraph &source = dots && random.percent(80) ? *dots : graph;
  auto drawLayout = [&] { return random.below(schedule.layouts.size()); };
  KernelGraph placed =
      source.transform([&](KernelGraph &copy, unsigned id, Node node) {
        for (Ref &operand : node.operands)
          if (node.kind == Node::Fold && random.percent(node.isDot ? 70 : 20))
            operand = copy.moveTo(operand, drawLayout());
        if (node.kind == Node::Store && node.over.empty() && !node.combiner &&
            node.getInputs().size() == 1)
          node.layout = drawLayout();
        SmallVector<Ref, 1> results = KernelGraph::keep(copy, id, node);
        if (random.percent(node.kind == Node::Load ? 60 : 15))
          for (unsigned layout = drawLayout(); Ref &result : results)
            result = copy.moveTo(result, layout);
        return results;
      });
  drawHints(placed);
  return placed;
}

void RandomScheduler::drawHints(KernelGraph &placed) {
  bool keeps = random.percent(30), hasSlabs = random.percent(40),
       prefetches = random.percent(35);
  Placement placement(placed, schedule);
  for (unsigned id = 0; id < placed.getNodes().size(); ++id) {
    Node &node = placed.edit(id);
    node.kept = keeps && placement.isInLoop(node) && !node.isSink() &&
                node.kind != Node::Fold &&
                random.percent(node.kind == Node::Load ? 60 : 10);
    node.slab =
        hasSlabs && node.isAccess() && !node.kept && placement.getSlab(node);
    node.ahead = prefetches && placed.canRunAhead(node, schedule);
    // A hint must do no harm, whether or not the schedule allows it.
    for (bool *hint :
         {&node.streaming, &node.realigned, &node.interleaved, &node.reloaded})
      *hint = node.kind == Node::Load && random.percent(50);
    node.packed = node.is<arith::ExtFOp>() && random.percent(50);
  }
}

void RandomScheduler::drawOuter() {
  SmallVector<unsigned> order =
      llvm::to_vector(llvm::seq<unsigned>(schedule.dims.size()));
  random.shuffle(order);
  for (unsigned dim : order)
    drawOuter(dim);
}

std::optional<KernelGraph> RandomScheduler::draw() {
  schedule = {};
  drawDims();
  schedule.layouts.push_back(drawLayout());
  while (schedule.layouts.size() < 3 && random.percent(40))
    schedule.layouts.push_back(redraw(schedule.layouts[0]));
  if (schedule.layouts.size() == 1 && random.percent(25))
    schedule.dims[random.below(schedule.dims.size())].peel =
        random.pick({2, 4, 8, 16});
  drawOuter();
  return isWorthTrying(8192) ? std::optional(drawPlaces()) : std::nullopt;
}

bool RandomScheduler::isWorthTrying(double spare) const {
  double points = 1, covered = 1;
  for (unsigned dim : llvm::seq<unsigned>(schedule.dims.size())) {
    int64_t extent = std::max<int64_t>(guessExtent(dim), 1),
            unit = schedule.getTileSize(dim);
    for (Factor factor : schedule.outer)
      unit *= factor.dim == dim ? std::abs(factor.size) : 1;
    points *= double(extent);
    covered *= double(llvm::alignTo(extent, unit));
  }
  // Axes over the pieces of items are far longer than the work along them.
  return covered <= 4 * points + spare && covered <= std::max(0x1p21, spare) &&
         succeeded(ScheduleAttr::verify([&] { return emitError(graph[0].loc); },
                                        schedule));
}

/// Gives `kernel` a schedule, unless none that is drawn is legal.
static bool tryToSchedule(KernelOp kernel, const KernelGraph &graph,
                          const Target &target, Random &random,
                          bool forTensorCores, bool isForProducer = false) {
  RandomScheduler scheduler(graph, random, isForProducer);
  ScopedDiagnosticHandler silence(kernel.getContext(), [](Diagnostic &) {});
  for (int tries = forTensorCores ? 200 : 60; tries > 0; --tries) {
    std::optional<KernelGraph> placed =
        forTensorCores ? scheduler.drawForTensorCores(target)
                       : scheduler.draw();
    if (!placed || checkSchedule(*placed, scheduler.getSchedule(), target))
      continue;
    OpBuilder builder(kernel);
    KernelOp scheduled = placed->write(builder, &scheduler.getSchedule());
    // Without a bound on registers, the compiler chooses the hints.
    if (isForProducer || random.percent(40))
      scheduled.setRegisters(isForProducer ? 248 : 128);
    kernel->replaceAllUsesWith(scheduled);
    kernel.erase();
    return true;
  }
  return false;
}

/// A grouped product is a dot only once its kernel goes over the groups.
static std::optional<KernelGraph> findAllDots(const KernelGraph &graph) {
  std::optional<KernelGraph> dots = findDots(graph);
  std::optional<KernelGraph> grouped =
      dots ? std::nullopt : visitByItems(graph);
  return grouped ? findDots(*grouped) : dots;
}

/// Returns how many points the kernel's axes span for these inputs.
static double countPoints(const KernelGraph &graph, func::FuncOp entry,
                          ArrayRef<HostTensor> inputs) {
  SizeAnalysis &sizes = graph.getSizes();
  DenseMap<const Atom *, Expr> given;
  auto give = [&](Expr size, int64_t value) {
    // A size whose bounds are checked is its variable, clamped to them.
    const Atom *atom = size ? size.asAtom() : nullptr;
    if (atom && atom->kind != Atom::FloorDiv && size.getVariables().size() == 1)
      given[size.getVariables()[0]] = sizes.getContext().getConstant(value);
  };
  for (auto [argument, input] : llvm::zip(entry.getArguments(), inputs)) {
    for (auto [size, value] : llvm::zip(sizes.getShape(argument), input.shape))
      give(size, value);
    for (Operation *user : argument.getUsers())
      if (isa<arith::IndexCastOp, arith::IndexCastUIOp>(user) &&
          user->getResult(0).getType().isIndex())
        give(sizes.getSize(user->getResult(0)),
             int64_t(reference::getBits(input, 0)));
    if (argument.getType().isIndex())
      give(sizes.getSize(argument), int64_t(reference::getBits(input, 0)));
  }
  double points = 1;
  for (Expr extent : graph.getExtents()) {
    extent =
        extent.replace([&](const Atom &size) { return given.lookup(&size); });
    points *= double(std::max<int64_t>(extent.getRange().lo, 1));
  }
  return points;
}

/// A ragged kernel may span every item for each piece of the rows, and visit
/// only a few in a loop. A random schedule may give each of them a block.
static constexpr double kMostPoints = 0x1p24;

LogicalResult generator::scheduleRandomly(func::FuncOp entry,
                                          const Case &test) {
  const Settings &settings = test.settings;
  Random random(settings.scheduleSeed);
  Target target = Target::get(settings.arch).value();
  SmallVector<KernelOp> kernels(entry.getOps<KernelOp>());
  for (KernelOp kernel : kernels) {
    auto sizes = SizeAnalysis::run(entry);
    if (failed(sizes))
      return failure();
    FailureOr<KernelGraph> graph = KernelGraph::read(kernel, **sizes);
    if (failed(graph))
      return failure();
    if (countPoints(*graph, entry, test.inputs) > kMostPoints)
      continue;
    std::optional<KernelGraph> dots =
        settings.favorsTensorCores && random.percent(92) ? findAllDots(*graph)
                                                         : std::nullopt;
    if (!dots ||
        !tryToSchedule(kernel, prepareTerms(*dots, target), target, random,
                       /*forTensorCores=*/true,
                       settings.favorsProducers && target.hasWarpgroups))
      tryToSchedule(kernel, *graph, target, random, /*forTensorCores=*/false);
  }
  return success();
}
