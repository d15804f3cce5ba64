//===- EstimateTest.cpp - The time estimate -------------------------------===//
//
// Each term responds to what causes it. benchmarks/estimate compares the times
// with published ones.
//
//===----------------------------------------------------------------------===//

#include "Fixture.h"

namespace {

constexpr double kMiB = 1 << 20;

class Estimate : public Simulator {
protected:
  /// Runs a sample of a kernel of Limits.cu, and returns its microseconds.
  double time(const char *kernel, Shape shape, unsigned n,
              size_t inputBytes = size_t(8) << 30,
              const std::string &options = "blocks=spread:4",
              size_t outputBytes = size_t(8) << 30) {
    start("checks=none " + options);
    EXPECT_OK(run(loadCompiled("Limits", kernel), shape,
                  allocateZeros(inputBytes), allocateZeros(outputBytes), n));
    return takeEstimate();
  }

  /// Runs a block in which a producer fills a ring of `slots` for 32 turns, and
  /// a warpgroup has `multiplies` of 32 cycles in each.
  double timeRing(unsigned slots, unsigned multiplies,
                  const std::string &options = "") {
    auto await = [](const std::string &at) {
      return "{ poll: mbarrier.try_wait.parity.shared.b64 %p1, [" + at +
             "], %r2; @!%p1 bra poll; }";
    };
    std::string count = std::to_string(slots), work;
    for (unsigned i = 0; i < multiplies; ++i)
      work += "wgmma.mma_async.sync.aligned.m64n64k16.f16.f16.f16 {%a0, %a1, "
              "%a2, %a3, %a4, %a5, %a6, %a7, %a8, %a9, %a10, %a11, %a12, %a13, "
              "%a14, %a15}, %d0, %d0, 0, 1, 1, 0, 0;";
    // In turn %r0, %r3 is the slot's signal that it is full, and %r2 its phase.
    std::string locate = "rem.u32 %r1, %r0, " + count + "; div.u32 %r2, %r0, " +
                         count + "; mad.lo.u32 %r3, %r1, 16, %r4;",
                next = "add.u32 %r0, %r0, 1; setp.lt.u32 %p1, %r0, 32;";
    std::string body =
        ".reg .b32 %a<16>; .shared .align 1024 .b8 tile[1024];"
        ".shared .align 16 .b8 signals[64]; mov.u32 %r4, signals;"
        "mov.u32 %r5, tile; bfe.u32 %r6, %r5, 4, 14; cvt.u64.u32 %d0, %r6;"
        "setp.lt.u32 %p0, %t, 4; mad.lo.u32 %r3, %t, 16, %r4;"
        "@%p0 mbarrier.init.shared.b64 [%r3], 1;"
        "@%p0 mbarrier.init.shared.b64 [%r3+8], 128; bar.sync 0;"
        "mov.u32 %r0, 0; setp.eq.u32 %p0, %t, 128; @%p0 bra produce;"
        "consume:" +
        locate + await("%r3") + "wgmma.fence.sync.aligned;" + work +
        "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
        "mbarrier.arrive.shared.b64 _, [%r3+8];" +
        next +
        "@%p1 bra consume; ret;"
        "produce:" +
        locate + "xor.b32 %r2, %r2, 1;" + await("%r3+8") +
        "mbarrier.arrive.expect_tx.shared.b64 _, [%r3], 1024;"
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
        " [%r5], [%out], 1024, [%r3]; add.u64 %out, %out, 1024;" +
        next + "@%p1 bra produce;";
    start("checks=none " + options);
    EXPECT_OK(
        run(load(wrap(body, "sm_90a")), {1, 129}, allocateZeros(32 << 10)));
    return takeEstimate();
  }

  double takeEstimate() {
    const char *report;
    fusionSimTakeReport(&report, nullptr);
    json = report;
    json.erase(0, json.find("\"estimate\""));
    return get("microseconds");
  }

  std::string getText(const std::string &key) const {
    size_t first = json.find('"' + key + "\": ") + key.size() + 4;
    if (json[first] != '"')
      return json.substr(first);
    return json.substr(first + 1, json.find('"', first + 1) - first - 1);
  }
  double get(const std::string &key) const { return std::stod(getText(key)); }
  double getDemand(const std::string &key) const {
    return std::stod(json.substr(json.find(',' + key + ':') + key.size() + 2));
  }

  std::string json;
};

TEST_F(Estimate, SampleAgreesWithTheWholeGrid) {
  for (const char *kernel : {"copy", "broadcast", "readColumn"}) {
    double whole = time(kernel, {1024, 128}, 512, 2 << 20, "blocks=all"),
           bytes = get("dram_bytes");
    EXPECT_NEAR(time(kernel, {1024, 128}, 512, 2 << 20) / whole, 1, 0.05)
        << kernel;
    EXPECT_NEAR(get("dram_bytes") / bytes, 1, 0.01) << kernel;
  }
}

TEST_F(Estimate, SampledBlockStandsForOthersWithOtherJobs) {
  // A quarter of the sample reads a buffer that a sixth of the grid does.
  time("readEither", {6 << 10, 256}, 1 << 10, 1 << 20);
  EXPECT_EQ(get("dram_bytes"), 6 * kMiB);
}

TEST_F(Estimate, CopyIsLimitedByMemory) {
  time("copy", {1 << 16, 256}, 0);
  EXPECT_EQ(get("dram_bytes"), 512 * kMiB);
  EXPECT_EQ(getText("limit"), "memory");
}

TEST_F(Estimate, DramMovesWholeGranules) {
  time("readEveryNth", {4096, 256}, 32);
  EXPECT_EQ(get("dram_bytes"), 64 * kMiB);
  EXPECT_EQ(get("l2_bytes"), 32 * kMiB);
}

TEST_F(Estimate, NeighbouringBlocksShareTheirMisses) {
  time("readColumn", {8192, 256}, 8192, 256 << 20);
  EXPECT_EQ(get("dram_bytes"), 256 * kMiB);
  time("repeat", {1 << 20, 256}, 4, 256 << 20);
  EXPECT_EQ(get("dram_bytes"), (1024 + 256) * kMiB);
}

TEST_F(Estimate, BroadcastOperandHitsIfItComesRoundSoon) {
  // A small slice of a large buffer.
  time("broadcast", {1 << 20, 256}, 256);
  EXPECT_EQ(get("dram_bytes"), 1024 * kMiB + 1024);
  time("broadcast", {3 << 19, 256}, 1 << 20, 4 << 20, "blocks=spread:5");
  EXPECT_EQ(get("dram_bytes"), (1536 + 4) * kMiB);
  time("broadcast", {3 << 19, 256}, 1 << 27, 512 << 20);
  EXPECT_EQ(get("dram_bytes"), 2 * 1536 * kMiB);
}

TEST_F(Estimate, ResidentBlocksShareTheirOperands) {
  // A wave of 264 blocks reads 16 panels of one operand and about 17.5 of the
  // other, which is more than L2 keeps for the next wave.
  constexpr double kBytes = 4096.0 / 264 * 33.5 * 2 * kMiB;
  for (const char *sample : {"blocks=spread:3", "blocks=0"}) {
    time("readInBands", {4096, 1024}, 0, 128 << 20, sample, 128 << 20);
    EXPECT_NEAR(get("dram_bytes") / kBytes, 1, 0.15) << sample;
  }
  // An operand that is a slice of a workspace has no known size.
  time("readInBands", {4096, 1024}, 0, 128 << 20, "blocks=spread:3");
  EXPECT_NEAR(get("dram_bytes") / kBytes, 1, 0.25);
  // Persistent blocks take the same tiles in the same waves.
  time("readInBands", {264, 1024}, 0, 128 << 20, "blocks=0", 128 << 20);
  EXPECT_NEAR(get("dram_bytes") / kBytes, 1, 0.25);
}

TEST_F(Estimate, ProductWithoutBandsThrashes) {
  // No two blocks of a wave have the same column.
  time("readInRows", {4096, 1024}, 0, 16 << 20, "blocks=spread:2");
  EXPECT_NEAR(get("dram_bytes") / (4096 * 2 * kMiB), 1, 0.02);
}

TEST_F(Estimate, ScoutsNeitherWriteNorFault) {
  start("checks=none blocks=0,2");
  CUdeviceptr count = allocateZeros(4);
  EXPECT_OK(run(loadCompiled("Limits", "readAllAndCount"), {528, 1024},
                allocateZeros(64 << 20), count, 16u << 20));
  EXPECT_EQ(download<float>(count, 1)[0], 2 * 1024);
  // They saw that each of the two waves reads it once.
  takeEstimate();
  EXPECT_NEAR(get("dram_bytes") / kMiB, 128, 40);
}

TEST_F(Estimate, IdleWarpsCostNothing) {
  EXPECT_NEAR(time("multiplyInEightWarps", {132, 384}, 1024) /
                  time("multiplyInEightWarps", {132, 256}, 1024),
              1, 0.002);
}

TEST_F(Estimate, RingHidesTripsBehindEnoughWork) {
  timeRing(4, 16);
  EXPECT_EQ(getDemand("path_trips"), 1);
  timeRing(1, 16);
  EXPECT_EQ(getDemand("path_trips"), 32);
  timeRing(2, 1);
  EXPECT_EQ(getDemand("path_trips"), 16);
}

TEST_F(Estimate, FailedTriesAtAnMbarrierCostNoTime) {
  timeRing(4, 16);
  double cycles = getDemand("path_cycles");
  for (const char *seed : {"seed=1", "seed=2", "seed=3"}) {
    timeRing(4, 16, seed);
    EXPECT_EQ(getDemand("path_cycles"), cycles) << seed;
  }
}

TEST_F(Estimate, SecondPassHitsByItsDistance) {
  auto getPasses = [&](unsigned blocks, unsigned length) {
    time("readRowTwice", {blocks, 256}, length);
    double bytes = 4.0 * blocks * length;
    return std::pair(get("l2_bytes") / bytes, get("dram_bytes") / bytes);
  };
  EXPECT_EQ(getPasses(4096, 2048), std::pair(1.0, 1.0));
  EXPECT_EQ(getPasses(32, 1 << 17), std::pair(2.0, 1.0));
  EXPECT_EQ(getPasses(4096, 1 << 17), std::pair(2.0, 2.0));
}

TEST_F(Estimate, LoopWaitsOnceForEachBatchOfLoads) {
  double serial = time("sumOneAtATime", {1, 32}, 32 << 10);
  EXPECT_EQ(getText("limit"), "latency");
  EXPECT_NEAR(serial / 1024, 0.35, 0.1);
  EXPECT_NEAR(serial / time("sumEightAtATime", {1, 32}, 32 << 10), 7, 1);
}

TEST_F(Estimate, BusiestUnitLimits) {
  for (auto [kernel, limit] : {std::pair("multiply", "issue"),
                               {"sine", "mufu"},
                               {"shuffle", "shared"}}) {
    time(kernel, {4096, 256}, 64);
    EXPECT_EQ(getText("limit"), limit);
  }
}

TEST_F(Estimate, IdleSMsGainNothingAndOneBlockMoreCostsAWave) {
  Shape shape{.grid = 132, .block = 1024};
  double full = time("multiply", shape, 1024);
  shape.grid = 1;
  EXPECT_NEAR(time("multiply", shape, 1024) / full, 1, 0.01);
  shape.grid = 2 * 132;
  double wave = time("multiply", shape, 1024);
  ++shape.grid;
  EXPECT_NEAR(time("multiply", shape, 1024), wave + full - get("launch"), 0.1);
  // Clusters of 8 can use only 120 SMs.
  EXPECT_GT(time("multiply", {128, 1024, 8}, 256),
            1.5 * time("multiply", {128, 1024}, 256));
}

TEST_F(Estimate, AtomicsOnOneAddressTakeTurns) {
  double contended = time("addToEveryNth", {4096, 256}, 0);
  EXPECT_EQ(getText("limit"), "atomics");
  EXPECT_GT(contended, 50 * time("addToEveryNth", {4096, 256}, 1));
}

TEST_F(Estimate, WideFenceCostsATrip) {
  EXPECT_NEAR(time("fence", {}, 1) - time("fence", {}, 0), 20, 10);
}

TEST_F(Estimate, ReportCanBePricedWithOtherConstants) {
  double configured =
      time("copy", {1024, 256}, 0, 4 << 20, "blocks=0 timing=launch_us:50");
  EXPECT_EQ(get("launch_us"), 50);
  std::string demand = getText("demand");
  double again = 0;
  EXPECT_STREQ(fusionSimEstimate(demand.c_str(), "launch_us:60", &again),
               nullptr);
  EXPECT_NEAR(again, configured + 10, 1e-9);
  EXPECT_STREQ(fusionSimEstimate(demand.c_str(), "lunch_us:1", &again),
               "unknown timing constant 'lunch_us'");
  EXPECT_STREQ(fusionSimEstimate("blocks:1", "", &again),
               "a demand must start with a device, found 'blocks:1'");
  EXPECT_STREQ(fusionSimConfigure("timing=overlap:nan"),
               "timing constant 'overlap' must be a number from 1e-6 to 1e30, "
               "found 'nan'");
}

} // namespace
