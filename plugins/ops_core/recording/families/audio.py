"""WAV files, spectrograms and MFCCs."""

import io
import wave

import numpy as np
from opcase import OpCase


def wav(samples):
    with wave.open(file := io.BytesIO(), "wb") as writer:
        writer.setparams((samples.shape[1], samples.itemsize, 8000, 0, "NONE", ""))
        writer.writeframes(samples.tobytes())
    return file.getvalue()


def cases(rng):
    stereo = wav(rng.integers(-32768, 32768, (9, 2), np.int16))
    for channels, samples in [(-1, -1), (1, 4), (3, 12), (-1, 12)]:
        attrs = {"desired_channels": channels, "desired_samples": samples}
        yield OpCase("DecodeWav", f"{channels} by {samples}", [stereo], attrs, rtol=0, atol=0)
    yield OpCase("DecodeWav", "extra chunk", [stereo[:36] + b"LIST\2\0\0\0ab" + stereo[36:]])
    yield OpCase("DecodeWav", "cut short", [stereo[:-3]], fails=True)
    yield OpCase("DecodeWav", "eight bits", [wav(np.zeros((4, 1), np.uint8))], fails=True)
    yield OpCase("DecodeWav", "not a wav", [b"OggS" * 20], fails=True)
    loud = np.array([[0.5, -2.5], [1e6, -1e6], [1000.3, 32767.5]], np.float32) / 32768
    yield OpCase("EncodeWav", "rounded and clipped", [loud, 16000])

    sound = rng.uniform(-1, 1, (100, 2)).astype(np.float32)
    for window, stride, squared in [(32, 16, False), (20, 7, True), (8, 30, False), (100, 1, True)]:
        attrs = {"window_size": window, "stride": stride, "magnitude_squared": squared}
        yield OpCase("AudioSpectrogram", f"{window} by {stride}", [sound], attrs)
    yield OpCase("AudioSpectrogram", "under a window", [sound[:50]], attrs)
    yield OpCase("AudioSpectrogram", "vector", [sound[:, 0]], attrs, fails=True)

    power = rng.uniform(0, 9, (2, 2, 129)).astype(np.float32)
    narrow = {"lower_frequency_limit": 300.0, "filterbank_channel_count": 13}
    yield OpCase("Mfcc", "defaults", [power, 16000])
    yield OpCase("Mfcc", "up to half the rate", [power, 8000], narrow)
    yield OpCase("Mfcc", "bands with no bin", [power[..., :17], 22050])
    yield OpCase("Mfcc", "silence", [np.zeros((1, 1, 65), np.float32), 16000])
    yield OpCase("Mfcc", "too many", [power, 16000], {"dct_coefficient_count": 41}, fails=True)
