//===- Context.cpp - Binds tensors and checks them against each other -----===//

#include "Runtime/Context.h"

#include "Program/Describe.h"

using namespace fusion;
using namespace fusion::format;
using namespace fusion::runtime;

static const EntryT &selectEntry(const TargetT &target, std::string_view name) {
  std::string error;
  const EntryT *entry = findEntry(target, name, error);
  if (!entry)
    refuse(error);
  return *entry;
}

FusionContext::FusionContext(const FusionProgram &source, std::string_view name,
                             FusionDevice &device)
    : device(device), program(source.contents),
      target(selectTarget(*program, device.arch)),
      entry(selectEntry(target, name)), loaded(device.getLoaded(program)),
      weights(source.weights), values(entry) {
  std::vector<bool> needed = findNeeded(entry);
  for (size_t i = 0; i < entry.arguments.size(); ++i) {
    Binding &argument =
        arguments.emplace_back(entry, Binding::Role::Argument, i);
    argument.isUsed = isUsed(entry, argument.parameter, needed);
    argument.isAccessed = needed[argument.parameter.data];
  }
  for (size_t i = 0; i < entry.results.size(); ++i) {
    Binding &result = results.emplace_back(entry, Binding::Role::Result, i);
    resultShapes.emplace_back(result.parameter.sizes.size());
    if (int overwritten = result.parameter.in_place_of; overwritten >= 0) {
      arguments[overwritten].isWritten = true;
      result.isUsed = result.isAccessed = false;
    }
  }
  for (std::vector<Binding> *bindings : {&arguments, &results})
    for (Binding &binding : *bindings)
      if (binding.isAccessed && !binding.parameter.scalar)
        tensors.push_back(&binding);

  for (const ConstantUse &use : entry.constants)
    values[use.address()] = static_cast<int64_t>(
        loaded.getConstant(program->constants[use.index()]));
  for (const WeightT &weight : entry.weights)
    values[weight.address] =
        static_cast<int64_t>(loaded.getWeight(weight, weights.get()));
  if (!entry.faults.empty())
    values[entry.first_fault] = loaded.getFirstFault(entry);
  for (const StepT &plan : entry.steps) {
    Step &step = steps.emplace_back(Step{plan});
    hasControlFlow |= plan.assign || plan.read || plan.jump || plan.check;
    readsDevice |= !!plan.read;
    if (!plan.launch)
      continue;
    for (ValueId id : plan.launch->arguments)
      step.arguments.push_back(&values[id]);
    step.maps.resize(plan.launch->tensor_maps.size());
    for (size_t i = 0; i < step.maps.size(); ++i)
      step.arguments[plan.launch->tensor_maps[i].argument] = &step.maps[i];
  }
  chosen.reserve(steps.size());
}

void FusionContext::resetState(CUstream stream) {
  CurrentContext current = device.makeCurrent();
  noteStream(stream);
  if (weights && device.isCapturing(stream))
    device.lendToGraph(stream, weights);
  std::set<std::string_view> done;
  for (const EntryT &each : target.entries)
    for (const WeightT &state : each.weights)
      if (state.is_state && done.insert(state.name).second)
        device.driver.check(
            device.write(loaded.getWeight(state, weights.get()),
                         weights ? weights->find(state) : std::span<uint8_t>(),
                         getBytes(state), stream),
            "reset ", describeWeight(state));
}

static std::string_view getNoun(Binding::Role role) {
  return role == Binding::Role::Result ? "result" : "argument";
}

static std::string countOf(size_t count, Binding::Role role) {
  return concat(count, " ", getNoun(role), count == 1 ? "" : "s");
}

size_t FusionContext::find(Binding::Role role, std::string_view name) const {
  const auto &bindings = role == Binding::Role::Result ? results : arguments;
  for (const Binding &binding : bindings)
    if (!name.empty() && binding.parameter.name == name)
      return binding.index;
  std::string names;
  for (const Binding &binding : bindings)
    if (!binding.parameter.name.empty())
      names += concat(names.empty() ? "; it has '" : ", '",
                      binding.parameter.name, "'");
  refuse("entry '", entry.name, "' has no ", getNoun(role), " named '", name,
         "'", names);
}

void FusionContext::checkIndex(Binding::Role role, size_t index) const {
  size_t count = (role == Binding::Role::Result ? results : arguments).size();
  if (index >= count)
    refuse("there is no ", getNoun(role), " ", index, ": entry '", entry.name,
           "' has ", countOf(count, role));
}

void FusionContext::checkCounts(size_t numArguments, size_t numResults) const {
  auto check = [&](Binding::Role role, size_t given, size_t expected) {
    if (given != expected)
      refuse("the call has ", countOf(given, role), ", but entry '", entry.name,
             "' has ", expected);
  };
  check(Binding::Role::Argument, numArguments, arguments.size());
  check(Binding::Role::Result, numResults, results.size());
}

void FusionContext::bindArgument(size_t index, const DLTensor *tensor) {
  checkIndex(Binding::Role::Argument, index);
  if (tensor && arguments[index].rebind(*tensor))
    return;
  hasSizes = false;
  arguments[index].isBound = false;
  if (tensor)
    arguments[index].bind(*tensor, device.ordinal, values);
}

void FusionContext::bindResult(size_t index, const DLTensor *tensor) {
  checkIndex(Binding::Role::Result, index);
  if (tensor && results[index].rebind(*tensor))
    return;
  results[index].isBound = false;
  if (tensor)
    results[index].bind(*tensor, device.ordinal, values);
}

int64_t FusionContext::ask(const Query &query) {
  if (!values[query.guard()])
    return 0;
  return loaded.countResidentClusters(
      target, {query.kernel(), values[query.block()], values[query.cluster()],
               values[query.shared_bytes()]});
}

void FusionContext::inferSizes() {
  if (hasSizes)
    return;
  for (const Binding &argument : arguments)
    if (argument.isUsed && !argument.isBound)
      refuse(argument.describe(), " is not bound");
  values.computeSizes();
  for (const CheckT &check : entry.checks)
    if (!values[check.holds])
      refuse(describeFailure(entry, check, values));

  for (const Binding &result : results) {
    std::vector<int64_t> &shape = resultShapes[result.index];
    int64_t bytes = result.view.elementBytes;
    bool isNegative = false;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      shape[axis] = values[result.parameter.sizes[axis]];
      isNegative |= shape[axis] < 0;
      bytes = mulBytes(bytes, shape[axis]);
    }
    if (isNegative || bytes == kMaxBytes)
      refuse("these arguments give ", result.describe(), " the shape ", shape,
             isNegative ? ", which is negative" : ", which is too large");
  }
  values.computeQueries([&](size_t i) { return ask(entry.queries[i]); });
  if (static_cast<uint64_t>(values[entry.workspace_bytes]) >= kMaxBytes)
    refuse("these arguments need a workspace of more than ", kMaxBytes,
           " bytes");
  hasSizes = true;
}

std::span<const int64_t> FusionContext::getResultShape(size_t index) {
  checkIndex(Binding::Role::Result, index);
  inferSizes();
  return resultShapes[index];
}

static bool isSamePlace(const View &a, const View &b) {
  for (size_t axis = 0; axis < a.sizes.size(); ++axis)
    if (a.sizes[axis] > 1 && a.strides[axis] != b.strides[axis])
      return a.isEmpty();
  return a.address == b.address || a.isEmpty();
}

void FusionContext::checkResults() const {
  for (const Binding &result : results) {
    if (!result.isBound) {
      if (result.isUsed)
        refuse(result.describe(), " is not bound");
      continue;
    }
    result.checkShape(resultShapes[result.index]);
    if (result.parameter.in_place_of < 0)
      continue;
    const Binding &argument = arguments[result.parameter.in_place_of];
    if (!argument.isBound || !isSamePlace(result.view, argument.view))
      refuse(result.describe(), " is not the same tensor as ",
             argument.describe(), "\nnote: entry '", entry.name,
             "' declares it in place");
  }
}

/// Kernels assume that nothing else reaches the memory they write. Tensors tend
/// to keep their order from call to call, so this takes linear time.
void FusionContext::checkOverlap() {
  auto getBegin = [](const Binding *binding) {
    return binding->view.address + binding->view.begin;
  };
  if (!std::ranges::is_sorted(tensors, {}, getBegin))
    std::ranges::sort(tensors, {}, getBegin);
  for (auto low = tensors.begin(); low != tensors.end(); ++low) {
    int64_t end = (*low)->view.address + (*low)->view.end;
    for (auto high = low + 1; high != tensors.end() && getBegin(*high) < end;
         ++high) {
      const Binding *written = *high, *other = *low;
      if (!written->isWritten || other->role > written->role)
        std::swap(written, other);
      if (written->isWritten && written->view.overlaps(other->view))
        refuse(written->describe(), " overlaps ", other->describe(),
               "\nnote: the entry writes to it, so it needs memory of its own");
    }
  }
}
