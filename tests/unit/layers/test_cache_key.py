"""The layer cache's key covers all the code and data that can shape a layer."""

import grimp

from gpurig.layers.cache import shaping_files
from tests.support.running import CHECKOUT


def test_key_covers_every_module_that_layers_imports():
    graph = grimp.build_graph("gpurig", cache_dir=None)
    imported = graph.find_upstream_modules("gpurig.layers", as_package=True)
    imported |= graph.find_descendants("gpurig.layers")
    covered = {
        ".".join(path.relative_to(CHECKOUT).with_suffix("").parts).removesuffix(".__init__")
        for path in shaping_files()
    }
    assert "gpurig.lock.wheel_contents" in imported
    assert imported - covered <= {"gpurig"}


def test_key_covers_scripts_and_tables_but_not_the_command_line():
    covered = {str(path.relative_to(CHECKOUT / "gpurig")) for path in shaping_files()}
    assert {"toolkits/runfile.sh", "sandbox/enter_chroot.sh", "compat/data/toolkits.toml"} < covered
    assert not [name for name in covered if name.startswith("cli/") or "__pycache__" in name]
