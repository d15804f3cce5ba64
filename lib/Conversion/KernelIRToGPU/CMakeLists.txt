fusion_add_library(FusionKernelIRToGPU
  Atomics.cpp
  Boxes.cpp
  GlobalAccess.cpp
  InlinePTX.cpp
  KernelIRToGPU.cpp
  Mailbox.cpp
  Producer.cpp
  TensorCores.cpp
  Tickets.cpp
  LINK FusionKernelIR FusionSupport MLIRFuncDialect MLIRMathDialect MLIRMemRefDialect
       MLIRNVVMDialect MLIRSCFDialect MLIRTransformUtils)
