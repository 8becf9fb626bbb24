"""An embedding model that runs on this machine, through fastembed."""

import io
import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stderr
from pathlib import Path
from typing import Any

from gridstation.base.errors import GridError
from gridstation.base.home import plain_name
from gridstation.base.text import one_line
from gridstation.search.embedders import Vector, needing_the_extra

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
"""It has six layers, half as many as most small models. Every search by meaning loads it, and it runs on the CPU."""


class LocalModel:
    """A model that fastembed lists, a Hugging Face repository, or a folder that holds `onnx/model.onnx`."""

    provider = "local"

    def __init__(self, model: str, home: Path) -> None:
        self.model = model
        self._folder = home / Path(model).expanduser() if model.startswith((".", "/", "~/")) else None
        cache = Path(os.environ.get("XDG_CACHE_HOME", ""))
        if not cache.is_absolute():
            cache = Path.home() / ".cache"
        self._cache = cache / "gridstation/models" / plain_name(model)
        self._loaded: Any = None

    @property
    def _needs_download(self) -> bool:
        return not self._folder and not (self._cache / ".complete").exists()

    def prepare(self) -> None:
        if self._needs_download:
            # The hub draws its progress bars even where there is no terminal.
            with redirect_stderr(sys.stderr if sys.stderr.isatty() else io.StringIO()):
                self._loaded = self._load(download=True)
            (self._cache / ".complete").touch()

    def embed(self, texts: Sequence[str]) -> list[Vector]:
        if self._needs_download:
            raise GridError(f"The model {self.model} is not on this machine.", "Download it with: grid index")
        self._loaded = self._loaded or self._load(download=False)
        return [vector.tolist() for vector in self._loaded.embed(texts)]

    def _load(self, *, download: bool) -> Any:
        for name in ("HF_HUB_DISABLE_TELEMETRY", "ORT_DISABLE_TELEMETRY"):
            os.environ.setdefault(name, "1")
        with needing_the_extra():
            from fastembed import TextEmbedding
            from fastembed.common.model_description import ModelSource, PoolingType
            from loguru import logger

        logger.disable("fastembed")
        if self.model.lower() not in (known["model"].lower() for known in TextEmbedding.list_supported_models()):
            # fastembed only displays `dim`. The index takes its width from the vectors.
            TextEmbedding.add_custom_model(self.model, PoolingType.MEAN, True, ModelSource(hf=self.model), dim=0)
        threads = os.environ.get("OMP_NUM_THREADS", "")
        try:
            return TextEmbedding(
                self.model,
                str(self._folder or self._cache),
                threads=int(threads) if threads.isdecimal() else None,
                local_files_only=not download,
                specific_model_path=str(self._folder) if self._folder else None,
            )
        except Exception as error:  # The hub, the tokenizer and the runtime share no narrower base.
            remedy = f"Delete {self._cache}, then run: grid index"
            if download or self._folder:
                needs = "the network" if download else "that the folder holds onnx/model.onnx and its tokenizer"
                remedy = f"Check search.model in grid.toml, and {needs}. Then run: grid index"
            raise GridError(f"The model {self.model} could not be loaded: {one_line(str(error))}", remedy) from error
