import threading

from support.site import until

from gridstation.runtime import doorbell
from gridstation.runtime.doorbell import Doorbell, is_listening


def test_a_sleeper_whose_folder_is_deleted_can_be_reached_again(tmp_path, monkeypatch):
    monkeypatch.setattr(doorbell, "CHECK_SECONDS", 0.01)
    bell, path = Doorbell(), tmp_path / "work/doorbell"
    bell.open(path)
    sleeper = threading.Thread(target=lambda: [bell.wait(None) for _ in range(2)], daemon=True)
    sleeper.start()
    path.parent.rename(tmp_path / "trash")
    until(lambda: is_listening(path, ring=True), seconds=10)
    sleeper.join(10)
    assert not sleeper.is_alive()
    bell.close()
