# REQUIRES: sim
# RUN: %python %s
"""Programs whose shapes need a schedule of their own are right, and spread over the GPU."""

import math
import unittest

import numpy as np

from utils import harness


def run(program, *inputs, outputs=()):
    """Runs it, and compares it with NumPy's results if there are any, or else the reference's."""
    flags = () if outputs else ("--check",)
    result = harness.run(program, inputs, [output.dtype for output in outputs], flags)
    for found, wanted in zip(result.outputs, outputs, strict=True):
        np.testing.assert_array_equal(found.view(np.uint8), wanted.view(np.uint8))
    return result.report["kernels"]


def blocks(kernels):
    return [math.prod(kernel["grid"]) for kernel in kernels]


def small_integers(*shape):
    return harness.random(shape, np.int32)


def narrowest_access(kernel):
    widths = [b[way] for b in kernel["buffers"] for way in ("read_by_width", "written_by_width")]
    return min(int(width) for counts in widths for width, count in counts.items() if count)


class Scans(unittest.TestCase):
    def test_long_scans_are_cut_into_chunks(self):
        for declared, shape, dim in [
            ("300001", (300001,), 0),
            ("?x?", (2, 70001), 1),
            ("?x24", (12001, 24), 0),
            ("100000x3", (100000, 3), 0),
        ]:
            x = small_integers(*shape)
            kernels = run(
                f"""!t = tensor<{declared}xi32>
                func.func @f(%x: !t) -> !t {{
                  %y = fusion.scan add %x dim {dim} : !t
                  return %y : !t
                }}""",
                x,
                outputs=[np.cumsum(x, dim, np.int32)],
            )
            self.assertGreater(blocks(kernels)[-1], 16, declared)

    def test_each_of_two_like_scans_has_its_own_totals(self):
        program = """
            !t = tensor<100000xi32>
            func.func @f(%a: !t, %b: !t) -> (!t, !t) {
              %x = fusion.scan add %a dim 0 : !t
              %y = fusion.scan add %b dim 0 : !t
              return %x, %y : !t, !t
            }"""
        inputs = small_integers(2, 100000)
        run(program, *inputs, outputs=list(np.cumsum(inputs, 1, np.int32)))

    def test_chunks_keep_the_order_of_a_combiner_that_does_not_commute(self):
        program = """
            !t = tensor<100003xi32>
            func.func @recur(%a: !t, %b: !t) -> !t {
              %y:2 = fusion.scan %a, %b dim 0 identity [1 : i32, 0 : i32] : !t, !t {
              ^bb0(%a0: i32, %b0: i32, %a1: i32, %b1: i32):
                %scale = arith.muli %a0, %a1 : i32
                %moved = arith.muli %b0, %a1 : i32
                %shift = arith.addi %moved, %b1 : i32
                fusion.yield %scale, %shift : i32, i32
              }
              return %y#1 : !t
            }"""
        x = small_integers(100003)
        self.assertGreater(blocks(run(program, x | 1, x))[-1], 16)

    def test_a_scan_along_several_axes_is_cut_into_chunks(self):
        recur = """fusion.scan %a, %b dim 0 identity [1 : i32, 0 : i32] : !flat, !flat {
            ^bb0(%a0: i32, %b0: i32, %a1: i32, %b1: i32):
              %scale = arith.muli %a0, %a1 : i32
              %moved = arith.muli %b0, %a1 : i32
              %shift = arith.addi %moved, %b1 : i32
              fusion.yield %scale, %shift : i32, i32
            }"""
        for rows, columns in (3, 70001), (70001, 3):
            program = f"""
                !x = tensor<{columns}x{rows}xi32>
                !t = tensor<{rows}x{columns}xi32>
                !flat = tensor<{rows * columns}xi32>
                func.func @f(%x: !x) -> (!flat, !flat) {{
                  %one = arith.constant dense<1> : !flat
                  %t = fusion.permute %x dims [1, 0] : !x to !t
                  %b = fusion.reshape %t : !t to !flat
                  %a = arith.ori %b, %one : !flat
                  %sums = fusion.scan add %a dim 0 : !flat
                  %y:2 = {recur}
                  return %sums, %y#1 : !flat, !flat
                }}"""
            self.assertGreater(blocks(run(program, small_integers(columns, rows)))[-1], 16)

    def test_a_scan_is_narrowed_before_it_is_stored(self):
        program = """
            !wide = tensor<100000xf32>
            func.func @f(%x: !wide, %tail: tensor<7xf32>) -> tensor<100007xbf16> {
              %sums = fusion.scan add %x dim 0 : !wide
              %all = fusion.concat %sums, %tail dim 0 : !wide, tensor<7xf32> to tensor<100007xf32>
              %y = arith.truncf %all : tensor<100007xf32> to tensor<100007xbf16>
              return %y : tensor<100007xbf16>
            }"""
        kernels = run(program, harness.random((100000,), np.float32), np.ones(7, np.float32))
        self.assertLess(harness.traffic({"kernels": kernels[-1:]}), 4.1 * 100007)

    def test_columns_that_can_fill_the_gpu_are_scanned_in_one_pass(self):
        program = """
            func.func @f(%x: tensor<?x?xi32>) -> tensor<?x?xi32> {
              %y = fusion.scan add %x dim 0 : tensor<?x?xi32>
              return %y : tensor<?x?xi32>
            }"""
        x = small_integers(300, 2100)
        (kernel,) = run(program, x, outputs=[np.cumsum(x, 0, np.int32)])
        self.assertGreater(blocks([kernel])[0], 64)

    def test_columns_of_wide_elements(self):
        program = """
            func.func @f(%x: tensor<256x32xi64>) -> tensor<256x32xi64> {
              %y = fusion.scan add %x dim 0 : tensor<256x32xi64>
              return %y : tensor<256x32xi64>
            }"""
        x = harness.random((256, 32), np.int64)
        run(program, x, outputs=[x.cumsum(0)])

    def test_rows_of_odd_length_are_scanned_in_runs(self):
        program = """
            func.func @f(%x: tensor<259x1313xi32>) -> tensor<259x1313xi32> {
              %y = fusion.scan add %x dim 1 : tensor<259x1313xi32>
              return %y : tensor<259x1313xi32>
            }"""
        x = small_integers(259, 1313)
        (kernel,) = run(program, x, outputs=[np.cumsum(x, 1, np.int32)])
        self.assertLess(kernel["warp_instructions"]["total"], x.size)

    def test_a_scan_of_a_scan_is_relayed_in_one_kernel_or_two(self):
        for element, dtype, launches in ("i32", np.int32, 1), ("i64", np.int64, 2):
            program = f"""
                !t = tensor<?x?x{element}>
                func.func @f(%x: !t) -> !t {{
                  %y = fusion.scan add %x dim 0 : !t
                  %z = fusion.scan add %y dim 0 : !t
                  return %z : !t
                }}"""
            x = small_integers(9001, 5).astype(dtype)
            kernels = run(program, x, outputs=[x.cumsum(0).cumsum(0).astype(dtype)])
            self.assertEqual(len(kernels), launches)
            self.assertGreater(blocks(kernels)[-1], 16)

    def test_a_padded_scan_is_not_stored(self):
        program = """
            func.func @f(%x: tensor<?x50xi32>) -> tensor<?x53xi32> {
              %c = arith.constant -7 : i32
              %y = fusion.scan min %x dim 1 : tensor<?x50xi32>
              %z = fusion.pad %y, %c low [1, 2] high [0, 1] : tensor<?x50xi32> to tensor<?x53xi32>
              return %z : tensor<?x53xi32>
            }"""
        x = small_integers(9, 50)
        wanted = np.pad(np.minimum.accumulate(x, 1), [(1, 0), (2, 1)], constant_values=-7)
        self.assertEqual(len(run(program, x, outputs=[wanted])), 1)

    def test_a_sum_along_another_axis_comes_first(self):
        program = """
            func.func @f(%x: tensor<?x5x?xi32>) -> tensor<5x?xi32> {
              %y = fusion.scan add %x dim 2 : tensor<?x5x?xi32>
              %z = fusion.reduce add %y dims [0] : tensor<?x5x?xi32> to tensor<5x?xi32>
              return %z : tensor<5x?xi32>
            }"""
        x = small_integers(200, 5, 301)
        kernels = run(program, x, outputs=[np.cumsum(x, 2).sum(0).astype(np.int32)])
        self.assertLess(sum(b["written"] for k in kernels for b in k["buffers"]), x.nbytes / 8)


SOFTMAX = """
    !t = tensor<?x?x?xf32>
    func.func @f(%x: !t) -> !t {{
      %y = linalg.softmax dimension({}) ins(%x : !t) outs(%x : !t) -> !t
      return %y : !t
    }}"""


class DynamicSizes(unittest.TestCase):
    def test_a_few_long_rows_are_spread(self):
        kernels = run(SOFTMAX.format(2), harness.random((1, 2, 150001), np.float32))
        self.assertGreater(len(kernels), 1)
        self.assertGreater(min(blocks(kernels)[0], blocks(kernels)[-1]), 8)

    def test_a_thread_takes_a_short_row(self):
        (kernel,) = run(SOFTMAX.format(2), harness.random((5, 1024, 3), np.float32))
        self.assertLessEqual(kernel["grid"][0] * kernel["block"][0], 5 * 1024)

    def test_short_and_long_columns(self):
        self.assertEqual(len(run(SOFTMAX.format(1), harness.random((3, 7, 99), np.float32))), 1)
        kernels = run(SOFTMAX.format(1), harness.random((2, 9000, 5), np.float32))
        self.assertGreater(blocks(kernels)[0], 8)

    def test_a_part_stops_at_the_last_row(self):
        program = """
            func.func @f(%x: tensor<?x?xi32>) -> tensor<?xi32> {
              %y = fusion.reduce add %x dims [0] : tensor<?x?xi32> to tensor<?xi32>
              return %y : tensor<?xi32>
            }"""
        work = []
        for x in small_integers(60, 1001), small_integers(500, 1001):
            first, *_ = run(program, x, outputs=[x.sum(0, np.int32)])
            work.append(first["warp_instructions"]["total"])
        self.assertLess(2 * work[0], work[1])

    def test_columns_wait_on_chip(self):
        x = harness.random((1, 900, 256), np.float32)
        (kernel,) = run(SOFTMAX.format(1), x)
        self.assertEqual(sum(b["read"] for b in kernel["buffers"]), x.nbytes)

    def test_each_of_a_chain_of_long_folds_is_spread(self):
        program = """
            !t = tensor<?xf32>
            func.func @f(%x: !t) -> !t {
              %y = linalg.softmax dimension(0) ins(%x : !t) outs(%x : !t) -> !t
              %z = linalg.softmax dimension(0) ins(%y : !t) outs(%x : !t) -> !t
              return %z : !t
            }"""
        counts = blocks(run(program, harness.random((140001,), np.float32)))
        self.assertEqual(sum(count > 16 for count in counts), 3)

    def test_rows_of_any_length_are_padded_in_vectors(self):
        program = """
            func.func @f(%x: tensor<?x?x?xi16>) -> tensor<?x?x?xi16> {
              %nine = arith.constant 9 : i16
              %y = fusion.pad %x, %nine low [0, 0, 1] high [0, 0, 2]
                  : tensor<?x?x?xi16> to tensor<?x?x?xi16>
              return %y : tensor<?x?x?xi16>
            }"""
        for length in 0, 5, 252, 253, 1024, 8189, 8190:
            x = harness.random((2, 5, length), np.int16)
            padded = np.pad(x, [(0, 0), (0, 0), (1, 2)], constant_values=9)
            (kernel,) = run(program, x, outputs=[padded])
            wide = sum(b["written_by_width"].get("16", 0) for b in kernel["buffers"])
            self.assertEqual(wide > 0.9 * padded.nbytes, length >= 253, length)

    def test_pieces_join_along_an_outer_axis(self):
        program = """
            !t = tensor<?x?x?xi16>
            func.func @f(%x: !t, %y: !t) -> !t {
              %z = fusion.concat %x, %y dim 1 : !t, !t to !t
              return %z : !t
            }"""
        for first, second, length in (3, 2, 8), (0, 2, 7), (50, 0, 7), (301, 99, 3), (2, 2, 0):
            x, y = (harness.random((3, n, length), np.int16, seed=n) for n in (first, second))
            run(program, x, y, outputs=[np.concatenate([x, y], 1)])

    def test_rows_of_two_axes(self):
        program = """
            func.func @f(%x: tensor<?x?x?xi32>) -> tensor<?xi32> {
              %y = fusion.reduce add %x dims [1, 2] : tensor<?x?x?xi32> to tensor<?xi32>
              return %y : tensor<?xi32>
            }"""
        x = small_integers(1000, 2, 3)
        (kernel,) = run(program, x, outputs=[x.sum((1, 2), np.int32)])
        self.assertLess(blocks([kernel])[0], 1000 / 10)

    def test_a_norms_gradient_is_right_at_any_width_and_reads_once_where_it_fits(self):
        program = """
            !t = tensor<?x?xi32>
            func.func @f(%x: !t) -> (!t, tensor<?xi32>) {
              %c1 = arith.constant 1 : index
              %n = tensor.dim %x, %c1 : !t
              %sum = fusion.reduce add %x dims [1] : !t to tensor<?xi32>
              %sums = fusion.broadcast %sum dims [0] sizes [%n] : tensor<?xi32> to !t
              %dx = arith.subi %x, %sums : !t
              %dw = fusion.reduce add %x dims [0] : !t to tensor<?xi32>
              return %dx, %dw : !t, tensor<?xi32>
            }"""
        for shape in (2, 140001), (512, 1000):
            x = small_integers(*shape)
            results = [x - x.sum(1, np.int32, keepdims=True), x.sum(0, np.int32)]
            kernels = run(program, x, outputs=results)
        self.assertLess(sum(b["read"] for k in kernels for b in k["buffers"]), 1.3 * x.nbytes)


class ShortAxes(unittest.TestCase):
    def test_pixels_of_three_bytes_move_in_vectors(self):
        program = """
            func.func @f(%x: tensor<304x304x3xi8>) -> tensor<3x304x304xi8> {
              %y = fusion.permute %x dims [2, 0, 1] : tensor<304x304x3xi8> to tensor<3x304x304xi8>
              return %y : tensor<3x304x304xi8>
            }"""
        x = harness.random((304, 304, 3), np.int8)
        (kernel,) = run(program, x, outputs=[x.transpose(2, 0, 1).copy()])
        self.assertEqual(narrowest_access(kernel), 16)

    def test_sums_of_three_columns_read_vectors(self):
        program = """
            func.func @f(%x: tensor<90000x3xi32>) -> tensor<3xi32> {
              %y = fusion.reduce add %x dims [0] : tensor<90000x3xi32> to tensor<3xi32>
              return %y : tensor<3xi32>
            }"""
        x = small_integers(90000, 3)
        kernel = run(program, x, outputs=[x.sum(0, np.int32)])[0]
        self.assertEqual(max(b["read_by_width"].get("16", 0) for b in kernel["buffers"]), x.nbytes)

    def test_a_wide_window_reads_its_input_narrow(self):
        whole, part = "tensor<64x256xf32>", "tensor<60x252xf32>"
        steps = "".join(
            f"""%p{n} = fusion.slice %wide[{n // 5}, {n % 5}] : {whole} to {part}
                %s{n + 1} = arith.addf %s{n}, %p{n} : {part}
            """
            for n in range(25)
        )
        program = f"""
            func.func @f(%x: tensor<64x256xf16>) -> {part} {{
              %wide = arith.extf %x : tensor<64x256xf16> to {whole}
              %s0 = arith.constant dense<0.0> : {part}
              {steps}
              return %s25 : {part}
            }}"""
        self.assertEqual(len(run(program, harness.random((64, 256), np.float16))), 1)

    def test_windows_share_their_loads(self):
        for stride in 1, 2:
            program = f"""
                !x = tensor<1x32x64x64xf32>
                !padded = tensor<1x32x66x66xf32>
                !y = tensor<1x32x{64 // stride}x{64 // stride}xf32>
                func.func @f(%x: !x) -> !y {{
                  %low = arith.constant 0xFF800000 : f32
                  %padded = fusion.pad %x, %low low [0, 0, 1, 1] high [0, 0, 1, 1] : !x to !padded
                  %window = tensor.empty() : tensor<3x3xf32>
                  %start = arith.constant dense<0xFF800000> : !y
                  %y = linalg.pooling_nchw_max {{strides = dense<{stride}> : vector<2xi64>}}
                      ins(%padded, %window : !padded, tensor<3x3xf32>) outs(%start : !y) -> !y
                  return %y : !y
                }}"""
            (kernel,) = run(program)
            asked = sum(sum(b["read_by_width"].values()) for b in kernel["buffers"])
            self.assertLess(asked, 5 / stride * 32 * 64 * 64 * 4)


class Transposes(unittest.TestCase):
    def test_sides_of_any_length_use_whole_sectors(self):
        for declared, shape, dims in [
            ("64x3x40x6", (64, 3, 40, 6), [3, 1, 2, 0]),
            ("?x?", (4099, 4), [1, 0]),
            ("?x?", (5, 4099), [1, 0]),
            ("999x64", (999, 64), [1, 0]),
            ("500x17x9", (500, 17, 9), [0, 2, 1]),
        ]:
            turned = "x".join(declared.split("x")[dim] for dim in dims)
            program = f"""
                !x = tensor<{declared}xi32>
                !y = tensor<{turned}xi32>
                func.func @f(%x: !x) -> !y {{
                  %y = fusion.permute %x dims {dims} : !x to !y
                  return %y : !y
                }}"""
            x = small_integers(*shape)
            kernels = run(program, x, outputs=[x.transpose(dims).copy()])
            self.assertLess(harness.traffic({"kernels": kernels}), 3 * x.nbytes, declared)


class AtomicSums(unittest.TestCase):
    def scatter(self, declared, shape, dim, ids):
        """Adds small whole numbers, whose sums are the same in any order."""
        sizes = declared.split("x")
        table = "x".join("7" if axis == dim else size for axis, size in enumerate(sizes))
        added = "sizes [%other]" if sizes[1 - dim] == "?" else ""
        program = f"""
            !updates = tensor<{declared}xf32>
            !ids = tensor<{declared}xi64>
            !dest = tensor<{table}xf32>
            func.func @f(%u: !updates, %ids: tensor<{sizes[dim]}xi64>) -> !dest {{
              %axis = arith.constant {1 - dim} : index
              %other = tensor.dim %u, %axis : !updates
              %one = arith.constant 1.0 : f32
              %dest = fusion.broadcast %one dims [] {added} : f32 to !dest
              %all = fusion.broadcast %ids dims [{dim}] {added} : tensor<{sizes[dim]}xi64> to !ids
              %y = fusion.scatter add %u into %dest[{"0, %all" if dim else "%all, 1"}] mode atomic
                  : !updates into !dest[!ids]
              return %y : !dest
            }}"""
        updates = small_integers(*shape).astype(np.float32)
        wanted = np.ones([7 if axis == dim else n for axis, n in enumerate(shape)], np.float32)
        np.add.at(wanted.swapaxes(0, dim), ids % 7, updates.swapaxes(0, dim))
        return run(program, updates, ids, outputs=[wanted]), updates.nbytes

    def test_sums_along_the_inner_axis_update_whole_sectors(self):
        ids = harness.random((301,), np.int64, high=6)
        kernels, size = self.scatter("?x?", (126, 301), 1, ids)
        self.assertLess(sum(b["written"] for k in kernels for b in k["buffers"]), 1.5 * size)

    def test_long_rows_fetch_their_updates(self):
        ids = harness.random((40,), np.int64, high=6)
        kernels, size = self.scatter("?x32771", (40, 32771), 0, ids)
        self.assertLess(sum(b["written"] for k in kernels for b in k["buffers"]), size / 4)

    def test_a_bad_index_is_a_fault(self):
        for declared, shape, dim in ("?x?", (5, 2), 1), ("?x32771", (2, 32771), 0):
            for bad in -1, 7:
                with self.assertRaisesRegex(harness.ToolError, "of the scatter is out of range"):
                    self.scatter(declared, shape, dim, np.array([0, bad]))

    def test_a_reshaped_result_is_not_copied(self):
        program = """
            func.func @f(%u: tensor<9xi32>, %ids: tensor<9xi64>) -> tensor<2x3xi32> {
              %dest = arith.constant dense<5> : tensor<6xi32>
              %y = fusion.scatter add %u into %dest[%ids] mode atomic
                  : tensor<9xi32> into tensor<6xi32>[tensor<9xi64>]
              %z = fusion.reshape %y : tensor<6xi32> to tensor<2x3xi32>
              return %z : tensor<2x3xi32>
            }"""
        updates, ids = small_integers(9), harness.random((9,), np.int64, high=6)
        wanted = (5 + np.bincount(ids, updates, 6)).astype(np.int32).reshape(2, 3)
        self.assertEqual(len(run(program, updates, ids, outputs=[wanted])), 2)


class OrderedScatters(unittest.TestCase):
    def scatter(self, kind, items, rows, element):
        return f"""
            !updates = tensor<{items}x8x{element}>
            !dest = tensor<{rows}x8x{element}>
            func.func @f(%u: !updates, %dest: !dest, %ids: tensor<{items}xi64>) -> !dest {{
              %all = fusion.broadcast %ids dims [0] : tensor<{items}xi64> to tensor<{items}x8xi64>
              %y = fusion.scatter {kind} %u into %dest[%all, 1]
                  : !updates into !dest[tensor<{items}x8xi64>]
              return %y : !dest
            }}"""

    def draw(self, dtype):
        updates, dest = harness.random((700, 8), dtype), harness.random((300, 8), dtype, seed=1)
        updates[:, 0] = dest[:, 0] = -0.0
        return updates, dest, harness.random((700,), np.int64, high=300)

    def test_sums_have_the_bits_of_a_sequence(self):
        for items, element in (700, "f32"), ("?", "f16"):
            updates, dest, ids = self.draw(harness.DTYPES[element])
            wanted = dest.astype(np.float32)
            np.add.at(wanted, ids, updates.astype(np.float32))
            program = self.scatter("add", items, 300, element)
            kernels = run(program, updates, dest, ids, outputs=[wanted.astype(dest.dtype)])
            self.assertGreater(len(kernels), 1)

    def test_the_last_assignment_wins(self):
        updates, dest, ids = self.draw(np.float32)
        wanted = dest.copy()
        for index, update in zip(ids, updates, strict=True):
            wanted[index] = update
        run(self.scatter("", "?", "?", "f32"), updates, dest, ids, outputs=[wanted])

    def test_a_bad_index_is_a_fault(self):
        updates, dest, ids = self.draw(np.float32)
        ids[5] = 300
        for kind in "", "add":
            with self.assertRaisesRegex(harness.ToolError, "index of the scatter is out of range"):
                run(self.scatter(kind, 700, 300, "f32"), updates, dest, ids)


unittest.main()
