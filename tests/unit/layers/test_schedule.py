"""Layers start when they can, and one failure stops the rest."""

import threading
import time

import pytest

from gpurig.layers.plan import LayerPlan, plan_layers
from gpurig.layers.schedule import Schedule
from gpurig.lock.additions import with_additions
from gpurig.lock.model import EXACT_FILES
from tests.support.running import default_lock

FIRST, SECOND, *_ = default_lock().pypi.wheels
LOW = LayerPlan("low", "wheels", (FIRST,))
HIGH = LayerPlan("high", "apt", (SECOND,), (LOW,))


def test_layer_is_built_while_the_next_one_downloads():
    events, layers, low_built = [], {}, threading.Event()

    def download(arrived, stop):
        arrived(FIRST.sha256)
        assert low_built.wait(60)
        events.append("downloaded")
        arrived(SECOND.sha256)

    def build(plan):
        events.append((plan.name, threading.current_thread() is threading.main_thread()))
        return {plan.key: plan.name}

    in_main = threading.current_thread() is threading.main_thread()
    Schedule([LOW, HIGH], layers).run(download, build, low_built.set)
    assert events == [("low", False), "downloaded", ("high", in_main)]
    assert list(layers.values()) == ["low", "high"]


def test_failure_does_not_wait_for_a_stalled_download():
    released = threading.Event()

    def download(arrived, stop):
        arrived(FIRST.sha256)
        released.wait()

    def build(plan):
        raise OSError(plan.name)

    with pytest.raises(OSError, match="low"):
        Schedule([LOW, HIGH], {}).run(download, build, released.set)
    released.set()


def test_added_wheel_leaves_every_other_layer_alone():
    def with_wheels(lock, wheels):
        return lock.model_copy(update={"pypi": lock.pypi.model_copy(update={"wheels": wheels})})

    old = default_lock()
    six = FIRST.model_copy(update={"name": "six", "size": 1, "sha256": "6" * 64})
    new = with_additions(with_wheels(old, (*old.pypi.wheels, six)), old)
    *same, added = plan_layers(new)
    assert ([it.key for it in same], added.packages) == (
        [it.key for it in plan_layers(old)],
        (six,),
    )
    assert with_additions(with_wheels(new, new.pypi.wheels[1:]), new).pypi.added == ()


def test_listing_files_leaves_the_layers_of_wheels_alone():
    old = default_lock()
    new = old.model_copy(update={"features": (*old.features, EXACT_FILES)})
    assert [it.key for it in plan_layers(new)] == [it.key for it in plan_layers(old)]


def test_no_small_layer_starts_while_a_huge_one_is_built():
    huge = LayerPlan("huge", "wheels", (default_lock().wheel("torch"),))
    events, started, small_arrived = [], threading.Event(), threading.Event()

    def download(arrived, stop):
        arrived(huge.packages[0].sha256)
        assert started.wait(60)
        arrived(FIRST.sha256)
        small_arrived.set()

    def build(plan):
        if plan is huge:
            started.set()
            assert small_arrived.wait(60)
            time.sleep(0.1)
        events.append(plan.name)
        return {plan.key: plan.name}

    Schedule([huge, LOW], {}).run(download, build, lambda: None)
    assert events == ["huge", "low"]
