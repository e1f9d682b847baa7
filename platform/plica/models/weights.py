"""Fetching pretrained weights, and loading all of them or failing."""

import inspect
import json
import pickle
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from plica.errors import StudyError
from plica.models.table import find_backbone
from plica.storage import cache_home, digest, locate, write_atomically
from plica.study.inputs import Input

State = dict[str, Tensor]
Loaded = TypeVar("Loaded")

_FILE_ENDINGS = (".safetensors", ".pt", ".pth", ".pyth", ".bin", ".ckpt", ".tar")
_WRAPPERS = ("state_dict", "model_state", "model")


def loads_weights(spec: Input, assets: Path | None, named: str | None) -> bool:
    """Weights that the study names outrank a backbone's own default of `pretrained: false`."""
    if assets is not None:
        return False
    return spec.pretrained or bool(named and "pretrained" in find_backbone(spec).defaults)


def weights_source(spec: Input, assets: Path | None, published: str | None = None) -> str | None:
    """Where a backbone's weights come from, or None when there are none to load."""
    if not loads_weights(spec, assets, spec.weights):
        return None
    if source := spec.weights or published:
        return source
    raise StudyError(
        f"Backbone {spec.backbone!r} has no published weights. "
        "Set `pretrained: false`, or name a file under `weights`."
    )


def read_state(source: str) -> State:
    """The tensors in a file, URL, model folder or hub repository. No code in it is run."""
    if _is_url(source):
        return _read_url(source)
    if is_file(source):
        return _read_file(Path(source).expanduser(), source)
    if file := model_file(source, "model.safetensors") or model_file(source, "pytorch_model.bin"):
        return _read_file(file, source)
    raise StudyError(f"{source!r} holds neither model.safetensors nor pytorch_model.bin.")


def load_strictly(module: nn.Module, state: Mapping[str, Tensor], source: str) -> None:
    """Fill the whole module with the whole state. Drop a classifier's tensors beforehand."""
    own = module.state_dict()
    _refuse_misfits(
        source,
        missing=[key for key in own if key not in state and "num_batches_tracked" not in key],
        misshapen=[key for key in own if key in state and state[key].shape != own[key].shape],
        surplus=[key for key in state if key not in own],
    )
    module.load_state_dict(state, strict=False)


def model_file(name: str, filename: str) -> Path | None:
    """One file of a model folder or hub repository, or None if it has no such file."""
    if (folder := Path(name).expanduser()).is_dir():
        return folder / filename if (folder / filename).is_file() else None

    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import RemoteEntryNotFoundError
    from huggingface_hub.utils import disable_progress_bars

    disable_progress_bars()
    with _fetching(name), suppress(RemoteEntryNotFoundError):
        # The cache also remembers that a file does not exist, with a marker that is no string.
        found = try_to_load_from_cache(name, filename) or hf_hub_download(name, filename)
        return Path(found) if isinstance(found, str) else None
    return None


def read_config(name: str) -> dict[str, Any]:
    """The config.json of a model folder or hub repository."""
    file = model_file(name, "config.json")
    if file is None:
        raise StudyError(f"{name!r} has no config.json. Name a timm or transformers model.")
    with _fetching(name):
        return json.loads(file.read_bytes())


def repository(name: str, spec: Input, assets: Path | None) -> str:
    """The folder or hub id that holds the configuration: `name`, unless something replaces it."""
    if assets is not None:
        return str(assets)
    chosen = spec.weights if spec.weights and not is_file(spec.weights) else name
    return str(Path(chosen).expanduser()) if chosen.startswith("~") else chosen


def load_config(cls: Any, name: str) -> Any:
    """The transformers configuration that the model class `cls` needs from a folder or hub id."""
    from transformers import AutoConfig

    read_config(name)  # without the file, a configuration class would fall back on its defaults
    reader = getattr(cls, "config_class", None) or AutoConfig
    with _quiet():
        return _cache_first(reader.from_pretrained, name, trust_remote_code=False)


def load_pretrained(
    cls: Any, name: str, spec: Input, assets: Path | None, config: Any = None, **arguments: Any
) -> Any:
    """A transformers model of class `cls` (`AutoModel` will do) with every weight loaded.

    It has random weights under `pretrained: false`, and with `assets`, where `save_assets` must
    have called `model.config.save_pretrained`. `arguments` go to the model; `dtype` is float32
    unless they say otherwise.
    """
    home = repository(name, spec, assets)
    config = config or load_config(cls, home)
    if hasattr(cls, "_model_mapping"):
        if type(config) not in cls._model_mapping:
            raise StudyError(f"{home!r} is a {config.model_type}, which this input cannot use.")
        cls = cls._model_mapping[type(config)]
    arguments = {"dtype": torch.float32} | arguments
    source = weights_source(spec, assets, name)
    with _quiet():
        if source is None:
            return cls._from_config(config, **arguments)
        # Misfits are let through here so that they can be named below.
        arguments |= {"output_loading_info": True, "ignore_mismatched_sizes": True}
        if is_file(source):
            state = read_state(source)
            model, report = cls.from_pretrained(None, config=config, state_dict=state, **arguments)
        else:
            model, report = _cache_first(cls.from_pretrained, home, config=config, **arguments)
    _refuse_misfits(
        source,
        missing=report["missing_keys"],
        misshapen=[key for key, *_ in report["mismatched_keys"]],
    )
    return model


def without_pooler(cls: Any) -> dict[str, bool]:
    """Where a model's pooler is optional, checkpoints often lack its weights."""
    optional = "add_pooling_layer" in inspect.signature(cls).parameters
    return {"add_pooling_layer": False} if optional else {}


def load_part(
    cls: Any, prefix: str, name: str, spec: Input, assets: Path | None, config: Any, **more: Any
) -> Any:
    """The model under `prefix`, a pattern, in a larger checkpoint. The rest is never built."""
    if weights_source(spec, assets, name):
        more["key_mapping"] = {rf"^{prefix}\.": ""}
    return load_pretrained(cls, name, spec, assets, config, **more)


def _is_url(source: str) -> bool:
    return source.startswith(("http://", "https://"))


def is_file(source: str) -> bool:
    path = Path(source).expanduser()
    return _is_url(source) or path.is_file() or (path.suffix in _FILE_ENDINGS and not path.is_dir())


def _read_url(url: str) -> State:
    import httpx

    file = cache_home() / "weights" / f"{digest(url)}{Path(urlsplit(url).path).suffix}"
    if not file.exists():
        try:
            response = httpx.get(url, follow_redirects=True, timeout=60).raise_for_status()
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise StudyError(
                f"Cannot fetch {url}: {_first_line(error)} "
                "Download it elsewhere and name the file under `weights`."
            ) from error
        write_atomically(locate(file), response.content)
    try:
        return _read_file(file, url)
    except StudyError:
        file.unlink(missing_ok=True)  # a proxy's login page must not stay in the cache
        raise


def _read_file(file: Path, source: str) -> State:
    if not file.is_file():
        raise StudyError(f"The weights file {source!r} does not exist. Check its path.")
    unreadable = StudyError(
        f"{source!r} is damaged or holds more than tensors, and plica runs no pickled code. "
        "Save its state dict alone, as safetensors or with torch.save."
    )
    try:
        if file.suffix == ".safetensors":
            return load_file(file)
        state = torch.load(file, map_location="cpu", weights_only=True)
    except (SafetensorError, pickle.UnpicklingError, RuntimeError, EOFError, LookupError) as error:
        raise unreadable from error
    if isinstance(state, dict):
        state = next((state[key] for key in _WRAPPERS if key in state), state)
    if not isinstance(state, dict) or not all(map(torch.is_tensor, state.values())):
        raise unreadable
    return {key.removeprefix("module."): tensor for key, tensor in state.items()}


def _refuse_misfits(source: str, **misfits: Collection[str]) -> None:
    found = [f"{len(keys)} {how}, such as {min(keys)!r}" for how, keys in misfits.items() if keys]
    if found:
        raise StudyError(
            f"The tensors in {source!r} do not fit the backbone: {'; '.join(found)}. "
            "Name weights that were saved from this architecture."
        )


def _cache_first(load: Callable[..., Loaded], name: str, **arguments: Any) -> Loaded:
    with _fetching(name):
        with suppress(OSError):
            return load(name, local_files_only=True, **arguments)
        return load(name, **arguments)


@contextmanager
def _fetching(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, SafetensorError) as error:
        raise StudyError(
            f"Cannot load {name!r}: {_first_line(error)} It must be a built-in name, a model "
            "folder, or a hub id that this machine can reach (a gated one needs HF_TOKEN)."
        ) from error


@contextmanager
def _quiet() -> Iterator[None]:
    from transformers.utils import logging

    verbosity = logging.get_verbosity()
    logging.disable_progress_bar()
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)


def _first_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".") + "."
