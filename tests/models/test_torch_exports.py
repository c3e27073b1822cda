"""Networks as torch's two exporters write them."""

import numpy as np
import pytest

import floatnn as nn

from .compare import BOUND, assert_close

pytest.importorskip("onnxscript")
torch = pytest.importorskip("torch")
layers, functional = torch.nn, torch.nn.functional
pytestmark = pytest.mark.filterwarnings("ignore")


class Vision(layers.Module):
    def __init__(self):
        super().__init__()
        self.stem = layers.Sequential(
            layers.Conv2d(3, 8, 3, 2, 1), layers.BatchNorm2d(8), layers.Hardswish()
        )
        self.block = layers.Sequential(
            layers.ZeroPad2d((0, 2, 1, 1)),
            layers.Conv2d(8, 8, 3, groups=8),
            layers.GroupNorm(2, 8),
            layers.GELU(),
        )
        self.gate = layers.Conv2d(8, 8, 1)
        self.up = layers.ConvTranspose2d(8, 4, 2, 2)
        self.dense = layers.Linear(8 * 2 * 2, 5)

    def forward(self, x):
        x = self.stem(x)
        x = x + self.block(x) * torch.sigmoid(self.gate(x.mean((2, 3), keepdim=True)))
        mask = torch.cat([self.up(x), functional.interpolate(x, scale_factor=2.0)], 1)
        pooled = functional.avg_pool2d(x, 3, 2, 1)
        return mask, functional.log_softmax(self.dense(pooled.view(pooled.size(0), -1)), 1)


class Speech(layers.Module):
    def __init__(self):
        super().__init__()
        self.conv = layers.Conv1d(3, 6, 3, padding=1, padding_mode="reflect")
        self.lstm = layers.LSTM(6, 4, batch_first=True, bidirectional=True)
        self.norm = layers.LayerNorm(8)
        self.gru = layers.GRU(8, 5, num_layers=2, batch_first=True)

    def forward(self, x, state):
        sequence, _ = self.lstm(self.conv(x).permute(0, 2, 1))
        sequence, state = self.gru(self.norm(sequence), state)
        return sequence[:, -1], state


class Language(layers.Module):
    def __init__(self):
        super().__init__()
        self.encoder = layers.TransformerEncoderLayer(8, 2, 16, activation="gelu", batch_first=True)

    def forward(self, x):
        heads = self.encoder(x).view(1, 5, 2, 4).transpose(1, 2)
        mixed = functional.scaled_dot_product_attention(heads, heads, heads, is_causal=True)
        return functional.softplus(mixed), functional.normalize(mixed, dim=-1)


@pytest.mark.parametrize("dynamo", [False, True], ids=["script", "dynamo"])
@pytest.mark.parametrize(
    ("kind", "shapes"),
    [(Vision, [(1, 3, 8, 8)]), (Speech, [(1, 3, 7), (2, 1, 5)]), (Language, [(1, 5, 8)])],
)
def test_an_exported_network_matches_torch(kind, shapes, dynamo, tmp_path):
    torch.manual_seed(0)
    network, inputs = kind().eval(), tuple(torch.randn(shape) for shape in shapes)
    torch.onnx.export(network, inputs, tmp_path / "net.onnx", dynamo=dynamo, verbose=False)

    expected = [y.detach().numpy() for y in network(*inputs)]

    for dtype, bound in BOUND.items():
        assert_close(nn.load(tmp_path / "net.onnx", dtype)(*inputs), expected, bound)


def test_a_symbolic_batch_runs_any_batch_and_streams_its_state(tmp_path):
    torch.manual_seed(0)
    network, x, state = Speech().eval(), torch.randn(3, 3, 7), torch.randn(2, 3, 5)
    torch.onnx.export(
        *(network, (x, state), tmp_path / "net.onnx"),
        dynamo=False,
        input_names=["x", "state"],
        dynamic_axes={"x": {0: "n"}, "state": {1: "n"}},
    )
    model = nn.load(tmp_path / "net.onnx")
    assert_close(model(x, state), [y.detach().numpy() for y in network(x, state)])

    stream, state = model.stream(), torch.zeros(2, 1, 5)
    for chunk in x[:, np.newaxis]:
        scores, state = network(chunk, state)
        assert_close(stream(chunk), [scores.detach().numpy(), state.detach().numpy()])
