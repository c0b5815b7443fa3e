"""A network with every size resolved, and its cost by arithmetic.

Two configurations that give equal blueprints are the same network.
"""

from dataclasses import dataclass
from math import ceil

POOL_SIZE = 2


@dataclass(frozen=True)
class Shape:
    """What the data fix about a network."""

    length: int
    channels: int
    outputs: int  # one for each class; a regression has one

    @property
    def is_regression(self) -> bool:
        return self.outputs == 1


@dataclass(frozen=True)
class Block:
    """A convolution or a dense layer, then normalisation, activation, pooling and dropout, in that order."""

    inputs: int
    width: int
    activation: str = "linear"
    batch_norm: bool = False
    dropout: float = 0.0
    kernel: int | None = None  # None makes the block dense
    stride: int = 1
    padding: str = "valid"
    in_length: int = 1
    length: int = 1  # before pooling
    pooling: str = "none"

    @property
    def out_length(self) -> int:
        return self.length if self.pooling == "none" else self.length // POOL_SIZE

    @property
    def out_size(self) -> int:
        return self.out_length * self.width

    @property
    def kernel_size(self) -> int:
        return (self.kernel or 1) * self.inputs * self.width


@dataclass(frozen=True)
class Recipe:
    """How a network is trained."""

    optimizer: str
    learning_rate: float
    momentum: float
    batch_size: int
    weight_initializer: str
    bias_initializer: str


@dataclass(frozen=True)
class Blueprint:
    """Convolution blocks, flattened into dense blocks; the last block gives the logits."""

    shape: Shape
    blocks: tuple[Block, ...]
    recipe: Recipe

    @property
    def parameters(self) -> int:
        """As Keras counts them, moving statistics included."""
        return sum(block.kernel_size + block.width * (5 if block.batch_norm else 1) for block in self.blocks)

    @property
    def macs(self) -> int:
        """Multiply-adds to predict one row."""
        return sum(block.kernel_size * block.length for block in self.blocks)

    @property
    def memory_bytes(self) -> int:
        """An estimate of what one training step holds."""
        # The backward pass keeps each stage's output, and two gradients of the largest are alive at once.
        stages = [(block.length * block.width, 2 + block.batch_norm + 2 * (block.dropout > 0)) for block in self.blocks]
        row = sum(size * count for size, count in stages) + 2 * max(size for size, _ in stages)
        row += self.shape.length * self.shape.channels
        # Weights, gradients, two optimiser slots, their updated copies and the best epoch's weights.
        return 4 * (row * self.recipe.batch_size + 8 * self.parameters)


def fit_convolution(length: int, kernel: int, stride: int, padding: str) -> tuple[int, str, int]:
    """Return the stride, padding and output length that work on `length` samples.

    Settings that make no difference at this length get one spelling, so that duplicates show.
    """
    if kernel > length:
        padding = "same"
    positions = length if padding == "same" else length - kernel + 1
    stride = min(stride, positions)
    out_length = ceil(positions / stride)
    if (out_length - 1) * stride + kernel <= length:
        padding = "valid"
    if out_length == 1:
        stride = length
    return stride, padding, out_length
