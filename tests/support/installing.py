"""Putting plugins where a new process finds them, as pip would."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

TESTS = Path(__file__).parents[1]


class Site:
    """A folder of packages, which the commands that it runs have on their path."""

    def __init__(self, folder):
        self.folder = folder
        self.paths = [folder, TESTS]

    def declare(self, distribution, entry_points, version="1.0"):
        info = self.folder / f"{distribution.replace('-', '_')}-{version}.dist-info"
        info.mkdir(parents=True)
        (info / "METADATA").write_text(f"Name: {distribution}\nVersion: {version}\n")
        lines = [f"{name} = {target}" for name, target in entry_points.items()]
        (info / "entry_points.txt").write_text("\n".join(["[tensorplug]", *lines]))
        return self

    def add_module(self, distribution, source):
        module = distribution.replace("-", "_")
        self.declare(distribution, {module: module})
        (self.folder / f"{module}.py").write_text(f"import tensorplug as tp\n{source}")
        return self

    def add_project(self, folder):
        """Install a folder that has a pyproject.toml, in place."""
        project = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
        self.paths.append(folder)
        return self.declare(project["name"], project["entry-points"]["tensorplug"])

    def python(self, *args, cwd=None):
        paths = [*map(str, self.paths), *filter(None, [os.environ.get("PYTHONPATH")])]
        return subprocess.run(
            [sys.executable, *map(str, args)],
            env={**os.environ, "PYTHONPATH": os.pathsep.join(paths)},
            cwd=cwd or self.folder,
            capture_output=True,
            text=True,
        )

    def tensorplug(self, *args):
        return self.python("-m", "tensorplug", *args)
