fusion_add_tool(fusion-fuzz
  Chains.cpp
  Combining.cpp
  Dots.cpp
  Draft.cpp
  Elementwise.cpp
  Estimate.cpp
  Generate.cpp
  Ragged.cpp Rearranging.cpp
  Run.cpp
  Schedules.cpp
  Shrink.cpp
  Signature.cpp
  TensorFlops.cpp
  TensorSchedules.cpp
  fusion-fuzz.cpp
  LINK FusionBuilder FusionCompiler FusionReference FusionRunner MLIRParser)
add_dependencies(fusion-fuzz fusion_sim)
add_test(NAME Generator COMMAND fusion-fuzz --count=200)
add_test(NAME Generator.RoundTrip COMMAND fusion-fuzz --round-trip --seed=200 --count=100)
add_test(NAME Generator.Dots COMMAND fusion-fuzz --dots --count=100)
# Two folds that cross after a split one, and a ragged kernel of very many points.
add_test(NAME Generator.Crossing COMMAND fusion-fuzz --dots --arch=sm_80 --seed=9401646)
add_test(NAME Generator.ManyItems COMMAND fusion-fuzz --seed=9312476)
# A turn of a convolution that is all padding, beside weights that are infinite.
add_test(NAME Generator.Padding COMMAND fusion-fuzz --dots --seed=21100462)
add_test(NAME Generator.Estimate COMMAND fusion-fuzz --estimate --count=60)
