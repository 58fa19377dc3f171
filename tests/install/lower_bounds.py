"""Prints pyproject.toml's lower bounds as pins.

It leaves out those of TFX, which sets its own.
"""

import re
from pathlib import Path

project = (Path(__file__).parents[2] / "pyproject.toml").read_text().split("[project]")[1]
lines = project.split("[tool.")[0].splitlines()
lines = [line for line in lines if not line.startswith("tfx")]
for name, version in re.findall(r'"([\w-]+)>=([\d.]+)"', "\n".join(lines)):
    print(f"{name}=={version}")
