"""The file formats. Detecting one imports nothing heavy; reading it does."""

import tensorplug as tp

FORMATS: list[tp.Format] = []
