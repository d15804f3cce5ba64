fusion_add_library(FusionKernel
  DescribeSchedule.cpp
  IdlePoints.cpp
  KernelGraph.cpp
  KernelPattern.cpp
  KernelReader.cpp
  KernelWriter.cpp
  Placement.cpp
  ScheduleCheck.cpp
  SharedMemory.cpp
  Slabs.cpp
  LINK FusionSizes)
