import pytest

from qsweep.sweeps.store.board import mirror
from qsweep.sweeps.store.locations import open_storage
from qsweep.sweeps.store.lock import is_live, locked, probe
from qsweep.sweeps.store.storage import Folder, StorageError


def test_a_write_that_fails_leaves_the_old_file_and_no_draft(tmp_path):
    def half(file):
        file.write(b"ne")
        raise OSError(28, "No space left on device")

    (storage := Folder(tmp_path)).write("a/b", b"old")
    with pytest.raises(StorageError, match="a/b: No space"):
        storage.write("a/b", half)
    assert (storage.sizes(), storage.read("a/b"), storage.find("a/b/c")) == ({"a/b": 3}, b"old", None)


def test_a_mirror_appends_in_place_and_drops_what_was_replaced(tmp_path):
    source, copy = Folder(tmp_path / "source"), Folder(tmp_path / "copy")
    source.write("tensorboard/a/1", b"one")
    source.write("tensorboard/b/1", b"old")
    mirror(source, copy)
    with copy.open("tensorboard/a/1") as held_open:
        source.write("tensorboard/a/1", b"one two")
        source.delete("tensorboard/b/1")
        mirror(source, copy)
        assert held_open.read() == b"one two"
    assert copy.sizes() == source.sizes()


@pytest.mark.parametrize("location", ["gs://bucket/x", "s3:/bucket", "s3://", "s3://key:hunter2@bucket/x"])
def test_a_bad_address_is_refused_without_echoing_a_key(location):
    with pytest.raises(ValueError, match="s3://") as refusal:
        open_storage(location)
    assert "hunter2" not in str(refusal.value)


def test_one_driver_at_a_time(tmp_path):
    storage = Folder(tmp_path)
    with locked(storage, print) as lock:
        assert is_live(storage)
        probe(storage.location, lock.token)
        with pytest.raises(StorageError, match="not shared"):
            probe(str(tmp_path / "elsewhere"), lock.token)
        with pytest.raises(StorageError, match="another driver"), locked(storage, print):
            pass
    assert not is_live(storage) and storage.names() == ["sweep.lock"]


@pytest.fixture
def leased(tmp_path, monkeypatch):
    """A folder that is locked as a bucket is, by a short lease."""
    monkeypatch.setattr("qsweep.sweeps.store.lock.RENEW_SECONDS", 0.1)
    (storage := Folder(tmp_path)).remote = True
    return storage


def test_a_lease_that_is_renewed_refuses_a_second_driver(leased):
    with locked(leased, print), pytest.raises(StorageError, match="another driver"), locked(leased, print):
        pass


def test_a_lapsed_lease_is_taken_and_its_old_holder_may_write_no_more(leased, monkeypatch):
    monkeypatch.setattr("qsweep.sweeps.store.lock.LAPSE_SECONDS", 0.3)
    monkeypatch.setattr("threading.Thread.start", lambda self: None)  # a driver that is frozen renews nothing
    monkeypatch.setattr("threading.Thread.join", lambda self, timeout: None)
    with locked(leased, print) as old, locked(leased, print) as new:
        new.guard()
        with pytest.raises(StorageError, match="another driver"):
            old.guard()
