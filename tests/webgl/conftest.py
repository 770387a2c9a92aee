import pytest

import tensorplug as tp


@pytest.fixture
def make_backend():
    """Make backends in the setting that the environment asks for, but for the given options."""
    made = []

    def make(**options):
        made.append(tp.get_backend("webgl", **options))
        return made[-1]

    yield make
    for backend in made:
        backend.close()


@pytest.fixture
def backend(make_backend):
    return make_backend()


@pytest.fixture
def roomy(make_backend):
    """A backend for tensors that a small TENSORPLUG_WEBGL_MAX_TEXTURE_SIZE would refuse."""
    return make_backend(max_texture_size=2048)
