"""A forge for a plain git server: each pull request is a JSON file in the folder that REVIEW_FOLDER names.

A reviewer merges the branch with git, and then sets the file's "state" to "merged".
"""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gridstation import Forge, ForgeUnavailable, PullRequest


class FolderForge(Forge):
    def find(self, branch: str) -> list[PullRequest]:
        numbers = sorted((int(file.stem) for file in self._folder().glob("*.json")), reverse=True)
        return [self._pull(number) for number in numbers if self._read(number)["branch"] == branch]

    def poll(self, ids: Sequence[str]) -> list[PullRequest]:
        return [self._pull(int(number)) for number in ids if self._file(int(number)).exists()]

    def open(self, branch: str, base: str, title: str, body: str, *, draft: bool) -> PullRequest:
        number = 1 + max((int(file.stem) for file in self._folder().glob("*.json")), default=0)
        self._write(number, {"state": "open", "branch": branch, "base": base, "title": title, "body": body})
        return self._pull(number)

    def edit(self, pull: PullRequest, body: str, *, title: str | None = None, base: str | None = None) -> None:
        saved = self._read(pull.number)
        self._write(pull.number, saved | {"body": body, "title": title or saved["title"], "base": base or pull.base})

    def _pull(self, number: int) -> PullRequest:
        saved = self._read(number)
        url = self._file(number).as_uri()
        return PullRequest(
            id=str(number), number=number, url=url, state=saved["state"], base=saved["base"], body=saved["body"]
        )

    def _read(self, number: int) -> Any:
        return json.loads(self._file(number).read_text())

    def _write(self, number: int, saved: dict[str, str]) -> None:
        # Renamed into place, since another thread may be reading the folder.
        draft = self._file(number).with_suffix(".draft")
        draft.write_text(json.dumps(saved, indent=2))
        draft.replace(self._file(number))

    def _file(self, number: int) -> Path:
        return self._folder() / f"{number}.json"

    def _folder(self) -> Path:
        if "REVIEW_FOLDER" not in os.environ:
            remedy = "Set it to the folder of pull requests, and restart the station."
            raise ForgeUnavailable("REVIEW_FOLDER is not set.", remedy, needs_person=True)
        folder = Path(os.environ["REVIEW_FOLDER"], self.address.owner, self.address.name).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        return folder
