import pytest

from qsweep.sweeps.store.board import mirror
from qsweep.sweeps.store.locations import open_storage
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
