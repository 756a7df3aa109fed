"""Lets pip install from a checkout or a git URL. maturin alone would leave out Slurm's command names."""

from __future__ import annotations

import subprocess
from pathlib import Path


def build_wheel(
    wheel_directory: str, config_settings: dict[str, str] | None = None, metadata_directory: str | None = None
) -> str:
    """`pip install --config-settings profile=debug` chooses the profile."""
    profile = (config_settings or {}).get("profile", "release")
    command = ["scripts/package", "--profile", profile, "--out", wheel_directory, "wheel"]
    return Path(subprocess.check_output(command, text=True).strip()).name
