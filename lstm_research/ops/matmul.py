"""Matrix products at a model's precision."""

import jax.numpy as jnp
from jaxtyping import Array

from lstm_research.backends.scan import product_precision


def matmul(subscripts: str, a: Array, b: Array, dtype: str) -> Array:
    """An einsum whose operands are rounded to a model's `dtype`, and whose sums are not."""
    result = jnp.result_type(a, b)
    if dtype == "bfloat16":
        a, b = a.astype(dtype), b.astype(dtype)
    return jnp.einsum(subscripts, a, b, precision=product_precision(), preferred_element_type=result)
