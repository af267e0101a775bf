"""Compiles the main kernels while a wheel is built, so that the first program to use them need not wait."""

import os
import re
import shutil
import site
import subprocess
import sys
import sysconfig
import tempfile
from importlib import metadata
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from packaging import tags
from packaging.requirements import Requirement
from packaging.version import Version

PRECOMPILED = "fastbag_kernels/precompiled"
WARM_UP = "from fastbag.warmup import warm_up_main_parts; warm_up_main_parts()"


def pin_installed_numba(requirements: list[str], folders: list[str]) -> list[str]:
    """A pin for the first Numba in `folders`, if it is a release that an install would keep.

    llvmlite is left to Numba's own requirement, since conda may pair the two in a way that PyPI does not allow.
    """
    found = next(iter(metadata.distributions(name="numba", path=folders)), None)
    if found is None:
        return []
    version = Version(found.version)
    is_allowed = all(
        version in each.specifier
        for each in map(Requirement, requirements)
        if each.name == "numba" and (each.marker is None or each.marker.evaluate())
    )
    return [f"numba=={version}"] if is_allowed and str(version) == version.base_version else []


def choose_tag() -> str:
    """This Python, and the oldest manylinux that it takes. An index refuses the plain tag for Linux."""
    best, *others = tags.sys_tags()
    portable = [
        each for each in others if each.abi == best.abi and re.match("(many|musl)linux_", each.platform)
    ]
    return str(portable[-1] if portable else best)


class PrecompileHook(BuildHookInterface):
    def dependencies(self) -> list[str]:
        """pip would build with the newest Numba, though the interpreter that it installs for may have another."""
        folders = [sysconfig.get_path("platlib")]
        if sys.prefix == sys.base_prefix:  # A virtual environment does not see the user's own packages.
            folders.insert(0, site.getusersitepackages())
        return pin_installed_numba(self.metadata.core.dependencies, folders)

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.work = tempfile.TemporaryDirectory()
        precompiled = self._compile(Path(self.work.name))
        if version == "editable":
            in_place = Path(self.root, "kernels", PRECOMPILED)
            shutil.rmtree(in_place, ignore_errors=True)
            shutil.copytree(precompiled, in_place, dirs_exist_ok=True)
        else:
            build_data["force_include"][str(precompiled)] = PRECOMPILED
            build_data.update(pure_python=False, tag=choose_tag())

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.work.cleanup()

    def _compile(self, work: Path) -> Path:
        """Run the warm-up on a copy of the packages, which has no compiled code to load in place of compiling."""
        compiled_code = shutil.ignore_patterns("__pycache__", "precompiled")
        for package in map(Path, self.build_config.packages):
            shutil.copytree(self.root / package, work / package.name, ignore=compiled_code)
        # PYTHONPATH stays as it is, since pip's build environment depends on it.
        environment = {**os.environ, "NUMBA_CACHE_DIR": str(work / "cache"), "PYTHONSAFEPATH": ""}
        if subprocess.run([sys.executable, "-c", WARM_UP], cwd=work, env=environment, check=False).returncode:
            self.app.display_warning("Some kernels could not be compiled now, and will be on first use")
        (precompiled := work / "precompiled").mkdir()
        for release in work.glob("cache/fastbag-*/*"):
            release.rename(precompiled / release.name)
        return precompiled
