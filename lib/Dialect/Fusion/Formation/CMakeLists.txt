fusion_add_library(FusionFormation
  Ancestry.cpp
  AxisSolver.cpp
  ElementRules.cpp
  Formation.cpp
  IndexFormulas.cpp
  InvariantProducts.cpp
  RaggedRules.cpp
  SortRules.cpp
  Varying.cpp
  LINK FusionKernel)
