"""Tells a crash of an installed tool from a failure in the project's own code, by the files that its output names."""

import re

_UNCAUGHT = re.compile(r"(?m)Traceback \(most recent call last\):$|^Node\.js v\d+")
_PYTHON_FRAME = re.compile(r'File "([^"\n]+)", line \d')
_SOURCE_FILE = re.compile(r"\.(?:py|[cm]?[jt]sx?)\b")
_INSTALLED = re.compile(r".*(?:site-packages|dist-packages|node_modules|venv/bin)/((?:@[\w.-]+/)?[\w-]+)")
_PART_OF_THE_LANGUAGE = re.compile(r"/lib(?:64)?/python3|^<frozen |node:")


def crashed_package(output: str) -> str | None:
    """Return the installed package that an uncaught error passed through, if it met no file of the project's."""
    if not _UNCAUGHT.search(output):
        return None
    packages = []
    for path in _files_named(output):
        if installed := _INSTALLED.match(path):
            packages.append(installed[1])
        elif not _PART_OF_THE_LANGUAGE.search(path):
            return None
    return packages[0] if packages else None


def _files_named(output: str) -> list[str]:
    """List the frames of Python's tracebacks, and any other source file that has a full path or a line number.

    A file with neither may be part of a command that make or npm has echoed.
    """
    other_words = _PYTHON_FRAME.sub("", output).split()
    placed = [word for word in other_words if re.search(r"^\W*/|:\d", word)]
    return [*_PYTHON_FRAME.findall(output), *filter(_SOURCE_FILE.search, placed)]
