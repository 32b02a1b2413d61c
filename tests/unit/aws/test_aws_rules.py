"""What needs no AWS: the types, the console's text and the documented policy."""

import re

import pytest

from gpurig.aws.instance_types import instance_types, named_type, nearest_first, suitable_types
from gpurig.aws.request import read_hours
from gpurig.aws.ssh import host_keys
from gpurig.compat.cards import card
from gpurig.findings import BadInput
from tests.support.aws import HOST_KEY, console_with, documented_policy
from tests.support.running import CHECKOUT


def types(*families):
    return [it for it in instance_types().values() if it.name.partition(".")[0] in families]


def test_table_starts_with_p2_and_agrees_with_ec2s_own_description(aws):
    table = instance_types()
    assert list(table)[:3] == ["p2.xlarge", "p2.8xlarge", "p2.16xlarge"]
    assert all(card(it.card) for it in table.values())
    current = [it.name for it in types("p3dn", "g4dn", "g5", "g6", "g6e", "p4d", "p4de", "p5")]
    for theirs in aws.ec2.describe_instance_types(InstanceTypes=current)["InstanceTypes"]:
        ours, [gpus] = table[theirs["InstanceType"]], theirs["GpuInfo"]["Gpus"]
        assert (ours.card, ours.gpus) == (gpus["Name"].lower(), gpus["Count"])
        assert ours.vcpus == theirs["VCpuInfo"]["DefaultVCpus"]


@pytest.mark.parametrize(
    ("gpus", "expected"),
    [
        (["t4", "v100"], "p3.2xlarge"),
        ([], "p3.2xlarge"),
        (["rtx3090"], "g5.xlarge"),
        (["k80"], None),
    ],
)
def test_first_type_that_suits_the_cards(gpus, expected):
    found = next(iter(suitable_types(types("p3", "g4dn", "g5"), gpus)), None)
    assert (found and found.name) == expected


@pytest.mark.parametrize(
    ("gone", "expected"),
    [("p2.xlarge", "g4dn.xlarge"), ("p2.8xlarge", "g4dn.metal"), ("p3.8xlarge", "g4dn.12xlarge")],
)
def test_nearest_type_has_a_card_of_the_spec_and_as_many(gone, expected):
    others = nearest_first(named_type(gone), types("g3s", "p3dn", "g4dn"), ["k80", "t4"])
    assert others[0].name == expected


def test_flags_as_people_type_them():
    assert named_type(" P2.XLarge").name == "p2.xlarge"
    assert [read_hours(it) for it in ("8h", " .5", "0", "2.")] == [8, 0.5, 0, 2]
    for typed in ("g4dn", "t4", "g4dn-xlarge"):
        with pytest.raises(BadInput) as raised:
            named_type(typed)
        assert raised.value.findings[0].remedy == "Did you mean g4dn.xlarge?"


@pytest.mark.parametrize(
    ("console", "expected"),
    [
        (console_with(f"[  13.1] cloud-init[600]: {HOST_KEY}"), [HOST_KEY]),
        (
            console_with(HOST_KEY.replace("AAAAAAAA", "BBBBBBBB")) + console_with(HOST_KEY),
            [HOST_KEY],
        ),
        (console_with(f"{HOST_KEY[:-8]}[  13.2] eth0: up\r\n{HOST_KEY[-8:]}"), []),
        (console_with(HOST_KEY).partition("-----END")[0], []),
        (f"ci-info: authorized keys: {HOST_KEY}", []),
    ],
    ids=["prefixed", "the last boot", "cut into", "unfinished", "outside the block"],
)
def test_host_keys_on_the_console(console, expected):
    assert host_keys(console) == expected


def test_documented_policy_allows_the_calls_in_the_code_and_no_others(aws):
    operations = aws.ec2.meta.method_to_api_mapping
    source = "".join(path.read_text() for path in CHECKOUT.glob("gpurig/**/*.py"))
    used = set(re.findall(r'ec2\s*\.\s*(?:get_paginator\(\s*")?(\w+)', source)) & set(operations)
    allowed = {it for statement in documented_policy()["Statement"] for it in statement["Action"]}
    assert allowed == {f"ec2:{operations[name]}" for name in used}
    assert re.findall(r'\.(?:client|resource)\("(\w+)"', source) == ["ec2", "sts"]
    assert re.findall(r"\bsts\.(\w+)", source) == ["get_caller_identity"]
