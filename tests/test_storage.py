import errno
import itertools
import os
import resource
import signal
import sys
import warnings
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from leafclick import compute, storage
from leafclick.storage import atomic, create_array, recover, write_rows, write_text


def write_folder(target, text):
    with atomic(target) as draft:
        draft.mkdir()
        for name in "ab":
            (draft / name).write_text(text)


def read_folder(target):
    return [path.read_text() for path in target.iterdir()]


def killed_at(step, work):
    """Run `work` in a child that is killed before its `step`th file operation, if it gets there."""
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if child == 0:
        steps = itertools.count()

        def hook(event, _):
            if event.startswith(("open", "os.r", "os.mk", "ctypes.")) and next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)

        try:
            sys.addaudithook(hook)
            work()
        finally:
            os._exit(0)
    return os.WIFSIGNALED(os.waitpid(child, 0)[1])


@pytest.mark.parametrize("exchange", [True, False])
def test_a_replaced_folder_is_whole_wherever_the_writer_is_killed(tmp_path, monkeypatch, exchange):
    if not exchange:
        monkeypatch.setattr(storage, "_exchange", lambda *_: False)
    elif sys.platform != "linux":
        pytest.skip("only Linux exchanges folders")
    target, seen = tmp_path / "model", []
    for step in itertools.count():
        for partial in tmp_path.glob(".partial-*"):
            os.utime(partial, (0, 0))
        write_folder(target, "old")
        assert list(tmp_path.iterdir()) == [target]
        if not killed_at(step, lambda: write_folder(target, "new")):
            break
        if not exchange:
            recover(tmp_path)
        seen.append(tuple(read_folder(target)))
    assert set(seen) == {("old", "old"), ("new", "new")}
    assert read_folder(target) == ["new", "new"]


def test_a_write_clears_the_drafts_of_killed_processes_only(tmp_path):
    def die_writing():
        with atomic(tmp_path / "dead") as draft:
            draft.write_text("half")
            os.kill(os.getpid(), signal.SIGKILL)

    (foreign := tmp_path / ".partial-download").mkdir()
    (foreign / "notes.txt").touch()
    os.utime(foreign, (0, 0))
    with atomic(tmp_path / "slow") as live:
        live.write_text("whole")
        assert killed_at(-1, die_writing)
        assert len(list(tmp_path.glob(".partial-*/new/dead"))) == 1
        write_text(tmp_path / "next", "")
    assert sorted(path.name for path in tmp_path.iterdir()) == [foreign.name, "next", "slow"]
    assert (tmp_path / "slow").read_text() == "whole"


@contextmanager
def file_size_limit(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


NUMBERS = np.arange(10_000)
WRITERS = {
    "python": lambda path: path.write_bytes(NUMBERS.tobytes()),
    "nested": lambda path: write_text(path / "inner.json", "x" * 10_000),
    "arrow": lambda path: pq.write_table(pa.table({"n": NUMBERS}), path),
    "numpy": lambda path: np.savez(path, NUMBERS),
    "map": lambda path: create_array(path, NUMBERS.shape, NUMBERS.dtype),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_a_failed_write_names_its_file_and_keeps_the_old_one(tmp_path, writer):
    write_text(target := tmp_path / "result.npz", "old")
    with pytest.raises(OSError) as failure, file_size_limit(1000), atomic(target) as draft:
        WRITERS[writer](draft)
    assert str(failure.value) == f"[Errno {errno.EFBIG}] File too large: '{target}'"
    assert list(tmp_path.iterdir()) == [target] and target.read_text() == "old"


def test_a_failed_read_is_not_blamed_on_the_file_being_written(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"), atomic(tmp_path / "result"):
        (tmp_path / "absent").read_text()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux reserves space")
def test_mapped_arrays_own_their_disk_space_before_they_are_written(tmp_path, monkeypatch):
    create_array(path := tmp_path / "matrix.npy", (1000, 100), np.float32, order="F")
    assert path.stat().st_blocks * 512 >= 400_000 and np.load(path).flags.f_contiguous
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with pytest.raises(OSError, match=tmp_path.name), file_size_limit(1000), compute.limited(1, 16):
        storage.scratch((10_000,), np.int64)


def test_a_page_that_two_ranges_share_is_written_synchronously(tmp_path, monkeypatch):
    """Otherwise an NFS client may write the whole page, with its stale copy of the neighbour."""
    rows = np.arange(2_100_000, dtype=np.float32).reshape(-1, 7)
    header = create_array(path := tmp_path / "a.npy", rows.shape, rows.dtype).offset
    buffered, write_at = [], storage._write_at

    def recorded(path, offset, data, flags):
        if len(data) and not flags & os.O_DSYNC:
            buffered.extend([offset, offset + len(data)])
        write_at(path, offset, data, flags)

    monkeypatch.setattr(storage, "_write_at", recorded)
    for start, stop in ((170_001, 300_000), (0, 3), (3, 3), (3, 170_001)):
        write_rows(path, start, rows[start:stop])
    np.testing.assert_array_equal(np.load(path), rows)
    assert header % 4096 and buffered and not any(edge % 65_536 for edge in buffered)
