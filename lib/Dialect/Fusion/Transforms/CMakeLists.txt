fusion_add_library(FusionTransforms
  CompleteSchedules.cpp
  Contraction.cpp
  FitClusters.cpp
  GatherUpdates.cpp
  OneHotSums.cpp
  RewriteKernels.cpp
  ScansLast.cpp
  ScatterByTargets.cpp
  Schedule.cpp
  Segment.cpp
  Simplify.cpp
  Sorts.cpp
  SplitFolds.cpp
  TensorBuilder.cpp
  Widening.cpp
  WriteInPlace.cpp
  LINK FusionSegmentation MLIRPass MLIRTransforms)
