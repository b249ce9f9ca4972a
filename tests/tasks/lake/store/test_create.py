from concurrent.futures import ThreadPoolExecutor

import pytest

from gpulake.tasks.lake.store import open_store


@pytest.fixture(params=["folder", pytest.param("s3", marks=pytest.mark.slow)])
def store(request, tmp_path):
    return open_store(request.getfixturevalue("s3").lake if request.param == "s3" else str(tmp_path / "lake"))


def test_of_racing_writers_exactly_one_wins(store, tmp_path):
    files = [tmp_path / str(index) for index in range(8)]
    for file in files:
        file.write_text(file.name * 1000)
    with ThreadPoolExecutor(8) as pool:
        won = list(pool.map(lambda file: store.create("t/a=1/key", file), files))
    assert won.count(True) == 1
    assert store.read("t/a=1/key") == files[won.index(True)].read_bytes()
    assert {key: stat.size for key, stat in store.listing("t").items()} == {"t/a=1/key": 1000}


def test_an_empty_object_does_not_overwrite_and_a_folder_is_no_prefix_of_another(store, tmp_path):
    (file := tmp_path / "file").write_text("log")
    assert store.create("runs-old/key", file)
    file.write_text("")
    assert not store.create("runs-old/key", file)
    assert (store.read("runs-old/key"), store.read("runs/key"), store.listing("runs")) == (b"log", None, {})
    assert not store.download("runs/key", tmp_path / "copy")
