"""The source folders are all in the wheel, and depend on each other in one direction."""

import ast
import tomllib

from tests.support import ROOT

FOLDERS = ("jobs", "loaders", "recipes", "schemas", "storage", "transforms")
# A layer may import itself and those of a lower rank.
RANKS = {
    "schemas": 0,
    "storage": 1,
    "recipes": 1,
    "loaders": 2,
    "transforms.source": 2,
    "transforms.pictures": 3,
    "transforms.output": 4,
    "transforms.job": 5,
    "transforms.render": 6,
    "transforms.shards": 7,
    "transforms.export": 7,
    "transforms.pipeline": 8,
    "jobs": 9,
}
COUNTED_WITH = {
    "transforms.__init__": "schemas",  # it runs before every other module of its folder
    "transforms.storage": "storage",
    "transforms.wiring": "transforms.pipeline",
    "transforms.exporting": "transforms.pipeline",
    "transforms.steps": "transforms.render",
    "transforms.verifying": "transforms.pipeline",
    "transforms.staged_source": "transforms.render",
    "transforms.installation": "transforms.render",
}


def source_files(pattern):
    return sorted(path.relative_to(ROOT) for folder in FOLDERS for path in (ROOT / folder).rglob(pattern))


def layer_of(parts):
    """The layer of a module, from the parts of its name that follow `robobake`."""
    layer = ".".join(parts[:2]) if parts[0] == "transforms" else parts[0]
    return COUNTED_WITH.get(layer, layer)


def imported_names(path):
    """The full name of everything that a file imports, inside functions too."""
    for node in ast.walk(ast.parse((ROOT / path).read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def may_import(layer, name):
    package, *parts = name.split(".")
    if package == "apache_beam":
        return layer in ("transforms.pipeline", "jobs")
    if package != "robobake" or not parts:
        return True
    imported = layer_of(parts)
    if imported == layer:
        return True
    return imported in RANKS and RANKS[imported] < RANKS[layer]


def test_every_package_is_listed_for_the_wheel():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = {".".join(["robobake", *path.parent.parts]) for path in source_files("__init__.py")}
    assert packages == set(project["tool"]["setuptools"]["packages"])


def test_imports_run_one_way():
    forbidden = []
    for path in source_files("*.py"):
        layer = layer_of(path.with_suffix("").parts)
        assert layer in RANKS, f"{path} needs a place in RANKS"
        forbidden += [f"{path} imports {name}" for name in imported_names(path) if not may_import(layer, name)]
    assert forbidden == []


def test_every_folder_goes_into_the_docker_image():
    kept = (ROOT / ".dockerignore").read_text().split()
    assert [folder for folder in FOLDERS if f"!{folder}" not in kept] == []
