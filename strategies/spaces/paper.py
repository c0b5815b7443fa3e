"""The `paper` space: everything that the study says it searched. It gives no ranges, so these were chosen here."""

from collections.abc import Iterator

from nas1d.strategies.spaces.blueprint import (
    POOL_SIZE,
    Block,
    Blueprint,
    Shape,
    TrainingConfig,
    fit_convolution,
    with_features,
)
from nas1d.strategies.spaces.space import Config, DataSummary, Parameter, Space, layer_parameters

_MAX_CONV_LAYERS = 6
_MAX_DENSE_LAYERS = 3
_SGD_LIKE = ("sgd", "adagrad")

_CONV = (
    Parameter("filters", (8, 16, 32, 64, 128, 256)),
    Parameter("kernel", (3, 5, 7, 9)),
    Parameter("stride", (1, 2, 3)),
    Parameter("padding", ("same", "valid")),
    Parameter("pooling", ("average", "max", "none")),
)
_DENSE = (Parameter("units", (16, 32, 64, 128, 256, 512, 1024)),)
_EVERY_LAYER = (
    Parameter("normalization", ("batch", "none")),
    Parameter("activation", ("elu", "relu", "sigmoid", "tanh")),
    Parameter("dropout", tuple(step / 20 for step in range(11)), bounds=(0, 0.95)),
)
_RATES = (1e-12, 1e30)
_TRAINING = (
    Parameter("training/optimizer", ("adagrad", "adam", "rmsprop", "sgd")),
    # A rate that suits Adam barely moves SGD, so each family has its own.
    Parameter(
        "training/learning_rate",
        (1e-4, 3e-4, 1e-3, 3e-3, 1e-2),
        "training/optimizer",
        lambda optimizer: optimizer not in _SGD_LIKE,
        _RATES,
    ),
    Parameter(
        "training/sgd_learning_rate",
        (3e-3, 1e-2, 3e-2, 1e-1),
        "training/optimizer",
        lambda optimizer: optimizer in _SGD_LIKE,
        _RATES,
    ),
    Parameter(
        "training/momentum",
        (0.0, 0.5, 0.9),
        "training/optimizer",
        lambda optimizer: optimizer in ("rmsprop", "sgd"),
        (0, 0.999),
    ),
    Parameter("training/batch_size", (32, 64, 128, 200, 256)),
    Parameter("training/weight_initializer", ("glorot_normal", "glorot_uniform", "he_normal", "he_uniform")),
    Parameter("training/bias_initializer", ("random_normal", "random_uniform", "zeros")),
)


def _stack(prefix: str, min_layers: int, max_layers: int, kinds: tuple[Parameter, ...]) -> Iterator[Parameter]:
    yield Parameter(f"{prefix}_layers", tuple(range(min_layers, max_layers + 1)), bounds=(min_layers, max_layers))
    yield from layer_parameters(prefix, max_layers, kinds + _EVERY_LAYER)


def _blueprint(config: Config, shape: Shape) -> Blueprint:
    def block(group: str, inputs: int, width: int) -> Block:
        return Block(
            inputs,
            width,
            activation=str(config[f"{group}/activation"]),
            batch_norm=config[f"{group}/normalization"] == "batch",
            dropout=float(config[f"{group}/dropout"]),
        )

    blocks = []
    length, inputs = shape.length, shape.channels
    for layer in range(1, int(config["conv_layers"]) + 1):
        group = f"conv{layer}"
        kernel, width = int(config[f"{group}/kernel"]), int(config[f"{group}/filters"])
        in_length = length
        stride, padding, length = fit_convolution(
            length, kernel, int(config[f"{group}/stride"]), str(config[f"{group}/padding"])
        )
        pooling = str(config[f"{group}/pooling"]) if length >= POOL_SIZE else "none"
        blocks.append(
            block(group, inputs, width).changed(
                kernel=kernel, stride=stride, padding=padding, in_length=in_length, length=length, pooling=pooling
            )
        )
        length, inputs = blocks[-1].out_length, width
    inputs *= length
    for layer in range(1, int(config["dense_layers"]) + 1):
        blocks.append(block(f"dense{layer}", inputs, int(config[f"dense{layer}/units"])))
        inputs = blocks[-1].width
    optimizer = str(config["training/optimizer"])
    training = TrainingConfig(
        optimizer=optimizer,
        learning_rate=float(
            config["training/sgd_learning_rate" if optimizer in _SGD_LIKE else "training/learning_rate"]
        ),
        momentum=float(config.get("training/momentum", 0.0)),
        batch_size=int(config["training/batch_size"]),
        weight_initializer=str(config["training/weight_initializer"]),
        bias_initializer=str(config["training/bias_initializer"]),
    )
    return with_features(Blueprint(shape, (*blocks, Block(inputs, shape.outputs)), training))


def _portfolio(data: DataSummary) -> list[Config]:
    """Return strided stacks with batch normalisation, which are as near as this space comes to the modern one's."""
    configs = []
    for filters in ((16, 32, 64), (32, 32, 64, 64), (32, 64, 64, 128, 128)):
        config = WINNER | {"conv_layers": len(filters), "dense_layers": 0, "training/learning_rate": 3e-3}
        for layer, width in enumerate(filters, 1):
            config |= _winner_conv(layer, width, "batch", "relu", 0.1 if layer == len(filters) else 0.0)
            config |= {f"conv{layer}/kernel": 9 if layer < 3 else 5, f"conv{layer}/stride": 3 if layer == 1 else 2}
        configs.append(config | {"training/batch_size": 32 if data.rows < 2000 else 64})
    return configs


PAPER = Space(
    (*_stack("conv", 1, _MAX_CONV_LAYERS, _CONV), *_stack("dense", 0, _MAX_DENSE_LAYERS, _DENSE), *_TRAINING),
    _blueprint,
    _portfolio,
)


def _winner_conv(layer: int, filters: int, normalization: str, activation: str, dropout: float) -> Config:
    values: Config = {"filters": filters, "kernel": 3, "stride": 1, "padding": "same", "pooling": "none"}
    values |= {"normalization": normalization, "activation": activation, "dropout": dropout}
    return {f"conv{layer}/{kind}": value for kind, value in values.items()}


# The paper gives only the size of the dense layer; a plain ReLU is our guess.
WINNER: Config = {
    "conv_layers": 4,
    **_winner_conv(1, 128, "none", "relu", 0.45),
    **_winner_conv(2, 16, "none", "sigmoid", 0.1),
    **_winner_conv(3, 8, "batch", "relu", 0.05),
    **_winner_conv(4, 128, "none", "sigmoid", 0.4),
    "dense_layers": 1,
    "dense1/units": 32,
    "dense1/normalization": "none",
    "dense1/activation": "relu",
    "dense1/dropout": 0.0,
    "training/optimizer": "adam",
    "training/learning_rate": 1e-3,
    "training/batch_size": 200,
    "training/weight_initializer": "glorot_uniform",
    "training/bias_initializer": "zeros",
}
