"""WAV files as log mel filter-bank energies, by Kaldi's recipe: windows of 25 ms, 10 ms apart."""

import struct
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float

from lstm_research.data import sources
from lstm_research.data.readers.examples import MAX_LENGTH, Ragged
from lstm_research.errors import UsageError

BANDS = 40
MAX_BYTES = 500_000_000
"""The limit for one file."""
MAX_FRAMES = 25_000_000
"""The limit for all files together, which is about 70 hours."""
SAMPLE_RATES = range(4000, 384_001)
_FRAMES_PER_SECOND = 100


def is_recording(name: str) -> bool:
    return name.lower().endswith(".wav")


def read_recordings(paths: Sequence[Path], place: Callable[[int], str]) -> tuple[Ragged, int]:
    """Returns the recordings' features and their common sample rate. `place` says where a recording is listed."""
    features = []
    shared_rate = 0
    frames = 0
    for row, path in enumerate(paths):
        try:
            rate, samples = _read_wav(path)
        except UsageError as error:
            raise UsageError(f"{place(row)}: {error}") from None
        shared_rate = shared_rate or rate
        if rate != shared_rate:
            raise UsageError(f"{path} is at {rate} Hz and {paths[0]} at {shared_rate} Hz; resample them to one rate")
        features.append(filter_bank(samples, rate))
        if (frames := frames + len(features[-1])) > MAX_FRAMES:
            raise UsageError(f"{place(row)}: the recordings up to here are past the limit of {MAX_FRAMES:,} frames")
    return Ragged.of(features), shared_rate


def _read_wav(path: Path) -> tuple[int, Float[np.ndarray, " samples"]]:
    """Returns the sample rate, and the mean of the channels on the 16-bit scale that Kaldi expects."""
    from scipy.io import wavfile

    sources.existing_file(path, MAX_BYTES, "the recording")
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Chunk")  # tags that editors add
            warnings.filterwarnings("error", "Reached EOF")
            rate, raw = wavfile.read(path)
    except (ValueError, ArithmeticError, UnboundLocalError, struct.error, wavfile.WavFileWarning) as error:
        raise UsageError(f"{path} is not a readable WAV file: {error}") from None
    if rate not in SAMPLE_RATES or len(raw) * _FRAMES_PER_SECOND > MAX_LENGTH * rate:
        raise UsageError(f"{path} should be at 4 to 384 kHz, and last {MAX_LENGTH // _FRAMES_PER_SECOND:,} s at most")
    full_scale = 1 if raw.dtype.kind == "f" else 2 ** (8 * raw.itemsize - 1)
    samples = (raw.astype(np.float32) - (full_scale if raw.dtype.kind == "u" else 0)) * (2**15 / full_scale)
    return rate, samples if samples.ndim == 1 else samples.mean(1)


def filter_bank(samples: Float[np.ndarray, " samples"], rate: int) -> Float[np.ndarray, "frames 40"]:
    try:
        import kaldi_native_fbank as kaldi
    except ImportError:
        raise UsageError("WAV files need kaldi-native-fbank; install lstm-research with its `audio` extra") from None

    options = kaldi.FbankOptions()
    options.frame_opts.samp_freq = rate
    options.mel_opts.num_bins = BANDS
    options.frame_opts.dither = 0  # its noise is not seeded
    bank = kaldi.OnlineFbank(options)
    bank.accept_waveform(rate, samples.tolist())
    bank.input_finished()
    return np.array([bank.get_frame(i) for i in range(bank.num_frames_ready)], np.float32).reshape(-1, BANDS)
