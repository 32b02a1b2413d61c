"""Where the specs, dotfiles, playbook and verify suite that come with gpurig are."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
# A wheel carries them inside the package; a checkout keeps them at its top.
INSTALLED = (_PACKAGE / "_shipped").is_dir()
_ROOT = _PACKAGE / "_shipped" if INSTALLED else _PACKAGE.parent

IMAGES = _ROOT / "images"
ANSIBLE = _ROOT / "ansible"
DOTFILES = _ROOT / "dotfiles"
VERIFY_SUITE = _ROOT / "tests" / "verify"
DEFAULT_SPEC = IMAGES / "cuda10.2.yaml"
