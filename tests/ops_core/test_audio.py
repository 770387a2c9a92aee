"""Audio features of recordings too long to keep among the recorded cases."""

import numpy as np
from support.building import Builder, randn

import tensorplug as tp


def test_each_frame_of_a_long_recording_is_its_own_windowed_transform():
    b = Builder()
    b.AudioSpectrogram(b.feed("sound"), window_size=600, stride=250, name="spectrogram")
    with tp.Session(b.graph) as session:
        for seed in range(2):
            sound = randn(40_000, 2, seed=seed)
            frames = np.lib.stride_tricks.sliding_window_view(sound.T, 600, axis=1)[:, ::250]
            expected = abs(np.fft.rfft(frames * np.hanning(601)[:-1], 1024))
            got = session.run("spectrogram", {"sound": sound})
            np.testing.assert_allclose(got, expected, rtol=1e-5)
