fusion_add_library(FusionToTiles
  Checks.cpp
  Control.cpp
  Faults.cpp
  Folds.cpp
  Functions.cpp
  FusionToTiles.cpp
  Indices.cpp
  Launch.cpp
  Loops.cpp
  Memory.cpp
  Relays.cpp
  Values.cpp
  LINK FusionFormation FusionKernelIR)
