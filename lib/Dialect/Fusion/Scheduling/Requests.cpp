//===- Requests.cpp - What a warp asks of memory in one instruction -------===//

#include "Dialect/Fusion/Scheduling/Requests.h"

#include "Dialect/Fusion/Scheduling/Cost.h"
#include "Support/Banks.h"

#include <numeric>

using namespace mlir;
using namespace mlir::fusion;

static constexpr double kSectorBytes = 32;
/// Loads that take turns along a row may step by so many elements.
static constexpr int64_t kMaxInterleaved = 4;

static double getWidth(const KernelSummary &summary, const Placement &placement,
                       const Node &access) {
  const Schedule &schedule = placement.getSchedule();
  const Factor &last = schedule.layouts[access.layout].back();
  int64_t most = 16 / getByteWidth(access.source.getType());
  if (last.binding != Binding::Registers || last.size == 1)
    return 1;
  ArrayRef<unsigned> axes = getLeadingAxes(schedule.dims[last.dim], access);
  std::optional<unsigned> unit = summary.getUnitAxis(access);
  bool isAlong = !axes.empty() && unit == axes.back();
  // A thread that has all of a short axis takes runs across it.
  if (unit && llvm::any_of(summary.dims, [&](const DimSummary &dim) {
        return dim.isUnrolled && dim.axes[0] == *unit;
      }))
    return static_cast<double>(last.size);
  if (access.slab || summary.hasDots || summary.limited ||
      (isAlong && placement.canRealign(access)))
    return isAlong ? static_cast<double>(last.size) : 1;
  if (axes.empty() || !(access.axes & bit(axes.back())))
    return 1;
  // Its partners share a load's vectors, whatever constant it has.
  Expr offset = placement.place(access.offset, access.layout),
       digit = placement.getFactors(access.layout).back().digit;
  std::optional<Expr> stride = offset.getStride(digit);
  int64_t step = stride ? std::abs(stride->asConstant().value_or(0)) : 0;
  if (step == 0 || step > (access.kind == Node::Load ? kMaxInterleaved : 1))
    return 1;
  Expr start = offset - offset.getConstant() - *stride * digit;
  return static_cast<double>(
      std::min(last.size * step, std::gcd(start.getKnownDivisor(), most)));
}

/// An offset that is not linear in an axis is taken to run along it.
Request fusion::describeRequest(const KernelSummary &summary,
                                const Placement &placement,
                                const Node &access) {
  const KernelGraph &graph = summary.graph;
  const Schedule &schedule = placement.getSchedule();
  ArrayRef<Factor> layout = schedule.layouts[access.layout];
  Request request{.width = getWidth(summary, placement, access)};
  if (access.slab)
    return request;
  int64_t bytes = getByteWidth(access.source.getType());
  std::optional<RowLookup> lookup = findRowLookup(graph, access);
  // Each factor of lanes, as its step in bytes and its size.
  SmallVector<std::pair<double, double>> steps;
  for (auto [number, lanes] : llvm::enumerate(layout)) {
    ArrayRef<unsigned> axes = getLeadingAxes(schedule.dims[lanes.dim], access);
    if (lanes.binding != Binding::Lanes || axes.empty() ||
        !(access.axes & bit(axes.back())))
      continue;
    std::optional<Expr> stride =
        access.offset.getStride(graph.getAxis(axes.back()));
    double step =
        static_cast<double>(stride ? guess(*stride) : 1) *
        static_cast<double>(
            bytes * getTileSize(layout.drop_front(number + 1), lanes.dim));
    auto size = static_cast<double>(lanes.size);
    // Indices spread the lanes over all of a row.
    if (lookup && graph.getAxes(lookup->start) && stride == 0)
      step = static_cast<double>(estimate(lookup->length) * bytes) / size;
    request.lines *= std::clamp(size * step / kBankBytes, 1.0, size);
    steps.emplace_back(step, size);
  }
  llvm::sort(steps);
  double moved = std::min(request.width * static_cast<double>(bytes), 16.0),
         run = moved, runs = 1;
  for (auto [step, size] : steps) {
    if (step < run + kSectorBytes)
      run += (size - 1) * step;
    else
      runs *= size;
    moved *= size;
  }
  request.waste = std::max(runs * std::max(run, kSectorBytes) / moved, 1.0);
  return request;
}
