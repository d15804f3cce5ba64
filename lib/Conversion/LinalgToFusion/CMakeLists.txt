set(LLVM_TARGET_DEFINITIONS TMTensor.td)
mlir_tablegen(TMTensorDialect.h.inc -gen-dialect-decls)
mlir_tablegen(TMTensorDialect.cpp.inc -gen-dialect-defs)
mlir_tablegen(TMTensorOps.h.inc -gen-op-decls)
mlir_tablegen(TMTensorOps.cpp.inc -gen-op-defs)

set(nests TensorOpBuilder.cpp Fold.cpp Formula.cpp Nest.cpp Read.cpp Selection.cpp)
set(ops ControlFlow.cpp Converter.cpp LinalgToFusion.cpp NarrowDoubles.cpp
        StructuredOps.cpp TMTensorOps.cpp TensorOps.cpp)
set(control FindPlanControl.cpp NormalizeControlFlow.cpp PreparePlanControl.cpp Slice.cpp
            SplitControlFlow.cpp)
set(types ComplexNumbers.cpp ElementTypes.cpp Nibbles.cpp)
set(stablehlo Sorts.cpp StableHLOFunctions.cpp StableHLOOps.cpp StableHLOSyntax.cpp
              StableHLOWindows.cpp)
fusion_add_library(FusionFromLinalg
  ${nests} ${ops} ${control} ${types} ${stablehlo} Outline.cpp StandIns.cpp Tosa.cpp
  ${TABLEGEN_OUTPUT}
  LINK FusionTransforms MLIRBufferizationDialect MLIRComplexToStandard MLIRIndexDialect
       MLIRLinalgDialect MLIRMLProgramDialect MLIRShapeDialect MLIRTosaToArith
       MLIRTosaToLinalg MLIRTosaToSCF MLIRTosaToTensor)

# Most of the time to compile a file goes to templates that they all share.
set_target_properties(FusionFromLinalg PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
set_source_files_properties(${nests} PROPERTIES UNITY_GROUP nests)
set_source_files_properties(${ops} PROPERTIES UNITY_GROUP ops)
set_source_files_properties(${control} PROPERTIES UNITY_GROUP control)
set_source_files_properties(${stablehlo} PROPERTIES UNITY_GROUP stablehlo)
set_source_files_properties(${types} PROPERTIES UNITY_GROUP types)
