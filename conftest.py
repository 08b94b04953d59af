import os

import pytest

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
os.environ.setdefault("MPLBACKEND", "Agg")


@pytest.fixture(autouse=True)
def _same_draws_in_every_run():
    import keras  # only once the log level is set

    keras.utils.set_random_seed(0)
