"""The paths of the specs, dotfiles, playbook and verify suite that come with gpurig."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
# An installed wheel has these files inside the package. A checkout has them at its top level.
INSTALLED = (_PACKAGE / "_shipped").is_dir()
_ROOT = _PACKAGE / "_shipped" if INSTALLED else _PACKAGE.parent

IMAGES = _ROOT / "images"
ANSIBLE = _ROOT / "ansible"
DOTFILES = _ROOT / "dotfiles"
VERIFY_SUITE = _ROOT / "tests" / "verify"
SCHEMA = IMAGES / "spec.schema.json"
DEFAULT_SPEC = IMAGES / "cuda10.2.yaml"
