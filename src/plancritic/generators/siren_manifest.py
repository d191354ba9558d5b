"""Siren's manifest: its settings, and its experts' files, which must lie in its folder and match their hashes."""

import hashlib
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import Any

from plancritic.generators.siren_network import SirenShape
from plancritic.hub import Repository

MANIFEST = "manifest.json"
EXPERTS = 6
DEFAULTS: dict[str, Any] = {
    "dim": 1024,
    "n_heads": 16,
    "n_kv_heads": 16,
    "spatial_layers": 14,
    "factorized_layers": 2,
    "prompt_dim": 768,
    "dac_code_dim": 8,
    "dac_feature_dim": 1024,
    "max_seq_len": 2048,
    "max_prompt_len": 128,
    "ffn_multiple_of": 256,
    "ffn_multiplier": None,
    "norm_eps": 1e-5,
}
_FIXED = {"num_codebooks": 2 * EXPERTS, "num_experts": EXPERTS, "codebook_size": 1024}
_HARMLESS = ("dropout", "initializer_range")


def is_whole(folder: Path) -> bool:
    with suppress(OSError, ValueError, KeyError, TypeError):
        manifest = json.loads((folder / MANIFEST).read_bytes())
        names = [manifest["config"], *(expert["weights"] for expert in manifest["experts"])]
        return all((folder / name).exists() for name in names)
    return False


class Manifest:
    """Opening one reads no weights."""

    def __init__(self, source: Repository, file: str = MANIFEST) -> None:
        self.source = source
        with source.reading():
            manifest = json.loads((source.folder / file).read_bytes())
            source.require_setting(f"format_version in {file}", manifest.get("format_version"), 1)
            experts = sorted(manifest["experts"], key=lambda expert: expert["start_codebook"])
            starts = [expert["start_codebook"] for expert in experts]
            source.require_setting("experts for the codebooks", starts, list(range(0, 2 * EXPERTS, 2)))
            self._names = [self._inside(expert["weights"], ".safetensors") for expert in experts]
            self.hashes = [expert["sha256"].lower() for expert in experts]
            source.fetch(config := self._inside(manifest["config"], ".json"))
            self.settings = self._checked(json.loads((source.folder / config).read_bytes()))
            self.shape = shape_of(self.settings)

    def verified_files(self) -> list[Path]:
        self.source.fetch(*self._names)
        files = [self.source.folder / name for name in self._names]
        with ThreadPoolExecutor() as threads:
            for name, found, stated in zip(self._names, threads.map(_sha256, files), self.hashes, strict=True):
                if found != stated:
                    raise self.source.error(
                        f"has a file that does not match the sha256 hash in its manifest: {name} is cut short, "
                        "damaged or changed"
                    )
        return files

    def _inside(self, name: str, suffix: str) -> str:
        source, either_kind = self.source, PureWindowsPath(name)
        # In the hub's cache every file is a link to elsewhere.
        links_out = source.is_folder and not (source.folder / name).resolve().is_relative_to(source.folder.resolve())
        if either_kind.anchor or ".." in either_kind.parts or links_out:
            raise source.error(f"has a path in its manifest that leaves its folder: {name}")
        if either_kind.suffix.lower() != suffix:
            raise source.error(f"names {name} in its manifest, where a {suffix} file belongs")
        if not source.has(tidy := Path(name).as_posix()):
            raise source.error(f"lacks the file {name}")
        return tidy

    def _checked(self, stated: dict[str, Any]) -> dict[str, Any]:
        if unknown := {key for key in stated if not key.startswith("_")} - {*DEFAULTS, *_FIXED, *_HARMLESS}:
            raise self.source.error(f"has the setting {min(unknown)}, which is not supported")
        for name, value in _FIXED.items():
            self.source.require_setting(name, stated.get(name, value), value)
        settings = DEFAULTS | stated
        if settings["dim"] % settings["n_heads"] or settings["n_heads"] % settings["n_kv_heads"]:
            raise self.source.error("has an n_heads that does not divide its dim, or is no multiple of n_kv_heads")
        return settings


def shape_of(settings: dict[str, Any]) -> SirenShape:
    ffn, multiple = int(8 * settings["dim"] // 3 * (settings["ffn_multiplier"] or 1)), settings["ffn_multiple_of"]
    return SirenShape(
        settings["dim"],
        settings["spatial_layers"],
        settings["n_heads"],
        -(-ffn // multiple) * multiple,
        _FIXED["num_codebooks"],
        _FIXED["codebook_size"],
        depth_layers=settings["factorized_layers"],
        text_width=settings["prompt_dim"],
        code_width=settings["dac_code_dim"] + 2,
        eps=settings["norm_eps"],
    )


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
