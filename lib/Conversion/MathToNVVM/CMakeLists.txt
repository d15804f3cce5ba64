fusion_add_library(FusionMathToNVVM
  Approximations.cpp
  BitFields.cpp
  Casts.cpp
  ExpandMath.cpp
  Floats.cpp
  FormulaBuilder.cpp
  Integers.cpp
  LINK FusionDialect FusionSupport MLIRGPUDialect MLIRLLVMDialect MLIRPass
       MLIRSCFDialect MLIRVectorDialect)
