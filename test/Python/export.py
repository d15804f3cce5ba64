"""`mlir_fusion.torch.export` writes programs that give what their models give."""

# REQUIRES: torch
# RUN: %python %s

import contextlib
import copy
import tempfile
import unittest
from pathlib import Path

import safetensors.torch
import torch
from Inputs.docs import run_example
from Inputs.support import Case
from torch import nn
from torch._higher_order_ops import scan
from torch.export import Dim
from torch.nn import functional as F

import mlir_fusion
from mlir_fusion import simulator
from mlir_fusion.torch import ExportError, export
from utils import harness


class Function(nn.Module):
    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, *inputs):
        return self.function(self, *inputs)


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.qkv = nn.Embedding(20, 8), nn.Linear(8, 24)
        self.head = nn.Linear(8, 20, bias=False)
        self.head.weight = self.embedding.weight
        self.keys, self.values = (nn.Buffer(torch.zeros(256, 8)) for _ in range(2))
        self.position = nn.Buffer(torch.tensor(1))

    def forward(self, tokens):
        places = self.position + torch.arange(tokens.shape[0])
        q, k, v = self.qkv(self.embedding(tokens)).chunk(3, -1)
        self.keys.index_copy_(0, places, k)
        self.values[places] = v
        self.position += tokens.shape[0]
        mask = torch.arange(256) <= places[:, None]
        return {
            "logits": self.head(F.scaled_dot_product_attention(q, self.keys, self.values, mask))
        }


class Export(Case):
    def setUp(self):
        super().setUp()
        self.path = Path(self.enterContext(tempfile.TemporaryDirectory())) / "model"
        self.weights = self.path.with_suffix(".safetensors")
        self.enterContext(torch.no_grad())

    def load(self, **options):
        return mlir_fusion.load(self.path, device="sim", **options)

    def convert(self, model, *inputs, dynamic=None):
        model = model if isinstance(model, nn.Module) else Function(model)
        shapes = dynamic and (dynamic,) if isinstance(model, Function) else dynamic
        export(torch.export.export(model, inputs, dynamic_shapes=shapes), self.path)
        return model, self.load()

    def test_runs_from_the_command_line_on_its_own_inputs(self):
        model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2))
        model(torch.randn(2, 3, 6, 6))
        self.convert(model.eval(), torch.randn(2, 3, 6, 6), dynamic=({0: Dim("batch")},))
        for x in torch.randn(1, 3, 6, 6), torch.randn(17, 3, 6, 6):
            (found,) = harness.run(self.path, [x.numpy()], ["float32"], []).outputs
            self.same(torch.from_numpy(found), model(x))

    def test_guide(self):
        with contextlib.chdir(self.path.parent):
            run_example("models.md")
            self.assertTrue(Path("model.fusion.safetensors").exists())

    def test_weights_keep_their_names_and_can_be_replaced(self):
        model, _ = self.convert(nn.Linear(4, 3).bfloat16(), x := torch.randn(2, 4).bfloat16())
        self.same(safetensors.torch.load_file(self.weights), dict(model.state_dict()))
        model.reset_parameters()
        safetensors.torch.save_file(model.state_dict(), other := self.path.with_name("other"))
        self.same(self.load(weights=other)(x), model(x))
        self.weights.write_bytes(self.weights.read_bytes()[:-2] + b"\xff\xff")
        with self.assertRaisesRegex(ValueError, "weight 'bias' is damaged"):
            self.load()(x)

    def test_large_weight_is_checked_in_every_piece(self):
        model, rows = nn.Embedding(100_003, 3).half(), torch.arange(0, 100_003, 7)
        self.convert(model, rows)
        self.same(self.load()(rows), model(rows))
        whole = self.weights.read_bytes()
        for at in -600_000, -300_000, -1:
            damaged = bytearray(whole)
            damaged[at] ^= 1
            self.weights.write_bytes(damaged)
            with self.assertRaisesRegex(ValueError, "weight 'weight' is damaged"):
                self.load()(rows)

    def test_entries_share_weights_and_a_cache(self):
        model = Decoder()
        prompt, token = torch.tensor([3, 1, 4]), torch.tensor([5])
        sizes = ({0: Dim("count", max=16)},)
        programs = {
            "prefill": torch.export.export(model, (prompt,), dynamic_shapes=sizes),
            "decode": torch.export.export(model, (token,)).run_decompositions(),
        }
        export(programs, self.path)
        stored = safetensors.torch.load_file(self.weights)
        self.assertEqual(len(stored), 4)
        decode = (prefill := self.load(entry="prefill")).entry("decode")
        self.assertIn("result 0 ('logits')", decode.explain())
        for start in prompt[:2], token:
            eager = copy.deepcopy(model)
            for program, tokens in (prefill, start), (decode, token), (decode, token + 1):
                simulator.take_report()
                self.same(program(tokens), eager(tokens)["logits"], rtol=1e-4, atol=1e-4)
            self.assertLess(self.count_written(), model.keys.nbytes)
            prefill.reset_state()
        with self.assertRaisesRegex(ValueError, "at most 16"):
            prefill(torch.zeros(17, dtype=torch.int64))

    def count_written(self):
        return sum(b["written"] for k in simulator.take_report()["kernels"] for b in k["buffers"])

    def test_cache_that_is_written_by_a_slice(self):
        def append(self, x, position):
            start = position.item()
            torch._check(start >= 0)
            torch._check(start < 255)
            self.cache[start : start + 1] = x
            return self.cache.sum(0)

        model = Function(append, cache=nn.Buffer(torch.ones(256, 8)))
        _, program = self.convert(model, x := torch.randn(1, 8), torch.tensor(3))
        for position in torch.tensor([3, 9]):
            simulator.take_report()
            self.same(program(x, position), model(x, position))
        self.assertLess(self.count_written(), model.cache.nbytes)

    def test_models_with_equal_names_keep_their_own_tensors(self):
        models, x = {"a": nn.Linear(2, 2), "b": nn.Linear(2, 2)}, torch.randn(2)
        export({name: torch.export.export(m, (x,)) for name, m in models.items()}, self.path)
        for name, model in models.items():
            self.same(self.load(entry=name)(x), model(x))

    def test_inputs_and_outputs_of_every_kind(self):
        def function(self, x, count, fixed, image):
            x[0] += 1
            table = torch.tensor([[1.5], [2.5]])
            return x * count * fixed, None, x.shape[0], image // 2, table * image, x.t()

        inputs = torch.randn(4, 3), 5, 2, torch.tensor([200, 3], dtype=torch.uint8)
        model, program = self.convert(
            function, *inputs, dynamic=({0: Dim.AUTO}, Dim.AUTO, None, None)
        )
        ours = (x := torch.randn(6, 3)).clone()
        product, _, rows, *others = model(x, 7, 2, inputs[3])
        self.same(program(ours, 7, inputs[3]), (product, torch.tensor(rows), *others, x))
        self.same(ours, x)

    def test_saved_program_takes_a_batch_of_one(self):
        model = nn.Sequential(nn.Linear(4, 4), nn.LayerNorm(4))
        sizes = ({0: Dim("batch"), 1: Dim("length")},)
        program = torch.export.export(model, (torch.randn(2, 3, 4),), dynamic_shapes=sizes)
        torch.export.save(program, saved := self.path.with_suffix(".pt2"))
        export(torch.export.load(saved), self.path)
        self.same(self.load()(x := torch.randn(1, 1, 4)), model(x))

    def test_recurrent_layers_return_their_last_states(self):
        x = torch.randn(2, 3, 4)
        model, program = self.convert(nn.LSTM(4, 2, bidirectional=True), x)
        y, (h, c) = model(x)
        self.same(program(x), (y, h, c))
        model, program = self.convert(nn.GRU(4, 2), x)
        self.same(program(x), model(x))

    def test_complex_buffer(self):
        def rotate(self, x):
            return torch.view_as_real(torch.view_as_complex(x) * self.turns)

        turns = nn.Buffer(torch.polar(torch.ones(12), torch.arange(12.0)))
        model, program = self.convert(Function(rotate, turns=turns), x := torch.randn(3, 12, 2))
        self.same(program(x), model(x))

    def test_conjugate_is_not_tied_and_a_complex_value_reaches_a_branch(self):
        def function(self, x):
            norm = self.z * self.bar
            return torch.cond(x.sum() > 0, lambda x: torch.view_as_real(norm) + x, torch.neg, (x,))

        z = torch.tensor([1 + 2j, 3 - 1j])
        model = Function(function, z=nn.Buffer(z), bar=nn.Buffer(z.conj()))
        _, program = self.convert(model, x := torch.ones(2, 2))
        self.same(program(x), torch.tensor([[6.0, 1], [11, 1]]))

    def test_refusal_of_a_complex_op_is_named(self):
        with self.assertRaisesRegex(ExportError, "exp: there is no rule for it on complex"):
            self.convert(
                lambda _, x: torch.view_as_real(torch.view_as_complex(x).exp()), torch.ones(3, 2)
            )

    def test_sizes_are_held_to_what_was_traced(self):
        half = Dim("half", min=3, max=40)
        inputs = torch.randn(8), torch.randn(9)
        model, program = self.convert(
            lambda _, x, y: (x + y[1:]).view(-1, 2).sum(1),
            *inputs,
            dynamic=({0: 2 * half}, {0: 2 * half + 1}),
        )
        self.same(program(x := torch.randn(10), y := torch.randn(11)), model(x, y))
        for sizes in (7, 8), (8, 11), (4, 5), (82, 83):
            with self.assertRaises(ValueError):
                program(*map(torch.randn, sizes))

    def test_control_flow(self):
        def function(self, x, rows):
            _, x = torch.while_loop(
                lambda n, x: x.abs().sum() < 20,
                lambda n, x: (n + 1, 2 * x),
                (torch.tensor(0), x),
            )
            x = torch.cond(x[0] > 0, lambda x: self.cell(x), torch.sin, (x,))
            return scan(lambda h, row: (torch.tanh(self.cell(h) + row), h * row), x, rows)

        model = Function(function, cell=nn.Linear(4, 4))
        x, rows = torch.rand(4), torch.randn(5, 4)
        _, program = self.convert(model, x, rows, dynamic=(None, {0: Dim("steps")}))
        for inputs in (x, rows), (-9 * x, rows[:3]):
            self.same(program(*inputs), tuple(model(*inputs)))

    def test_refusals_name_their_ops_and_write_nothing(self):
        with self.assertRaises(ExportError) as caught:
            self.convert(lambda _, x: torch.linalg.cholesky(x) + torch.rand(2), torch.eye(2))
        self.assertRegex(
            str(caught.exception), r"cholesky_ex: there is no rule for it, at .*export\.py"
        )
        self.assertIn("take noise as an input", str(caught.exception))
        self.assertEqual(list(self.path.parent.iterdir()), [])

    def test_checkpoint_is_not_replaced(self):
        safetensors.torch.save_file({"precious": torch.ones(1)}, self.weights)
        for _ in "alone", "beside a program":
            with self.assertRaisesRegex(FileExistsError, "choose another path"):
                self.convert(nn.Linear(2, 2), torch.ones(2))
            self.assertIn("precious", safetensors.torch.load_file(self.weights))
            self.convert(nn.ReLU(), torch.ones(2))


unittest.main()
