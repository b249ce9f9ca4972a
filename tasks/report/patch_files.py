"""Patches as files, in a folder that a Kustomize overlay can name as a component."""

from collections.abc import Collection, Sequence
from pathlib import Path
from urllib.parse import quote

from gpulake.base.errors import UsageError
from gpulake.tasks.report.manifests import Patch, yaml_comment, yaml_document

_INDEX = "kustomization.yaml"
_MARK = yaml_comment("Written by gpulake recommend, which replaces it.")


def write_patches(folder: Path, clusters: Collection[str], patches: Sequence[Patch], remarks: Sequence[str]) -> None:
    """gpulake's other files there go, since outdated advice must not be applied. `clusters` are all that the lake has
    pods of. If there are several, each has a folder of its own."""
    files = {}
    for cluster in clusters or [""]:
        place = folder / cluster if len(clusters) > 1 else folder
        own = {_file_name(patch): patch.text for patch in patches if patch.cluster == cluster}
        index = {
            "apiVersion": "kustomize.config.k8s.io/v1alpha1",
            "kind": "Component",
            "patches": [{"path": name} for name in sorted(own)],
        }
        files[place / _INDEX] = "".join(map(yaml_comment, remarks)) + yaml_document(index)
        files |= {place / name: text for name, text in own.items()}

    try:
        earlier = [path for pattern in ("*.yaml", "*/*.yaml") for path in folder.glob(pattern) if _is_ours(path)]
        for path in files:
            if path.exists() and path not in earlier:
                raise UsageError(
                    f"{path} was not written by gpulake, and stays. Give --output-dir a folder of its own."
                )
        for path, text in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(_MARK + text, "utf-8")
        for path in earlier:
            is_in_this_output = path.parent == folder or path.parent.name in clusters
            if path not in files and is_in_this_output:
                path.unlink()
    except OSError as error:
        raise UsageError(f"Cannot write {error.filename}: {error.strerror}. Name another --output-dir.") from None


def _file_name(patch: Patch) -> str:
    """No name in Kubernetes has an underscore."""
    return quote(f"{patch.namespace}_{patch.kind.lower()}_{patch.name}.yaml", safe="")


def _is_ours(path: Path) -> bool:
    return path.is_file() and path.read_bytes().startswith(_MARK.encode())
