fusion_add_library(FusionSizes
  ElementLimit.cpp
  Entries.cpp
  IndexRules.cpp
  ShapeRules.cpp
  SizeAnalysis.cpp
  SizeInference.cpp
  Supported.cpp
  LINK FusionDialect MLIRControlFlowDialect MLIRFuncDialect MLIRSCFDialect)

# Most of the time to compile a file goes to templates that they all share.
set_target_properties(FusionSizes PROPERTIES UNITY_BUILD ON)
