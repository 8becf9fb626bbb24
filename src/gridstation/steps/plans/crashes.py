"""Tells installed tools that do not suit each other from a failure of the project's, by the error and its frames."""

import re

# What code meets in a newer or older version of what it calls. Other errors may be about the project's own data.
# Node prints only ten frames, so its stack must reach the start to show that the project made no wrong call.
_MISMATCH = re.compile(
    r'AttributeError: |ImportError: cannot import name|unexpected keyword argument|required field "lineno"'
    r"|ERR_REQUIRE_ESM|does not provide an export named|is not a function\n(?: +at .*\n)*? +at node:internal/main/"
)
_PYTHON_FRAME = re.compile(r'File "([^"\n]+)", line \d')
_SOURCE_FILE = re.compile(r"\.(?:py|[cm]?[jt]sx?)\b")
_INSTALLED = re.compile(r".*(?:site-packages|dist-packages|node_modules|venv/bin)/((?:@[\w.-]+/)?[\w-]+)")
_PART_OF_THE_LANGUAGE = re.compile(r"/lib(?:64)?/python3|^<frozen |node:")


def crashed_package(output: str) -> str | None:
    """Return the installed package that met such an error, if the output names no file of the project's."""
    if not _MISMATCH.search(output):
        return None
    packages = []
    for path in _files_named(output):
        if installed := _INSTALLED.match(path):
            packages.append(installed[1])
        elif not _PART_OF_THE_LANGUAGE.search(path):
            return None
    if not packages:
        return None
    is_node = "node_modules" in output  # It prints the innermost frame first, and Python prints it last.
    return packages[0 if is_node else -1]


def _files_named(output: str) -> list[str]:
    """List the frames of Python's tracebacks, and any other source file that has a full path or a line number.

    A file with neither may be part of a command that make or npm has echoed.
    """
    other_words = _PYTHON_FRAME.sub("", output).split()
    placed = [word for word in other_words if re.search(r"^\W*/|:\d", word)]
    return [*_PYTHON_FRAME.findall(output), *filter(_SOURCE_FILE.search, placed)]
