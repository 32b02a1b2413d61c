from datetime import timedelta

import pytest
from botocore.stub import Stubber

from gpurig.aws.client import connect
from gpurig.aws.inventory import launches
from tests.support.aws import DEBIAN, REGION, reply


def up(run, *flags):
    return run("aws-up", *flags).succeeded().json["instance"]


def test_list_shows_age_and_time_left(run, aws):
    from moto.ec2.models import ec2_backends

    assert run("aws-list", json=False).stdout == "gpurig has nothing in us-east-1.\n"
    hours = {"a": "8", "b": "2", "c": "0", "d": "8", "e": "8"}
    ids = [up(run, "--name", name, "--hours", limit)["id"] for name, limit in hours.items()]
    for instance in ec2_backends["123456789012"][REGION].all_instances():
        instance.launch_time -= timedelta(hours=3)
    aws.ec2.stop_instances(InstanceIds=[ids[3]])
    aws.ec2.terminate_instances(InstanceIds=[ids[4]])
    rows = [" ".join(it.split()[4:]) for it in run("aws-list", json=False).stdout.splitlines()]
    assert rows == [
        "STATE ADDRESS AGE LEFT OWNER",
        "running 127.0.0.1 3h00m 5h00m you",
        "running 127.0.0.1 3h00m overdue you",
        "running 127.0.0.1 3h00m no limit you",
        "stopped - 3h00m - you",
        "gone - - - you",
    ]
    first = run("aws-list").json["instances"][0]
    assert first["seconds_left"] == pytest.approx(5 * 3600, abs=60)
    assert first["age_seconds"] == pytest.approx(3 * 3600, abs=60)
    run("aws-down", "--yes").succeeded()
    assert aws.everything() == set()


def test_down_asks_first(run, aws, tmp_path):
    instance = up(run)
    before = aws.everything()
    for answer in ("", "\n", "no\n"):
        ran = run("aws-down", input=answer)
        assert (ran.status, ran.codes, instance["id"] in ran.stderr) == (2, ["not-confirmed"], True)
    for dry in (["aws-down", "--dry-run"], ["--dry", "aws-down"]):
        assert run(*dry, "--yes").succeeded().json["plan"][0]["id"] == instance["id"]
    assert aws.everything() == before
    aws.faults["DeleteSecurityGroup"] = ["DependencyViolation"] * 2
    run("aws-down", "--spec", "cuda10.2", input="Y\n").succeeded()
    assert (aws.everything(), list(tmp_path.glob("state/**/key"))) == (set(), [])
    assert run("aws-down").succeeded().json["removed"] == []


def test_down_spares_colleagues_copies_and_strangers(run, aws):
    aws.identity = "user/grace"
    hers = up(run)
    aws.identity = "user/ada"
    spared = aws.everything()
    mine = up(run)
    ours = aws.everything() - spared
    tags = next(it["Tags"] for it in aws.instances() if it["InstanceId"] == mine["id"])
    for copied in (tags, [{"Key": "Name", "Value": "gpurig-cuda10.2"}]):
        tagging = [{"ResourceType": "instance", "Tags": copied}]
        aws.ec2.run_instances(ImageId=DEBIAN, MinCount=1, MaxCount=1, TagSpecifications=tagging)
    tagging = [{"ResourceType": "security-group", "Tags": tags}]
    aws.ec2.create_security_group(GroupName="copy", Description="-", TagSpecifications=tagging)
    tagging = [{"ResourceType": "volume", "Tags": tags}]
    aws.ec2.create_volume(AvailabilityZone="us-east-1a", Size=1, TagSpecifications=tagging)
    before = aws.everything()

    assert run("aws-down", "--yes").succeeded().codes == ["aws-stray-disk", "aws-others"]
    assert aws.everything() == before - ours
    assert run("aws-down", "--yes", "--name", "cuda10.2").codes == ["aws-not-found"]
    assert len(run("aws-down", "--dry-run", "--everyone").json["plan"]) == 1
    run("aws-down", "--yes", "--name", hers["id"]).succeeded()
    assert aws.everything() == before - ours - spared


def test_one_that_cannot_be_removed_stops_no_other_and_keeps_its_key(run, aws, tmp_path):
    stuck, _ = up(run, "--name", "a"), up(run, "--name", "b")
    aws.faults["TerminateInstances"] = ["OperationNotPermitted"]
    ran = run("aws-down", "--yes")
    assert (ran.status, stuck["id"] in ran.errors[0]["problem"]) == (3, True)
    assert [it["InstanceId"] for it in aws.instances()] == [stuck["id"]]
    assert len(list(tmp_path.glob("state/**/key"))) == 1


def test_other_regions_are_not_forgotten(run, aws):
    up(run, "--region", "eu-west-2")
    assert run("aws-list").codes == ["aws-elsewhere"]
    names = ("ap-south-1", "eu-west-2", REGION)
    items = "".join(f"<item><regionName>{name}</regionName></item>" for name in names)
    aws.faults["DescribeRegions"] = [
        lambda *_: reply("DescribeRegions", f"<regionInfo>{items}</regionInfo>")
    ]
    aws.faults["DescribeInstances"] = ["UnauthorizedOperation"]
    ran = run("aws-down", "--region", "all", "--yes").succeeded()
    assert (ran.codes, ran.json["removed"][0]["region"]) == (["aws-denied"], "eu-west-2")
    assert run("aws-list").codes == []


def test_role_sessions_of_one_profile_are_one_owner(aws):
    owners = set()
    for aws.identity in (
        "assumed-role/lab/botocore-session-1",
        "assumed-role/lab/botocore-session-2",
    ):
        owners.add(connect(None, None).owner)
    assert owners == {"arn:aws:iam::123456789012:assumed-role/lab"}


def test_every_page_is_read(run, aws):
    up(run)
    account = connect(None, None)
    filters = [{"Name": "tag-key", "Values": ["gpurig:launch"]}]
    pages = {
        "describe_instances": ("Reservations", aws.ec2.describe_instances()),
        "describe_security_groups": (
            "SecurityGroups",
            aws.ec2.describe_security_groups(Filters=filters),
        ),
    }
    with Stubber(account.ec2) as stubber:
        for call, (key, page) in pages.items():
            stubber.add_response(call, {key: [], "NextToken": "2"})
            stubber.add_response(call, {key: page[key]}, {"Filters": filters, "NextToken": "2"})
        stubber.add_response("describe_key_pairs", {"KeyPairs": []})
        [launch] = launches(account)
    assert (len(launch.instances), len(launch.groups)) == (1, 1)
