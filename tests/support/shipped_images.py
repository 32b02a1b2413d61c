"""What the tests ask of every image that is built from a shipped spec."""

import json
from pathlib import Path

from gpurig.target.container import container_target
from gpurig.target.prober import prober_for
from gpurig.verify.gpu import framework_checks

RECORDS = Path(__file__).with_name("recorded_images")


def assert_recorded(name, result):
    """The image that build-image's `result` describes has the recorded ID and layers.

    Each record was made on another day, and as a rule on another machine.
    """
    built = {layer["name"]: layer["digest"] for layer in result["layers"]} | {"image": result["id"]}
    record = RECORDS / f"{name}.json"
    advice = f"If the image was meant to change, put this in {record.name}:\n"
    recorded = json.loads(record.read_text()) if record.exists() else None
    assert built == recorded, advice + json.dumps(built, indent=2)


def assert_works(engine, built):
    """The image passed its verification, and its frameworks compute on the CPU."""
    assert built.ran.succeeded().json["passed"] > 25
    assert "check-skipped" not in [it["code"] for it in built.ran.json["findings"]]
    with container_target(engine, built.tag) as target:
        results = framework_checks(prober_for(target), "cpu")
    assert not [it for it in results.values() if "error" in it]
