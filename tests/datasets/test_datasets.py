import keras
import numpy as np
import pytest
from sklearn.datasets import load_digits, load_wine

from tests.randomness import global_random_state
from tfqnn import datasets, models
from tfqnn.datasets import tabular


def counts(y):
    return np.unique(y, return_counts=True)[1].tolist()


def labelled_rows(x, y):
    return sorted(map(tuple, np.column_stack([x.reshape(len(x), -1), y]).astype("float32").tolist()))


def joined(split):
    return [np.concatenate(arrays) for arrays in zip(*split, strict=True)]


def fake_images(each):
    """Every image shows its label in its left half, and its number in the last two pixels."""
    y = np.arange(10 * each) % 10
    x = np.zeros((len(y), 28, 28), "uint8")
    x[:, :, :14] = 25 * y[:, None, None]
    x[:, -1, -2], x[:, -1, -1] = np.divmod(np.arange(len(y)), 256)
    return x, y.astype("uint8")


def write_mnist(path, train=1, test=1, **changes):
    names = ("x_train", "y_train", "x_test", "y_test")
    arrays = dict(zip(names, (*fake_images(train), *fake_images(test)), strict=True)) | changes
    np.savez(path, **{name: array for name, array in arrays.items() if array is not None})
    return path


@pytest.fixture(autouse=True)
def no_download(monkeypatch):
    monkeypatch.setattr(keras.datasets.mnist, "load_data", lambda: (fake_images(3), fake_images(2)))


@pytest.fixture(scope="module")
def mnist_file(tmp_path_factory):
    return write_mnist(tmp_path_factory.mktemp("data") / "mnist.npz", 610, 210)


def test_wine_is_the_first_two_classes_unscaled_and_halved():
    split = datasets.wine()
    x, y = load_wine(return_X_y=True)
    assert labelled_rows(*joined(split)) == labelled_rows(x[:130], np.where(y[:130], 1, -1))
    assert sorted(counts(labels) for _, labels in split) == [[29, 36], [30, 35]]


def test_digits_are_scikit_learns_with_white_at_255():
    split, data = datasets.digits(), load_digits()
    assert [x.shape for x, _ in split] == [(1347, 8, 8, 1), (450, 8, 8, 1)]
    assert labelled_rows(*joined(split)) == labelled_rows(data.data / 16 * 255, data.target)


@pytest.mark.parametrize(
    "load",
    [
        lambda seed: datasets.wine(seed)[0][0],
        lambda seed: datasets.digits(seed)[0][0],
        lambda seed: datasets.quantum_synthetic("qenn", seed, features=2, samples=8)[0][0],
        lambda seed: datasets.random_labels(np.arange(50), seed),
    ],
)
def test_the_seed_alone_fixes_the_data(load):
    before = global_random_state()
    first = load(1)
    assert np.array_equal(first, load(1)) and not np.array_equal(first, load(2))
    assert global_random_state() == before


@pytest.mark.parametrize("name", ["qnnn", "qenn"])
def test_synthetic_data_is_balanced_and_labelled_by_its_teacher(name, monkeypatch):
    teacher = getattr(models, name)(16)
    monkeypatch.setitem(tabular._TEACHERS, name, lambda *args, **kwargs: teacher)
    split = datasets.quantum_synthetic(name)
    assert [(x.shape, counts(y)) for x, y in split] == [((200, 16), [100, 100])] * 2
    x, y = joined(split)
    assert len(np.unique(x, axis=0)) == 400
    assert 0 <= x.min() < 0.1 and 6.2 < x.max() <= 2 * np.pi
    assert 0.15 - 1e-5 < (teacher(x).numpy()[:, 0] * y).min() < 0.16


def test_weak_teachers_are_redrawn_but_not_forever():
    teacher = models.qnnn(4)
    for seed in range(10):  # most teachers never reach this margin
        x, y = tabular._taught_samples(teacher, 10, 0.7, np.random.default_rng(seed))
        assert counts(y) == [10, 10] and (teacher(x).numpy()[:, 0] * y).min() > 0.7 - 1e-5
    with pytest.raises(ValueError, match="Use a smaller `margin`"):
        tabular._taught_samples(teacher, 10, 0.99999, np.random.default_rng(0))


def test_mnist_comes_from_keras_or_from_a_file(tmp_path):
    for split in (datasets.mnist(), datasets.mnist(write_mnist(tmp_path / "m.npz", 3, 2))):
        for (x, y), (images, labels) in zip(split, (fake_images(3), fake_images(2)), strict=True):
            assert np.array_equal(x, images[..., None]) and np.array_equal(y, labels)


def test_dous_subset_is_balanced_shuffled_and_without_repeats(mnist_file):
    (x, y), (x_test, y_test) = datasets.mnist(mnist_file, paper="dou")
    assert (counts(y), counts(y_test), x_test.shape) == ([600] * 10, [60] * 10, (600, 28, 28, 1))
    assert np.array_equal(x[:, 0, 0, 0], 25 * y)
    assert len(np.unique(x[:, -1, -2:, 0], axis=0)) == 6000
    assert len(set(y[:100])) == 10
    assert not np.array_equal(y, datasets.mnist(mnist_file, paper="dou", seed=1)[0][1])


def test_qians_subset_is_shrunk_to_ten_by_ten(mnist_file):
    for x, y in datasets.mnist(mnist_file, paper="qian"):
        assert (x.shape, counts(y)) == ((2000, 10, 10, 1), [200] * 10)
        np.testing.assert_allclose(x[:, 0, :, 0], np.outer(25 * y, [1] * 5 + [0] * 5), atol=1e-3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y_test": None}, r"lacks the arrays \['y_test'\]"),
        ({"x_train": np.zeros((10, 784), "uint8")}, r"training set has shapes \(10, 784\)"),
        ({"x_test": np.zeros((10, 28, 28))}, "not integers from 0 to 255"),
        ({"y_train": np.arange(1, 11)}, "not all digits"),
        ({"y_train": np.array([{}] * 10)}, "Object arrays cannot be loaded"),
    ],
)
def test_a_wrong_archive_is_refused(tmp_path, changes, message):
    with pytest.raises(ValueError, match=f"is not Keras's mnist.npz: .*{message}"):
        datasets.mnist(write_mnist(tmp_path / "m.npz", **changes))


def test_a_small_truncated_or_missing_file_is_refused(tmp_path):
    path = write_mnist(tmp_path / "m.npz")
    with pytest.raises(ValueError, match="needs 600 samples of class 0, but the data has 1"):
        datasets.mnist(path, paper="dou")
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(ValueError, match=r"not a complete \.npz"):
        datasets.mnist(path)
    with pytest.raises(FileNotFoundError):
        datasets.mnist(tmp_path / "absent.npz")


@pytest.mark.parametrize(
    ("load", "argument"),
    [
        (lambda: datasets.mnist(paper="Dou"), "paper"),
        (lambda: datasets.wine(seed=-1), "seed"),
        (lambda: datasets.quantum_synthetic("qcnn"), "model"),
        (lambda: datasets.quantum_synthetic(samples=10), "samples"),
        (lambda: datasets.quantum_synthetic(margin=1), "margin"),
    ],
)
def test_a_bad_argument_is_named(load, argument):
    with pytest.raises(ValueError, match=f"`{argument}` must"):
        load()


def test_random_labels_are_uniform_and_independent_of_the_true_ones():
    y = np.repeat([-1.0, 1.0], [3600, 400])
    drawn = datasets.random_labels(y, 0)
    assert set(drawn) == {-1, 1}
    assert abs(drawn[y < 0].mean()) < 0.1 and abs(drawn[y > 0].mean()) < 0.2
    one_hot = datasets.random_labels(np.eye(3)[[0, 1, 2, 2]], 0)
    assert one_hot.shape == (4, 3) and one_hot.sum(axis=1).tolist() == [1] * 4
