"""typeddev's settings and baseline, as one run of mypy sees them."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import NamedTuple

from typeddev._checker import source
from typeddev._config import overrides
from typeddev._config import settings as _settings
from typeddev._config.baseline import Baseline
from typeddev._config.settings import Settings


class Configuration(NamedTuple):
    settings: Settings
    baseline: Baseline | None
    baseline_digest: str

    @property
    def identity(self) -> object:
        """Without the project's place, so that projects can share a cache folder, and a moved one keeps its own."""
        return replace(self.settings, root="", file=None, baseline=None, fail_under=None), self.baseline_digest


def read(config_file: str | None) -> Configuration:
    """Raises `SettingsError`."""
    return of(_find_settings(config_file))


def of(settings: Settings) -> Configuration:
    """Raises `SettingsError`."""
    overrides.require_matches(settings)
    if settings.baseline is None:
        return Configuration(settings, None, "")
    baseline = Baseline(settings.baseline, settings.root)
    with open(settings.baseline, "rb") as file:
        return Configuration(settings, baseline, source.digest(file.read()))


def _find_settings(config_file: str | None) -> Settings:
    """Those in or beside mypy's own configuration, or else the ones that `typeddev check` would find from here."""
    if not config_file:
        return _settings.load()
    folder, name = os.path.split(os.path.abspath(config_file))
    beside = _settings.in_folder(folder) if name in _settings.FILE_NAMES else _settings.from_file(config_file)
    return beside or _settings.load()
