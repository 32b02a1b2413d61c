"""Programs that import what an earlier release had keep working.

released_names.json lists each released module's functions and classes. In a list of parameters,
* marks one that is keyword-only, and = one that has a default.
"""

import inspect
import json
import subprocess
import sys
import warnings
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import pytest

from gpurig._legacy import table

RELEASED = json.loads(Path(__file__).with_name("released_names.json").read_text())
# The hook translates these arguments, which the signatures therefore do not show.
FORMER_KEYWORDS = {"Stack": "own_tvm", "Torchvision": "torch", "Project": "torch_spec"}

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def old(module, name):
    return getattr(import_module(f"gpurig.{module}"), name)


def call_faults(function, parameters, former_keyword=None):
    """Why a call that suited these parameters would no longer bind, or would bind otherwise."""
    try:
        now = inspect.signature(getattr(function, "body", function))
    except ValueError:  # A class that has a built-in's constructor.
        return [] if not parameters else ["has no signature"]
    words = parameters.split()
    positional = [word.strip("=") for word in words if word[0] != "*"]
    named = [word.strip("*=") for word in words if word.strip("*=") != former_keyword]
    required = [word for word in words if word[-1] != "="]
    faults = [
        f"{name} has moved"
        for name, present in zip(positional, now.parameters, strict=False)
        if name not in (present, former_keyword)
    ]
    faults += [f"{name} is gone" for name in named if name not in now.parameters]
    try:
        now.bind_partial(*positional)
        now.bind(
            *(it for it in required if it[0] != "*"),
            **{it[1:]: 0 for it in required if it[0] == "*"},
        )
    except TypeError as error:
        faults.append(str(error))
    return faults


def test_every_row_of_the_table_leads_to_its_new_name_with_a_warning():
    assert len(table()) > 100
    for module, moves in table().items():
        imported = import_module(module)
        for name, (new_module, new_name) in moves.items():
            with pytest.warns(DeprecationWarning, match=f"{module}.{name} is") as caught:
                found = getattr(imported, name)
            assert found is vars(import_module(new_module))[new_name], f"{module}.{name}"
            assert caught[-1].filename == __file__


def test_every_released_function_and_class_takes_the_same_calls():
    faults = []
    for module, released in RELEASED.items():
        imported = import_module(module)
        faults += [
            f"{module}.{it}" for it in released["imported"].split() if not hasattr(imported, it)
        ]
        for name, was in released["defined"].items():
            if (found := getattr(imported, name, None)) is None:
                faults.append(f"{module}.{name}")
                continue
            problems = call_faults(found, was["parameters"], FORMER_KEYWORDS.get(name))
            for member, parameters in was.get("members", {}).items():
                if not hasattr(found, member):
                    problems.append(f"{member} is gone")
                elif parameters:
                    problems += [
                        f"{member}: {it}"
                        for it in call_faults(
                            getattr(found, member), parameters, FORMER_KEYWORDS.get(name)
                        )
                    ]
            faults += [f"{module}.{name}: {it}" for it in problems]
    assert not faults, "\n".join(faults)


def test_the_table_loads_only_when_an_old_name_is_asked_for():
    program = """if True:
        import sys, gpurig
        from gpurig.lock import conda
        import gpurig.cli.program, gpurig.commands.build_image, gpurig.revive.draft
        assert gpurig.check(gpus=["k80"], cuda="10.2").findings == ()
        print("gpurig._legacy" in sys.modules)
        from gpurig.workflows.project import open_project
        print("gpurig._legacy" in sys.modules, open_project("cuda10.2").spec.cuda)
    """
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.split() == ["False", "True", "10.2"], done.stderr
    assert "DeprecationWarning: gpurig.workflows.project.open_project" in done.stderr


def test_a_name_that_never_existed_is_an_ordinary_error():
    with pytest.raises(ModuleNotFoundError):
        import_module("gpurig.workflows.nothing")
    for module in ("workflows.project", "spec.load"):
        with pytest.raises(AttributeError):
            old(module, "nothing")


def test_star_imports_give_the_old_names():
    for module, name in (("workflows.project", "open_project"), ("compat.tables", "numbers")):
        names = {}
        exec(f"from gpurig.{module} import *", names)
        assert callable(names[name])


def test_a_stack_and_a_spec_keep_their_attributes():
    stack = old("compat.stack", "Stack")(torch="1.12", cuda="10.2", toolkit="conda", own_tvm=True)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert stack.torch_release.version == "1.12.1"
    assert [it.filename for it in caught] == [__file__]
    assert (stack.torch_cuda, stack.torch_build.sass) == ("10.2", (37, 50, 60, 70))
    assert (stack.own_tvm, stack.needs_pypi, stack.named_torchvision) == (True, True, None)
    assert stack.torchvision_release.torch == "==1.12.1"
    assert stack.torchvision_release.pairs_with(torch="1.12.1")
    assert replace(stack.torchvision_release, torch="==2.0.0").pairs_with("2.0.0")
    assert not replace(stack, own_tvm=False).own_tvm

    project = old("workflows.project", "open_project")("cuda10.2")
    spec = project.torch_spec
    assert (spec.tvm_release, spec.tvm_wheel, spec.toolkit_is_condas) == ("0.27", None, True)
    assert replace(spec, tvm="a-1-py3-none-any.whl").tvm_wheel == "a-1-py3-none-any.whl"
    assert not replace(project, torch_spec=None).is_on_disk
    assert not old("lock.file", "read_lock")(project.lock_path).has_own_tvm


def test_the_adapters_for_frameworks_and_toolkits_answer_as_before():
    stack = old("compat.stack", "Stack")(torch="1.12.1+cu113", tvm="0.8")
    line = old("spec.requirement_lines", "Line")(name="torch", specifier="<1.5")
    assert old("compat.releases", "torch_release")("1.8").version == "1.8.1"
    assert old("compat.releases", "paired_torchvision")("1.12.1").version == "0.13.1"
    assert old("compat.releases", "needs_numpy_1")("2.2.2")
    assert not old("compat.dates", "torch_existed")("1.6.0", "2020-07-27")
    assert next(old("spec.torch_lines", "fitting_torch")([line], [], None)).version == "1.4.0"
    assert [it.code for it in old("compat.rules.tvm", "findings")(stack)] == ["tvm-from-source"]
    assert "torchvision==0.13.1+cu113" in old("doctor.commands", "torch_command")(stack)
    assert old("spec.values", "torchvision")("no") == "none"
    assert old("spec.values", "is_not_apache_tvm")("tlcpack")
    assert old("compat.tables", "table")("dates")["torch"]["1.6.0"] == "2020-07-28"
    assert old("compat.tables", "table")("toolkits")["source"]["debian"] == ["11.8", "11.8"]
    assert "10.2.89" in old("compat.tables", "table")("installers")["runfile"]
    assert old("compat.installers", "published_installer")("deb", "10.1").version == "10.1.243"


def test_the_adapters_for_locking_return_a_current_lock():
    project, progress = (
        old("workflows.project", "open_project")("cuda10.2"),
        old("progress", "Progress")(),
    )
    store, machine = (
        old("store.store", "Store")(progress),
        old("workflows.machine", "Machine")(None, progress),
    )
    locked = old("workflows.locking", "update_lock")(project, store, machine=machine)
    assert (locked.lock.cuda, locked.changes) == ("10.2.89", [])
    assert old("workflows.building", "ready_to_build")(project, locked, store, machine) == locked
    own = old("workflows.own.parts", "OwnParts")(project, store, machine)
    relock = old("lock.relock", "relock")
    again = relock(project.spec, None, locked.lock, store, None, own=own)
    assert again.model_copy(update={"system_names": None}) == locked.lock
