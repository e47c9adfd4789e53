import pytest

from lstm_research.backends import cache
from lstm_research.backends.cpu import call, targets
from tests.backends import cases


@pytest.fixture
def cache_in(monkeypatch):
    def move(place):
        monkeypatch.setenv(cache.CACHE_VARIABLE, str(place))
        cache.cache_folder.cache_clear()

    yield move
    cache.cache_folder.cache_clear()


def test_a_kernel_is_compiled_once_unless_its_file_is_damaged(tmp_path, cache_in, monkeypatch):
    cache_in(tmp_path)
    written, source = [], targets.source
    monkeypatch.setattr(targets, "source", lambda target: written.append(target) or source(target))
    recurrence = cases.recurrence("rnn")
    call.run(recurrence, *cases.arguments(recurrence, 3, 17, 61, 2), None)
    (file,) = tmp_path.glob("*/kernels/*")
    code = targets._object_code(file.name, written[0])
    assert len(written) == 1

    file.write_bytes(file.read_bytes()[:-1])
    assert targets._object_code(file.name, written[0]) == code
    assert len(written) == 2


def test_no_cache_when_it_is_off_or_cannot_be_made(tmp_path, cache_in):
    (tmp_path / "file").touch()
    for place in ("off", tmp_path / "file"):
        cache_in(place)
        assert cache.cache_folder("kernels") is None
