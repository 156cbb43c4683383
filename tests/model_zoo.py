"""Small models of the kinds that users bring, exported in the usual way and never edited."""

import contextlib
import io
import warnings

import numpy as np
import torch
from skl2onnx import to_onnx
from sklearn import compose, decomposition, impute, linear_model, naive_bayes, neural_network, preprocessing, svm
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from torch import nn
from torch.nn import functional

CLASSES = 3
VECTOR, IMAGE, TOKENS = (6,), (2, 6, 6), (4, 8)


class Block(nn.Module):
    """`forward(self, x)` is given, and so are the modules and parameters that it reads."""

    def __init__(self, forward, **parts):
        super().__init__()
        self.run = forward
        for name, part in parts.items():
            setattr(self, name, nn.Parameter(part) if torch.is_tensor(part) else part)

    def forward(self, x):
        return self.run(self, x)


def head(features):
    return nn.Sequential(nn.Flatten(), nn.Linear(features, CLASSES))


def pooled(channels):
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), head(channels))


def perceptron(*activations):
    layers = [layer for activation in activations for layer in (nn.Linear(6, 6), activation)]
    return nn.Sequential(*layers, head(6))


def residual_network():
    branch = nn.Sequential(nn.Conv2d(2, 2, 3, padding=1), nn.BatchNorm2d(2), nn.ReLU(), nn.Conv2d(2, 2, 3, padding=1))
    return Block(lambda m, x: m.head(functional.relu(x + m.branch(x))), branch=branch, head=pooled(2))


def mobile_network():
    expand = nn.Sequential(nn.Conv2d(2, 4, 1), nn.Hardswish(), nn.Conv2d(4, 4, 3, 2, 1, groups=4), nn.ReLU6())
    gate = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(4, 4, 1), nn.Hardsigmoid())
    return Block(lambda m, x: m.head((y := m.expand(x)) * m.gate(y)), expand=expand, gate=gate, head=head(36))


def u_network():
    def forward(m, x):
        low = functional.relu(m.down(functional.max_pool2d(x, 2)))
        smooth = functional.interpolate(low, size=x.shape[2:], mode="bilinear")
        return m.head(torch.cat([x, m.up(low), smooth, functional.interpolate(low, scale_factor=2)], 1))

    return Block(forward, down=nn.Conv2d(2, 2, 3, padding=1), up=nn.ConvTranspose2d(2, 1, 4, 2, 1), head=head(252))


def vision_transformer():
    def forward(m, x):
        patches = m.embed(x).flatten(2).transpose(1, 2)
        return m.head(m.layer(torch.cat([m.token.expand(x.shape[0], -1, -1), patches], 1))[:, 0])

    layer = nn.TransformerEncoderLayer(8, 2, 8, activation="gelu", batch_first=True, norm_first=True)
    return Block(forward, embed=nn.Conv2d(2, 8, 3, 3), token=torch.randn(1, 1, 8), layer=layer, head=head(8))


def causal_decoder():
    def forward(m, x):
        q, k, v = (part.unflatten(-1, (2, 4)).transpose(1, 2) for part in m.qkv(m.norm(x)).split(8, dim=-1))
        x = x + functional.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2)
        hidden = torch.ones(x.shape[1], x.shape[1]).triu(1).bool()
        weights = torch.einsum("bid,bjd->bij", x, x).div(8).masked_fill(hidden, float("-inf")).softmax(-1)
        return m.head((weights @ x)[:, -1])

    return Block(forward, norm=nn.LayerNorm(8), qkv=nn.Linear(8, 24), head=head(8))


def recurrent(kind, **options):
    cell = kind(8, 3, batch_first=True, **options)
    return Block(lambda m, x: m.head(m.cell(x)[0][:, -1]), cell=cell, head=head(3 + 3 * cell.bidirectional))


def set_network():
    def forward(m, x):
        y = m.each(x)
        return m.head(torch.cat([y.sum(1), y.mean(1), y.amax(1), y.norm(dim=1), y.cumsum(1)[:, 2]], 1))

    return Block(forward, each=nn.Sequential(nn.Linear(8, 3), nn.Softplus()), head=head(15))


def graph_network():
    def forward(m, x):
        messages = functional.relu(m.each(x))[:, [0, 1, 2, 3, 3]]
        targets = torch.tensor([1, 0, 1, 2, 1])[None, :, None].expand(x.shape[0], 5, 2)
        return m.head(x.new_zeros(x.shape[0], 4, 2).scatter_add(1, targets, messages))

    return Block(forward, each=nn.Linear(8, 2), head=head(8))


def physical_features():
    def forward(m, x):
        angle, speed = x.chunk(2, dim=1)
        y = torch.cat([angle.sin(), angle.cos(), speed**2, (speed + 1).log(), torch.where(speed > 2, speed, -angle)], 1)
        y[:, :2] = speed[:, :2].abs()
        return m.head(y)

    return Block(forward, head=head(15))


# name: the shape of one example, and what makes the module
TORCH_MODELS = {
    "softmax_perceptron": (VECTOR, lambda: nn.Sequential(perceptron(nn.ReLU(), nn.Dropout()), nn.Softmax(1))),
    "smooth_perceptron": (VECTOR, lambda: perceptron(nn.GELU(), nn.SiLU(), nn.ELU(), nn.Mish(), nn.PReLU())),
    "one_logit": (VECTOR, lambda: nn.Sequential(perceptron(nn.Tanh()), nn.Linear(CLASSES, 1), nn.Sigmoid())),
    "label": (VECTOR, lambda: Block(lambda m, x: m.net(x).argmax(1), net=perceptron(nn.LeakyReLU()))),
    "gated": (VECTOR, lambda: nn.Sequential(nn.Linear(6, 8), nn.GLU(), nn.LayerNorm(4), head(4), nn.LogSoftmax(1))),
    "physical_features": (VECTOR, physical_features),
    "residual": (IMAGE, residual_network),
    "mobile": (IMAGE, mobile_network),
    "u_network": (IMAGE, u_network),
    "normalized": (
        IMAGE,
        lambda: nn.Sequential(
            nn.Conv2d(2, 4, 3, padding=1, padding_mode="reflect"),
            nn.GroupNorm(2, 4),
            nn.PixelShuffle(2),
            nn.InstanceNorm2d(1, affine=True),
            nn.AvgPool2d(4),
            head(9),
        ),
    ),
    "volume": ((1, 3, 4, 4), lambda: nn.Sequential(nn.Conv3d(1, 2, 2, padding=1), nn.MaxPool3d(2), head(16))),
    "signal": (TOKENS, lambda: nn.Sequential(nn.Conv1d(4, 2, 3, dilation=2), nn.SELU(), nn.MaxPool1d(2), head(4))),
    "vision_transformer": (IMAGE, vision_transformer),
    "causal_decoder": (TOKENS, causal_decoder),
    "lstm": (TOKENS, lambda: recurrent(nn.LSTM)),
    "gru": (TOKENS, lambda: recurrent(nn.GRU, bidirectional=True)),
    "set": (TOKENS, set_network),
    "graph": (TOKENS, graph_network),
}


def examples(shape, count=3):
    return np.random.default_rng(0).uniform(0.1, 0.9, (count, *shape)).astype(np.float32)


def export_torch(make, shape, path, dynamo):
    """The older exporter is told that the batch is dynamic, which makes it compute shapes in the graph."""
    torch.manual_seed(0)
    options = {} if dynamo else {"input_names": ["x"], "dynamic_axes": {"x": {0: "batch"}}}
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        torch.onnx.export(make().eval(), (torch.from_numpy(examples(shape, 1)),), path, dynamo=dynamo, **options)
    return path


def _perceptron(**options):
    return neural_network.MLPClassifier((5,), solver="lbfgs", max_iter=20, random_state=0, **options)


def _columns():
    scaled = make_pipeline(impute.SimpleImputer(), preprocessing.RobustScaler())
    return compose.ColumnTransformer([("scaled", scaled, [0, 1, 2]), ("kept", "passthrough", [4])])


# name: the labels of the classes, and the steps of the pipeline
SCIKIT_MODELS = {
    "logistic": ([3, 5, 7], lambda: [preprocessing.StandardScaler(), linear_model.LogisticRegression()]),
    "logistic_strings": (["no", "yes"], lambda: [preprocessing.MinMaxScaler(), linear_model.LogisticRegression()]),
    "perceptron_strings": (["cat", "dog", "emu"], lambda: [preprocessing.MaxAbsScaler(), _perceptron()]),
    "perceptron_binary": ([-1, 1], lambda: [_columns(), _perceptron(activation="tanh")]),
    "margin": ([0, 1], lambda: [svm.LinearSVC()]),
    "ridge": ([0, 1, 2], lambda: [linear_model.RidgeClassifier()]),
    "polynomial": ([0, 1], lambda: [preprocessing.Normalizer(), preprocessing.PolynomialFeatures(), _perceptron()]),
    "descent": ([1, 2], lambda: [decomposition.PCA(4, whiten=True), linear_model.SGDClassifier(random_state=0)]),
    "one_against_rest": ([0, 1, 2], lambda: [OneVsRestClassifier(linear_model.LogisticRegression())]),
    "radial": ([4, 9], lambda: [preprocessing.StandardScaler(), svm.SVC()]),
    "cubic": (["no", "yes"], lambda: [svm.SVC(kernel="poly", coef0=1)]),
    "bayes": ([0, 1, 2], lambda: [naive_bayes.GaussianNB()]),
}


SCIKIT_REGRESSORS = {
    "least_squares": lambda: make_pipeline(preprocessing.Binarizer(threshold=0.5), linear_model.LinearRegression()),
    "poisson": linear_model.PoissonRegressor,
    "perceptron": lambda: neural_network.MLPRegressor(hidden_layer_sizes=(5,), max_iter=5, random_state=0),
    "linear_machine": lambda: svm.SVR(kernel="linear", epsilon=0),
    "sigmoid_machine": lambda: svm.SVR(kernel="sigmoid", gamma=0.1),
}


def export_scikit(model, targets, path):
    """The fitted model. `targets` gives those of a batch of examples."""
    x = examples(VECTOR, 60)
    with warnings.catch_warnings(action="ignore"):
        path.write_bytes(to_onnx(model.fit(x, targets(x)), x[:1]).SerializeToString())
    return model
