import jax
from flax import nnx
from jaxtyping import Array, Float

import lstm_research as lr


class DilatedConvolutions(nnx.Module):
    """Residual causal convolutions whose dilation doubles at each level, after Bai, Kolter and Koltun (2018)."""

    def __init__(self, inputs: int, width: int, kernel: int, levels: int, rngs: nnx.Rngs) -> None:
        def convolution(level: int) -> nnx.Conv:
            return nnx.Conv(width, width, kernel, kernel_dilation=2**level, padding="CAUSAL", rngs=rngs)

        self.projection = lr.Linear(inputs, width, rngs=rngs)
        self.convolutions = nnx.List([convolution(level) for level in range(levels)])

    def __call__(self, x: Float[Array, "batch time inputs"]) -> Float[Array, "batch time width"]:
        x = self.projection(x)
        for convolution in self.convolutions:
            x += jax.nn.relu(convolution(x))
        return x


@lr.register_model("tcn", "A temporal convolutional network")
class TCN(lr.Mixer):
    kernel: int = lr.option(3, "Taps in each convolution.", ge=1)
    levels: int = lr.option(4, "Convolutions in a layer. It sees (kernel − 1)(2^levels − 1) steps back.", ge=1, le=16)

    def build(self, in_features: int, *, rngs: nnx.Rngs) -> nnx.Module:
        return DilatedConvolutions(in_features, self.hidden, self.kernel, self.levels, rngs)
