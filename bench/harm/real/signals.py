"""Filters and analyses recordings of several lengths with SciPy, on a pool of threads."""

import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from scipy import fft, signal

from bench.harm.idle import idle_then_print

_RATE = 48_000
_RECORDINGS = 64


def _analyse(seed: int) -> Any:
    pick = np.random.default_rng(seed)
    times = np.arange(pick.integers(_RATE // 4, 4 * _RATE)) / _RATE
    sound = signal.chirp(times, 100, times[-1], 8000) + pick.normal(size=times.size)
    band = signal.sosfiltfilt(signal.butter(6, [300, 3400], "band", fs=_RATE, output="sos"), sound)
    echoed = signal.fftconvolve(band, pick.normal(size=2048), "same")
    envelope = np.abs(signal.hilbert(signal.resample_poly(echoed, 1, 3)))
    spectrogram = signal.spectrogram(echoed, _RATE, nperseg=512)[2]
    return signal.welch(envelope)[1].sum() + spectrogram.max() + signal.find_peaks(band)[0].size


def main() -> None:
    team = int(sys.argv[1])
    with ThreadPoolExecutor(team) as pool, fft.set_workers(team):
        features = np.array(list(pool.map(_analyse, range(_RECORDINGS))))
        image = np.random.default_rng(0).random((2000, 2000))
        for width in (5, 17, 65):
            image = signal.fftconvolve(image, np.full((width, width), width**-2.0), "same")
        idle_then_print(features, image)


if __name__ == "__main__":
    main()
