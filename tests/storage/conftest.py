import pytest

import pycito


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.pycito"


@pytest.fixture
def reloaded(path):
    def through_a_file(model, keep_data=False, **arguments):
        model.save(path, keep_data)
        return pycito.load(path, **arguments)

    return through_a_file
