"""The checks that every model must pass, ours and a user's alike."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import jax
import numpy as np
from flax import nnx

from lstm_research import caching
from lstm_research.arithmetic import ceil_div
from lstm_research.backends.compiling import jit
from lstm_research.config.model import MODELS, Model
from lstm_research.network.blueprint import WIDTH_STEP
from lstm_research.network.weights import Params, flat_params, trainable, with_params, zero_padded
from lstm_research.nn.dropout import NO_DROPOUT, Dropout, rates_of
from lstm_research.nn.stack import Stack, State

# All different, so that no shape is right by coincidence.
_BATCH, _TIME, _FEATURES, _HIDDEN = 3, 11, 7, 20
_LENGTHS = np.array([0, 1, _TIME])
_LONG = 4096
LONGEST = 72
"""Steps in the check of causality: more than the chunks and tiles that models commonly work in."""
_TOLERANCE = 1e-4


class ConformanceError(AssertionError):
    """Raised by `check_model` when a model fails a check. Its message names the check and the difference."""


class _Pass(NamedTuple):
    outputs: np.ndarray
    state: State
    weight_gradients: Params
    input_gradients: np.ndarray


def check_model(name: str, **options: Any) -> list[str]:
    """Checks a registered model, with every weight randomised, and returns the names of the checks that applied.

    It raises `ConformanceError` at the first check that fails.

    Args:
        name: The model's name.
        **options: Those of `layer`.
    """
    caching.look_afresh()
    model = MODELS.parse({"name": name, **options, "params": 1})
    step, _ = model.width_step()
    hidden = options.get("hidden", step * ceil_div(max(_HIDDEN, model.narrowest()), step))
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

    def __init__(self, model: Model, near_start: bool = False, longest: int = LONGEST) -> None:
        """With `near_start`, the weights are those that training starts from, moved a little."""
        self.model = model
        self.longest = longest
        self.rng = np.random.default_rng(0)
        stack = Stack(model, _FEATURES, rngs=nnx.Rngs(0), keep_rngs=False)
        self.structure, self.shapes = nnx.split(stack)
        self.carries_state = stack.carries_state
        self.continues = stack.carries_state and not model.bidirectional
        self.fixed = flat_params(self.shapes)
        self.starting = jax.device_get(trainable(self.shapes))
        self.params = {name: self.noise(*value.shape) / 4 for name, value in self.starting.items()}
        if near_start:
            self.params = {name: self.starting[name] + self.params[name] / model.hidden**0.5 for name in self.params}
        self.x = self.noise(_BATCH, _TIME, _FEATURES)
        self._differentiated = jit(jax.grad(self._score, argnums=(0, 1), has_aux=True), static_argnums=4)

    def noise(self, *shape: int) -> np.ndarray:
        return np.asarray(self.rng.normal(size=shape), np.float32)

    def stack(self, params: Params) -> Stack:
        return with_params(self.structure, self.shapes, self.fixed | params)

    @functools.cached_property
    def state(self) -> State | None:
        if not self.carries_state:
            return None
        start = self.stack(self.params).initial_state(_BATCH)
        return self.run(self.noise(*self.x.shape), start, np.array([_TIME, 2, 5])).state

    def run(
        self,
        x: np.ndarray,
        state: State | None,
        lengths: np.ndarray | None,
        params: Params | None = None,
        training: bool = False,
    ) -> _Pass:
        gradients, results = self._differentiated(params or self.params, x, state, lengths, training)
        return _Pass(*jax.device_get((*results, *gradients)))

    def _score(
        self, params: Params, x: jax.Array, state: State, lengths: jax.Array, training: bool
    ) -> tuple[jax.Array, Any]:
        dropout = Dropout(jax.random.key(0), rates_of(self.model)) if training else NO_DROPOUT
        y, state = self.stack(params)(x, state, lengths=lengths, dropout=dropout)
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
    if not subject.carries_state:
        return False
    after = subject.run(subject.x, subject.state, _LENGTHS).state
    _same("its state", _row(after, 0), _row(subject.state, 0), 0)
    return True


def a_cut_sequence_continues(subject: Subject) -> bool:
    if not subject.continues:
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
    model = subject.model
    if model.bidirectional or not all(layer.causal for layer in model.layer_models()):
        return False

    @jit
    def outputs(params: Params, x: jax.Array) -> dict[str, jax.Array]:
        stack = subject.stack(params)
        modes = {"evaluation": NO_DROPOUT, "training": Dropout(jax.random.key(0), rates_of(model))}
        return {
            mode: stack(x, dropout=noise)[0] for mode, noise in modes.items() if stack.is_random or not noise.training
        }

    x = subject.noise(_BATCH, subject.longest, _FEATURES)
    expected = jax.device_get(outputs(subject.params, x))
    for cut in range(1, subject.longest):
        changed = np.concatenate([x[:, :cut], 3 * subject.noise(*x[:, cut:].shape)], axis=1)
        for mode, y in jax.device_get(outputs(subject.params, changed)).items():
            _same(f"when only later inputs change, the output in {mode}", y[:, :cut], expected[mode][:, :cut], 1e-5)
    return True


def _a_single_step_matches(subject: Subject) -> bool:
    if not subject.continues:
        return False
    y, state = jit(lambda params, *step: subject.stack(params).step(*step))(
        subject.params, subject.x[:, 0], subject.state
    )
    expected = subject.run(subject.x, subject.state, np.ones(_BATCH, int))
    _same("a step's output", y, expected.outputs[:, 0])
    _same("a step's state", state, expected.state)
    return True


def _every_weight_gets_a_gradient(subject: Subject) -> bool:
    # In training, since a weight may act only there, such as the size of a noise.
    training = subject.stack(subject.params).is_random and not rates_of(subject.model)
    for name, gradient in subject.run(subject.x, subject.state, _LENGTHS, training=training).weight_gradients.items():
        if not np.abs(gradient).max() > 0:
            raise ConformanceError(f"{name} gets none")
    return True


def _extreme_gates_stay_finite(subject: Subject) -> bool:
    if not subject.carries_state:
        return False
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
    if subject.model.backend_on(jax.default_backend()) != "fused":
        return False
    reference = Subject(on_scan(subject.model))
    arguments = (subject.x, subject.state, _LENGTHS, subject.params)
    _same("on the fused kernel, the result", subject.run(*arguments), reference.run(*arguments))
    if subject.stack(subject.params).is_random:
        fused, scanned = (each.run(*arguments, training=True) for each in (subject, reference))
        _same("on the fused kernel, the result in training", fused, scanned)
    return True


def on_scan(model: Model) -> Model:
    return model.with_each_layer(lambda layer: layer.model_copy(update={"backend": "scan"}))


def _spare_units_change_nothing(subject: Subject) -> bool:
    """Where that is shown to be exact, the trainer pads a cell with zero weights, so that runs share a program."""
    width = WIDTH_STEP * ceil_div(subject.model.hidden, WIDTH_STEP)
    if width == subject.model.hidden or not subject.model.pads_exactly():
        return False
    wide = Subject(subject.model.model_copy(update={"hidden": width, "backend": "scan"}))
    params = {name: zero_padded(subject.params[name], value.shape) for name, value in wide.params.items()}
    y = jit(lambda params: wide.stack(params)(subject.x, lengths=_LENGTHS)[0])(params)
    expected = subject.run(subject.x, subject.stack(subject.params).initial_state(_BATCH), _LENGTHS).outputs
    _same("with spare units whose weights are zero, the output", np.asarray(y)[..., : subject.model.hidden], expected)
    return True


def _bfloat16_keeps_a_float32_state(subject: Subject) -> bool:
    if not subject.carries_state:
        return False
    rounded = {"dtype": "bfloat16", "backend": "auto"}
    halved = Subject(subject.model.with_each_layer(lambda layer: layer.model_copy(update=rounded))).stack(
        subject.params
    )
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
