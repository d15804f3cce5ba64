fusion_add_library(FusionSegmentation
  Anchors.cpp
  Plateaus.cpp
  RaggedProducts.cpp
  Segmenter.cpp
  SplitRagged.cpp
  Temporaries.cpp
  Trials.cpp
  LINK FusionFormation FusionScheduling)
