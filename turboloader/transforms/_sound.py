"""Steps for sounds and spectrograms, with torchaudio's arguments and results."""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from turboloader import _core
from turboloader._util import checks
from turboloader._util.errors import warn
from turboloader.transforms._base import Step

_KAISER_BETA = 14.769656459379492
_MOST = 2**24


class SoundStep(Step):
    """The base of steps that take sounds, and no images."""

    _takes_sounds = True

    def _rates(self) -> tuple[int, int | None] | None:
        """Returns the rate that it expects and the rate that it gives, if it depends on them."""
        return None


@dataclass(frozen=True, repr=False)
class Resample(SoundStep):
    """Changes the rate of a sound. `Audio(rate=...)` does so for files of any rate.

    Args:
        orig_freq: The rate that the sound has.
        new_freq: The rate that it gets.
        resampling_method: The window of the filter, "sinc_interp_hann" or "sinc_interp_kaiser".
        lowpass_filter_width: The zero crossings on each side of the filter. More make it sharper.
        rolloff: The filter's cutoff, as a share of the highest frequency that both rates hold.
        beta: The shape of Kaiser's window.

    Example:
        ```python
        import numpy as np
        from turboloader import transforms as T

        assert T.Resample(48000, 16000)(np.zeros(300, "float32")).shape == (100,)
        ```
    """

    orig_freq: int = 16000
    new_freq: int = 16000
    resampling_method: str = "sinc_interp_hann"
    lowpass_filter_width: int = 6
    rolloff: float = 0.99
    beta: float | None = None

    def _native(self) -> Any:
        rates = [checks.integer(x, getattr(self, x), 1, _MOST) for x in ("orig_freq", "new_freq")]
        methods = ["sinc_interp_hann", "sinc_interp_kaiser"]
        is_kaiser = (
            checks.one_of("resampling_method", self.resampling_method, methods) == methods[1]
        )
        width = checks.integer("lowpass_filter_width", self.lowpass_filter_width, 1, 4096)
        beta = _KAISER_BETA if self.beta is None else self.beta
        if not (0 < self.rolloff <= 1 and 0 <= beta <= 500):
            raise ValueError("rolloff must be above 0 and at most 1, and beta from 0 to 500")
        if rates[0] == rates[1]:
            return None
        try:
            return _core.Resample(
                rates[0], rates[1], width, self.rolloff, beta if is_kaiser else None
            )
        except _core.BadSample as cause:
            raise ValueError(str(cause)) from None

    def _rates(self) -> tuple[int, int | None]:
        return self.orig_freq, self.new_freq


@dataclass(frozen=True, repr=False)
class MelSpectrogram(SoundStep):
    """Turns a sound of shape (..., samples) into its energy, of shape (..., n_mels, frames).

    Args:
        sample_rate: The rate that the sound has.
        n_fft: The length of the Fourier transform.
        win_length: The length of the window. By default it is `n_fft`.
        hop_length: The distance between frames. By default it is half of `win_length`.
        f_min: The lowest frequency.
        f_max: The highest frequency. By default it is half of `sample_rate`.
        pad: So many zeros are first put at each end of the sound.
        n_mels: The number of bands.
        window_fn: A function such as `torch.hamming_window`. None stands for Hann's window.
        power: The power of the magnitudes, which is 2 for energy.
        normalized: True or "window" divides by the window's norm, and "frame_length" by the root of
            `n_fft`.
        wkwargs: Further arguments for `window_fn`.
        center: Pad the sound, so that frame t is centred on sample `t * hop_length`.
        pad_mode: How `center` pads: "reflect", "constant" or "replicate".
        onesided: It has no effect, as in torchaudio.
        norm: "slaney" divides each band by its width.
        mel_scale: "htk" or "slaney".

    Example:
        ```python
        import numpy as np
        from turboloader import transforms as T

        assert T.MelSpectrogram(16000, 400, n_mels=80)(np.zeros(32000)).shape == (80, 161)
        ```
    """

    sample_rate: int = 16000
    n_fft: int = 400
    win_length: int | None = None
    hop_length: int | None = None
    f_min: float = 0.0
    f_max: float | None = None
    pad: int = 0
    n_mels: int = 128
    window_fn: Callable[..., Any] | None = None
    power: float = 2.0
    normalized: bool | str = False
    wkwargs: Mapping[str, Any] | None = dataclasses.field(default=None, hash=False)
    center: bool = True
    pad_mode: str = "reflect"
    onesided: bool | None = None
    norm: str | None = None
    mel_scale: str = "htk"

    def __post_init__(self) -> None:
        self._native()
        if not self._filters().any(axis=1).all():
            warn(f"some of the {self.n_mels} bands are empty; take fewer, or a larger n_fft")

    def _native(self) -> Any:
        size = checks.integer("n_fft", self.n_fft, 2, 2**20)
        length = checks.integer("win_length", self.win_length or size, 1, size)
        hop = length // 2 if self.hop_length is None else self.hop_length
        modes = {"reflect": "reflect", "constant": "constant", "replicate": "edge"}
        mode = _core.PadMode[modes[checks.one_of("pad_mode", self.pad_mode, list(modes))]]
        if not (self.power and 0 < self.power < np.inf):
            raise ValueError(f"power must be a positive number, not {self.power!r}")
        before = (size - length) // 2
        bands = [
            (int(np.argmax(each > 0)), np.trim_zeros(each).tolist()) for each in self._filters()
        ]
        return _core.MelSpectrogram(
            np.pad(self._window(length), (before, size - length - before)).tolist(),
            checks.integer("hop_length", hop, 1, _MOST),
            checks.integer("pad", self.pad, 0, _MOST),
            mode if self.center else None,
            self.power,
            bands,
        )

    def _window(self, length: int) -> NDArray[np.float64]:
        if self.window_fn is not None:
            window = np.asarray(self.window_fn(length, **(self.wkwargs or {}))).astype(float)
        elif self.wkwargs:
            raise ValueError("wkwargs needs a window_fn, such as torch.hann_window")
        else:
            window = np.hanning(length + 1)[:-1] if length > 1 else np.ones(1)
        if window.shape != (length,):
            raise ValueError(f"window_fn must give {length} values, not the shape {window.shape}")
        how = checks.one_of("normalized", self.normalized, [False, True, "window", "frame_length"])
        energy = self.n_fft if how == "frame_length" else np.sum(window**2) if how else 1
        return window / np.sqrt(energy)  # type: ignore[no-any-return]

    def _filters(self) -> NDArray[np.float64]:
        """Returns a triangle over the bins for each band."""
        highest = checks.integer("sample_rate", self.sample_rate, 2, _MOST) // 2
        ends = np.array([self.f_min, highest if self.f_max is None else self.f_max], float)
        if not 0 <= ends[0] < ends[1] < np.inf:
            raise ValueError(f"f_min and f_max must ascend from 0, and are {ends.tolist()}")
        count = checks.integer("n_mels", self.n_mels, 1, 2**14) + 2
        if checks.one_of("mel_scale", self.mel_scale, ["htk", "slaney"]) == "htk":
            corners = np.geomspace(700 + ends[0], 700 + ends[1], count) - 700
        else:  # This scale is linear up to 1 kHz, which is 15 mels, and logarithmic from there.
            step = np.log(6.4) / 27
            low, high = (
                np.minimum(ends, 1000) * 0.015 + np.log(np.maximum(ends, 1000) / 1000) / step
            )
            mels = np.linspace(low, high, count)
            corners = np.minimum(mels, 15) / 0.015 * np.exp(step * np.maximum(mels - 15, 0))
        bins = np.linspace(0, highest, self.n_fft // 2 + 1)
        filters = np.array(
            [np.interp(bins, corners[n : n + 3], [0, 1, 0]) for n in range(count - 2)]
        )
        if checks.one_of("norm", self.norm, [None, "slaney"]):
            filters *= 2 / (corners[2:] - corners[:-2])[:, None]
        return filters

    def _rates(self) -> tuple[int, int | None]:
        return self.sample_rate, None


@dataclass(frozen=True, repr=False)
class AmplitudeToDB(SoundStep):
    """Turns energy or magnitudes into decibels.

    Args:
        stype: "power" or "magnitude", which says what the values are.
        top_db: No value is left more than so many decibels below the sample's largest.

    Example:
        ```python
        from turboloader import transforms as T

        transform = T.MelSpectrogram(n_mels=64) | T.AmplitudeToDB(top_db=80)
        ```
    """

    stype: str = "power"
    top_db: float | None = None

    def _native(self) -> Any:
        if self.top_db is not None and not self.top_db >= 0:
            raise ValueError(f"top_db cannot be negative, as {self.top_db!r} is")
        is_power = checks.one_of("stype", self.stype, ["power", "magnitude"]) == "power"
        return _core.AmplitudeToDB(10 if is_power else 20, self.top_db)


@dataclass(frozen=True, repr=False)
class TimeMasking(SoundStep):
    """Sets a random run of a spectrogram's frames to zero, as in SpecAugment.

    Args:
        time_mask_param: The run's length is drawn from 0 up to this.
        iid_masks: Draw a run for each channel.
        p: The run is at most this share of the frames.

    Example:
        ```python
        from turboloader import transforms as T

        transform = T.MelSpectrogram(n_mels=64) | T.TimeMasking(40)
        ```
    """

    time_mask_param: int
    iid_masks: bool = False
    p: float = 1.0

    def _native(self) -> Any:
        if not 0 <= self.p <= 1:
            raise ValueError(f"p must be between 0 and 1, not {self.p!r}")
        longest = checks.integer("time_mask_param", self.time_mask_param, 0, _MOST)
        return _core.Masking(True, longest, self.p, bool(self.iid_masks))


@dataclass(frozen=True, repr=False)
class FrequencyMasking(SoundStep):
    """Sets a random run of a spectrogram's bands to zero, as in SpecAugment.

    Args:
        freq_mask_param: The run's length is drawn from 0 up to this.
        iid_masks: Draw a run for each channel.

    Example:
        ```python
        from turboloader import transforms as T

        transform = T.MelSpectrogram(n_mels=64) | T.FrequencyMasking(15)
        ```
    """

    freq_mask_param: int
    iid_masks: bool = False

    def _native(self) -> Any:
        longest = checks.integer("freq_mask_param", self.freq_mask_param, 0, _MOST)
        return _core.Masking(False, longest, 1, bool(self.iid_masks))
