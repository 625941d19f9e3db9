"""typeddev's settings and baseline, as one run of mypy sees them."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import NamedTuple

from mypy.options import Options

from typeddev._checker import source
from typeddev._codes import PARENT, SYNC
from typeddev._config import overrides
from typeddev._config import settings as _settings
from typeddev._config.baseline import Baseline
from typeddev._config.settings import Settings


class Configuration(NamedTuple):
    settings: Settings
    baseline: Baseline | None
    baseline_digest: str
    finds_waits: bool  # either typeddev's settings or mypy's options ask for them somewhere

    @property
    def identity(self) -> object:
        """Without the project's place, so that projects can share a cache folder, and a moved one keeps its own."""
        settings = replace(self.settings, root="", file=None, baseline=None, fail_under=None)
        return settings, self.baseline_digest, self.finds_waits


def read(options: Options) -> Configuration:
    """Raises `SettingsError`."""
    found = of(_find_settings(options.config_file))
    sections = (each.get("enable_error_code") for each in options.per_module_options.values())
    enabled = {code for codes in (options.enable_error_code, *sections) if isinstance(codes, list) for code in codes}
    return found._replace(finds_waits=found.finds_waits or not enabled.isdisjoint((SYNC.name, PARENT)))


def of(settings: Settings) -> Configuration:
    """Raises `SettingsError`."""
    overrides.require_matches(settings)
    if settings.baseline is None:
        return Configuration(settings, None, "", settings.may_select(SYNC.name))
    baseline = Baseline(settings.baseline, settings.root)
    with open(settings.baseline, "rb") as file:
        return Configuration(settings, baseline, source.digest(file.read()), settings.may_select(SYNC.name))


def _find_settings(config_file: str | None) -> Settings:
    """Those in or beside mypy's own configuration, or else the ones that `typeddev check` would find from here."""
    if not config_file:
        return _settings.load()
    folder, name = os.path.split(os.path.abspath(config_file))
    beside = _settings.in_folder(folder) if name in _settings.FILE_NAMES else _settings.from_file(config_file)
    return beside or _settings.load()
