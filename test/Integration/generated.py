# RUN: %python %s
"""Programs that the generator once found the compiler wrong on, shrunk."""

import re
import unittest

import numpy as np
from hazards.Inputs.programs import ON_GPU, expect, run

from utils import harness


class Generated(unittest.TestCase):
    def test_combiner_has_a_constant_that_the_entry_has_too(self):
        program = """
            func.func @count(%x: tensor<40xi32>) -> tensor<i32> {
              %one = arith.constant 1 : i32
              %ones = fusion.broadcast %one dims [] : i32 to tensor<40xi32>
              %y = arith.subi %x, %ones : tensor<40xi32>
              %sum = fusion.reduce %y dims [0] identity [-1 : i32]
                  : tensor<40xi32> to tensor<i32> {
              ^bb0(%left: i32, %right: i32):
                %carry = arith.constant 1 : i32
                %both = arith.addi %left, %right : i32
                %total = arith.addi %both, %carry : i32
                fusion.yield %total : i32
              }
              return %sum : tensor<i32>
            }"""
        expect(run(program, np.full(40, 3, np.int32)), 119)

    def test_transposed_tile_takes_no_more_shared_memory_than_its_size(self):
        program = """
            !t = tensor<96x?xf16>
            func.func @turn(%x: !t, %y: !t) -> (tensor<96x?xi64>, tensor<?x96xf64>) {
              %differs = arith.cmpf une, %x, %y : !t
              %turned = fusion.permute %differs dims [1, 0] : tensor<96x?xi1> to tensor<?x96xi1>
              %flags = arith.uitofp %turned : tensor<?x96xi1> to tensor<?x96xf64>
              %whole = arith.fptosi %x : !t to tensor<96x?xi64>
              return %whole, %flags : tensor<96x?xi64>, tensor<?x96xf64>
            }"""
        x = np.eye(96, 5, dtype=np.float16)
        smallest = () if ON_GPU else ("--sim=device=sm_120",)
        whole, flags = run(program, x, np.zeros_like(x), flags=smallest)
        expect(whole, x)
        expect(flags, x.T)

    def test_load_that_stays_with_its_threads_takes_no_shared_memory(self):
        program = """
            !t = tensor<160x?xi32>
            func.func @ranks(%x: tensor<?x160xi32>) -> tensor<160x?xf8E4M3FN> {
              %turned = fusion.permute %x dims [1, 0] : tensor<?x160xi32> to !t
              %values, %places = fusion.sort %turned dim 1 descending : !t, tensor<160x?xi64>
              %y = arith.sitofp %places : tensor<160x?xi64> to tensor<160x?xf8E4M3FN>
              return %y : tensor<160x?xf8E4M3FN>
            }"""
        plan = harness.call(
            "fusion-compile", "-", "--arch=sm_120", "--emit=gpu", "-o=-", stdin=program
        )
        sizes = re.findall(r"dynamic_shared_memory_size %c(\d+)", plan)
        self.assertLessEqual(max(map(int, sizes)), 99 * 1024)

    def test_axes_stay_apart_if_a_fold_has_only_one_of_them(self):
        program = """
            !t = tensor<?x?x?xf32>
            func.func @two_sums(%x: !t) -> !t {
              %c0 = arith.constant 0 : index
              %c1 = arith.constant 1 : index
              %m = tensor.dim %x, %c0 : !t
              %n = tensor.dim %x, %c1 : !t
              %both = fusion.reduce add %x dims [0, 1] : !t to tensor<?xf32>
              %one = fusion.reduce add %x dims [0] : !t to tensor<?x?xf32>
              %boths = fusion.broadcast %both dims [2] sizes [%m, %n] : tensor<?xf32> to !t
              %ones = fusion.broadcast %one dims [1, 2] sizes [%m] : tensor<?x?xf32> to !t
              %gap = arith.subf %x, %ones : !t
              %y = arith.mulf %gap, %boths : !t
              return %y : !t
            }"""
        x = np.arange(144, dtype=np.float32).reshape(6, 2, 12) % 7
        expect(run(program, x), (x - x.sum(0)) * x.sum((0, 1)))


unittest.main()
