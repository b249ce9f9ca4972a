"""What is particular to a maker of GPUs. Each has a folder here, and no other code spells its names."""

from importlib.resources import files
from importlib.resources.abc import Traversable

VENDORS = ("nvidia", "amd")


def vendor_files(name: str) -> list[Traversable]:
    """Each vendor's file or folder of that name, if it has one."""
    paths = (files(__name__) / vendor / name for vendor in VENDORS)
    return [path for path in paths if path.is_file() or path.is_dir()]


def yaml_files(package: str, folder: str) -> list[Traversable]:
    """Those of a package, and of each vendor's folder of that name, by name."""
    paths = (path for home in (files(package), *vendor_files(folder)) for path in home.iterdir())
    return sorted((path for path in paths if path.name.endswith(".yaml")), key=lambda path: path.name)
