"""The checks that every model must pass, ours and a user's alike."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import jax
import numpy as np
from flax import nnx

from lstm_research import caching
from lstm_research.backends.compiling import jit
from lstm_research.config.model import MODELS, Model
from lstm_research.config.schema import is_built_in
from lstm_research.network.sharing import shared_width
from lstm_research.network.sizing import backend_of
from lstm_research.network.weights import Params, flat_params, with_params, zero_padded
from lstm_research.nn.stack import Stack, State

# All different, so that no shape is right by coincidence.
_BATCH, _TIME, _FEATURES, _HIDDEN = 3, 11, 7, 20
_LENGTHS = np.array([0, 1, _TIME])
_LONG = 4096
_TOLERANCE = 1e-4


class ConformanceError(AssertionError):
    """A model fails one of the checks."""


class _Pass(NamedTuple):
    outputs: np.ndarray
    state: State
    weight_gradients: Params
    input_gradients: np.ndarray


def check_model(name: str, **options: Any) -> list[str]:
    """Checks a registered model, with every weight randomised. Returns the names of the checks that applied.

    Raises `ConformanceError` at the first that fails. `options` are those of `layer`.
    """
    model = MODELS.parse({"name": name, **options, "params": 1})
    if not is_built_in(type(model)):
        caching.forget("model")
    step, _ = model.width_step()
    hidden = options.get("hidden", step * -(-max(_HIDDEN, model.narrowest()) // step))
    subject = Subject(model.replace(hidden=hidden, params=None))
    return run_checks(subject, _CHECKS)


def run_checks(subject: "Subject", checks: Iterable[Callable[["Subject"], bool]]) -> list[str]:
    passed = []
    for check in checks:
        title = check.__name__.strip("_").replace("_", " ")
        try:
            with jax.default_matmul_precision("float32"):
                passed += [title] if check(subject) else []
        except ConformanceError as error:
            raise ConformanceError(f"{subject.model.name} fails the check '{title}': {error}") from None
    return passed


class Subject:
    """A model with random weights, inputs and a state that it has reached. Checks share its compiled programs."""

    def __init__(self, model: Model, near_start: bool = False) -> None:
        """With `near_start`, the weights are those that training starts from, moved a little."""
        self.model, self.near_start, self.rng = model, near_start, np.random.default_rng(0)
        self.structure, self.shapes = nnx.split(Stack(model, _FEATURES, rngs=nnx.Rngs(0), keep_rngs=False))
        self.starting = jax.device_get(flat_params(self.shapes))
        self.params = {name: self.noise(*value.shape) / 4 for name, value in self.starting.items()}
        if near_start:
            self.params = {name: self.starting[name] + self.params[name] / model.hidden**0.5 for name in self.params}
        self.x = self.noise(_BATCH, _TIME, _FEATURES)
        self._differentiated = jit(jax.grad(self._score, argnums=(0, 1), has_aux=True))

    def noise(self, *shape: int) -> np.ndarray:
        return self.rng.normal(size=shape).astype(np.float32)

    def stack(self, params: Params) -> Stack:
        return with_params(self.structure, self.shapes, params)

    @functools.cached_property
    def state(self) -> State:
        start = self.stack(self.params).initial_state(_BATCH)
        return self.run(self.noise(*self.x.shape), start, np.array([_TIME, 2, 5])).state

    def run(
        self, x: np.ndarray, state: State | None, lengths: np.ndarray | None, params: Params | None = None
    ) -> _Pass:
        gradients, results = self._differentiated(params or self.params, x, state, lengths)
        return _Pass(*jax.device_get((*results, *gradients)))

    def _score(self, params: Params, x: jax.Array, state: State, lengths: jax.Array) -> tuple[jax.Array, Any]:
        y, state = self.stack(params)(x, state, lengths=lengths)
        # Unequal weights, since a plain sum over normalised units is nearly constant.
        weights = np.cos(1 + np.arange(y.shape[-1], dtype=np.float32))
        return (y * weights[None, None]).sum(), (y, state)


def _same(what: str, got: Any, expected: Any, tolerance: float = _TOLERANCE) -> None:
    for (path, a), b in zip(jax.tree.leaves_with_path(got), jax.tree.leaves(expected), strict=True):
        if a.shape != b.shape and a.ndim > 1:
            # A cache that grows is empty at its front.
            kept = min(a.shape[1], b.shape[1])
            a, b = a[:, -kept:], b[:, -kept:]
        error = np.abs(a - b).max(initial=0)
        if not error <= tolerance * max(1, np.abs(b).max(initial=0)):
            raise ConformanceError(f"{what}{jax.tree_util.keystr(path)} differs by {error:.3g}")


def _row(tree: Any, row: int) -> Any:
    return jax.tree.map(lambda leaf: leaf[row : row + 1], tree)


def padding_does_not_leak(subject: Subject) -> bool:
    lengths = np.array([0, 6, 0])
    active = (np.arange(_TIME) < lengths[:, None])[..., None]
    padded = subject.run(np.where(active, subject.x, np.nan), subject.state, lengths)
    alone = subject.run(subject.x[1:2, :6], _row(subject.state, 1), None)
    _same("beside padding, the output", padded.outputs[1:2, :6], alone.outputs)
    _same("beside padding, the state", _row(padded.state, 1), alone.state)
    _same("beside padding, the gradient of the weights", padded.weight_gradients, alone.weight_gradients)
    _same("beside padding, the gradient of the input", padded.input_gradients[1:2, :6], alone.input_gradients)
    for what, values in [("output", padded.outputs), ("gradient", padded.input_gradients)]:
        _same(f"from zero, the {what} in the padding", np.where(active, 0, values), np.zeros_like(values), 0)
    return True


def _an_empty_row_keeps_its_state(subject: Subject) -> bool:
    after = subject.run(subject.x, subject.state, _LENGTHS).state
    _same("its state", _row(after, 0), _row(subject.state, 0), 0)
    return True


def a_cut_sequence_continues(subject: Subject) -> bool:
    if subject.model.bidirectional:
        return False
    whole = subject.run(subject.x, subject.state, np.full(_BATCH, _TIME))
    for cuts in np.arange(_TIME + 1).reshape(-1, _BATCH):

        def rolled(x: np.ndarray, shifts: np.ndarray) -> np.ndarray:
            return np.stack([np.roll(row, shift, axis=0) for row, shift in zip(x, shifts, strict=True)])

        first = subject.run(subject.x, subject.state, cuts)
        rest = subject.run(rolled(subject.x, -cuts), first.state, _TIME - cuts)
        _same("after a cut, the output", first.outputs + rolled(rest.outputs, cuts), whole.outputs)
        _same("after a cut, the state", rest.state, whole.state)
    return True


def no_step_sees_the_future(subject: Subject) -> bool:
    if subject.model.bidirectional:
        return False
    lengths = np.full(_BATCH, _TIME)
    expected = subject.run(subject.x, subject.state, lengths).outputs
    for cuts in np.arange(_TIME + 1).reshape(-1, _BATCH):
        past = (np.arange(_TIME) < cuts[:, None])[..., None]
        got = subject.run(
            np.where(past, subject.x, 3 * subject.noise(*subject.x.shape)), subject.state, lengths
        ).outputs
        _same("when only later inputs change, the output", np.where(past, got, expected), expected, 1e-5)
    return True


def _a_single_step_matches(subject: Subject) -> bool:
    if subject.model.bidirectional:
        return False
    y, state = jit(lambda params, *step: subject.stack(params).step(*step))(
        subject.params, subject.x[:, 0], subject.state
    )
    expected = subject.run(subject.x, subject.state, np.ones(_BATCH, int))
    _same("a step's output", y, expected.outputs[:, 0])
    _same("a step's state", state, expected.state)
    return True


def _every_weight_gets_a_gradient(subject: Subject) -> bool:
    for name, gradient in subject.run(subject.x, subject.state, _LENGTHS).weight_gradients.items():
        if not np.abs(gradient).max() > 0:
            raise ConformanceError(f"{name} gets none")
    return True


def _extreme_gates_stay_finite(subject: Subject) -> bool:
    x = subject.noise(1, _LONG, _FEATURES)
    for size in (100, 10_000):
        signs = {
            name: np.sign(subject.noise(*value.shape)) for name, value in subject.starting.items() if "bias" in name
        }
        for flip in (1, -1):
            params = subject.starting | {name: flip * size * sign for name, sign in signs.items()}
            for path, values in jax.tree.leaves_with_path(subject.run(x, None, None, params)):
                if not np.isfinite(values).all():
                    place = jax.tree_util.keystr(path).lstrip(".")
                    raise ConformanceError(f"with biases of ±{size} over {_LONG} steps, {place} is not finite")
    return True


def the_back_ends_agree(subject: Subject) -> bool:
    if backend_of(subject.model, jax.default_backend()) != "fused":
        return False
    arguments = (subject.x, subject.state, _LENGTHS, subject.params)
    _same(
        "on the fused kernel, the result",
        subject.run(*arguments),
        Subject(subject.model.replace(backend="scan")).run(*arguments),
    )
    return True


def _spare_units_change_nothing(subject: Subject) -> bool:
    """Where that is shown to be exact, the trainer pads a cell with zero weights, so that runs share a program."""
    width = shared_width(subject.model)
    if width == subject.model.hidden:
        return False
    wide = Subject(subject.model.replace(hidden=width, backend="scan"))
    params = {name: zero_padded(subject.params[name], value.shape) for name, value in wide.params.items()}
    y = jit(lambda params: wide.stack(params)(subject.x, lengths=_LENGTHS)[0])(params)
    expected = subject.run(subject.x, subject.stack(subject.params).initial_state(_BATCH), _LENGTHS).outputs
    _same("with spare units whose weights are zero, the output", np.asarray(y)[..., : subject.model.hidden], expected)
    return True


def _bfloat16_keeps_a_float32_state(subject: Subject) -> bool:
    halved = Subject(subject.model.replace(dtype="bfloat16", backend="auto")).stack(subject.params)
    _, state = jax.eval_shape(lambda: halved(subject.x, halved(subject.x)[1]))
    for path, leaf in jax.tree.leaves_with_path(state):
        if leaf.dtype not in (np.float32, np.int32):
            raise ConformanceError(f"state{jax.tree_util.keystr(path)} is {leaf.dtype}")
    return True


_CHECKS: tuple[Callable[[Subject], bool], ...] = (
    padding_does_not_leak,
    no_step_sees_the_future,
    _an_empty_row_keeps_its_state,
    a_cut_sequence_continues,
    _a_single_step_matches,
    _every_weight_gets_a_gradient,
    _extreme_gates_stay_finite,
    the_back_ends_agree,
    _spare_units_change_nothing,
    _bfloat16_keeps_a_float32_state,
)
