"""Compiles the main kernels while a wheel is built, so that the first program to use them need not wait."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from importlib import metadata
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from packaging.requirements import Requirement
from packaging.version import Version

PRECOMPILED = "fastbag_kernels/precompiled"
WARM_UP = "from fastbag.warmup import warm_up_main_parts; warm_up_main_parts()"


def pin_installed_compiler(requirements: list[str], site_packages: str) -> list[str]:
    """Pins for the Numba and llvmlite in `site_packages`, if they are releases that an install would keep."""
    installed = {
        name: Version(found.version)
        for name in ("numba", "llvmlite")
        for found in metadata.distributions(name=name, path=[site_packages])
    }
    [allowed] = [each.specifier for each in map(Requirement, requirements) if each.name == "numba"]
    are_releases = all(str(version) == version.base_version for version in installed.values())
    if len(installed) == 2 and are_releases and installed["numba"] in allowed:
        return [f"{name}=={version}" for name, version in installed.items()]
    return []


class PrecompileHook(BuildHookInterface):
    def dependencies(self) -> list[str]:
        """pip would build with the newest Numba, though the interpreter that it installs for may have another."""
        return pin_installed_compiler(self.metadata.core.dependencies, sysconfig.get_path("platlib"))

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.work = tempfile.TemporaryDirectory()
        precompiled = self._compile(Path(self.work.name))
        if version == "editable":
            in_place = Path(self.root, "kernels", PRECOMPILED)
            shutil.rmtree(in_place, ignore_errors=True)
            shutil.copytree(precompiled, in_place, dirs_exist_ok=True)
        else:
            build_data["force_include"][str(precompiled)] = PRECOMPILED
            build_data.update(pure_python=False, infer_tag=True)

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
