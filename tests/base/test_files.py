import pytest

from gridstation.base.files import write_whole


def test_write_whole_makes_the_folder_unless_told_not_to(tmp_path):
    path = tmp_path / "job/lease"
    with pytest.raises(FileNotFoundError):
        write_whole(path, b"old", make_folders=False)
    assert not path.parent.exists()
    write_whole(path, b"old")
    write_whole(path, b"new", make_folders=False)
    assert [(file.name, file.read_bytes()) for file in path.parent.iterdir()] == [("lease", b"new")]
