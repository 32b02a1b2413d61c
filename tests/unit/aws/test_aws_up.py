import base64
import shlex
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from gpurig.aws.client import connect
from gpurig.aws.state import lock_name
from gpurig.verify.report import Check, Report
from tests.support.aws import CALLER, DEBIAN, HOST_KEY, OLD_DEBIAN, UBUNTU


def open_to(aws):
    [instance] = aws.instances()
    ids = [it["GroupId"] for it in instance["SecurityGroups"]]
    [group] = aws.ec2.describe_security_groups(GroupIds=ids)["SecurityGroups"]
    rules = group["IpPermissions"]
    return sorted(
        (it["FromPort"], it["ToPort"], to["CidrIp"]) for it in rules for to in it["IpRanges"]
    )


def new_key(path):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
    return path


def test_default_launch_is_safe_and_is_handed_to_provisioning(run, aws, provisioner, ssh):
    report = Report([Check("gpus_pass_the_probe", "passed", "", "verify-failed", True)], True)
    provisioner.outcome = replace(provisioner.outcome, report=report)
    ran = run("aws-up").succeeded()
    assert (ran.json["gpu"], ran.json["passed"]) == ("passed", 1)
    [instance], [asked] = aws.instances(), aws.asked("RunInstances")
    assert (instance["InstanceType"], instance["ImageId"]) == ("g4dn.xlarge", DEBIAN)
    assert ran.json["instance"]["ami_name"] == "debian-12-amd64-20260101-2"
    assert instance["MetadataOptions"]["HttpTokens"] == "required"
    assert open_to(aws) == [(22, 22, f"{CALLER}/32")]
    [disk] = aws.ec2.describe_volumes()["Volumes"]
    assert (disk["Encrypted"], disk["Size"]) == (True, 15 + 2 * 4 + 20)  # moto's AMIs take 15.
    assert provisioner.changes_when_built == [[]]
    # The other tags come with each part.
    assert [it["Tag.1.Key"] for it in aws.asked("CreateTags")] == ["gpurig:host-key"]

    assert asked["InstanceInitiatedShutdownBehavior"] == "stop"
    assert "echo 28800 |" in base64.b64decode(asked["UserData"]).decode()
    assert "echo 28800 |" in ssh.with_suffix(".log").read_text()
    assert "It stops itself 8 hours after it starts, and keeps its disk" in ran.stderr

    [options] = provisioner.options
    assert (options.host, options.gpu) == ("admin@127.0.0.1", "g4dn.xlarge")
    assert (options.driver, options.reboot, options.verify, options.require_gpu) == (True,) * 4
    assert "StrictHostKeyChecking=yes" in options.ssh_options
    pinned = options.key.with_name("known_hosts")
    assert pinned.read_text() == f"{instance['InstanceId']} {HOST_KEY}\n"
    assert options.key.stat().st_mode & 0o777 == 0o600
    [imported] = aws.asked("ImportKeyPair")
    public = base64.b64decode(imported["PublicKeyMaterial"]).decode()
    assert options.key.with_suffix(".pub").read_text() == f"{public} gpurig\n"


def test_ssh_reads_the_printed_command_and_the_config_alike(run, tmp_path, monkeypatch, ssh):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "it's 100% mine"))
    up = run("aws-up").succeeded().json
    folder = Path(up["key"]).parent
    ssh.unlink()  # With -G, the real one only prints its settings.
    for arguments in (
        ["none", *shlex.split(up["ssh"])[1:]],
        [folder / "config", "gpurig-cuda10.2"],
    ):
        settings = subprocess.check_output(["ssh", "-G", "-F", *arguments], text=True).splitlines()
        assert f"userknownhostsfile {folder}/known_hosts" in settings
        assert {"user admin", f"hostkeyalias {up['instance']['id']}"} <= set(settings)


@pytest.mark.parametrize("arguments", [["aws-up", "--dry-run"], ["--dry", "aws-up"]], ids=" ".join)
def test_dry_run_only_shows_the_plan(run, aws, provisioner, tmp_path, arguments):
    ran = run(*arguments, json=False).succeeded()
    assert ran.stdout.startswith("Would launch g4dn.xlarge (1 x T4) as cuda10.2")
    assert DEBIAN in ran.stdout
    assert (aws.changes, provisioner.changes_when_built) == ([], [])
    assert not (tmp_path / "state").exists()


def test_p2_is_taken_where_it_is_offered_and_never_swapped_where_it_is_not(run, aws):
    ran = run("aws-up", "--type", "p2.xlarge")
    assert (ran.status, ran.codes, aws.changes) == (2, ["aws-type-not-offered"], [])
    assert ran.errors[0]["remedy"].endswith("give --type g4dn.xlarge.")
    aws.also_offered = ["p2.8xlarge", "p2.xlarge"]
    plan = run("aws-up", "--dry-run").succeeded().json["plan"]
    assert (plan["type"], plan["zones"]) == ("p2.xlarge", ["us-east-1b"])


def test_spec_that_cannot_run_on_the_card_is_refused_before_aws_is_asked(run, aws):
    ran = run("aws-up", "--type", "g5.xlarge")
    assert (ran.status, ran.codes[0], aws.calls) == (1, "gpu-too-new", [])
    ran = run("aws-up", "--type", "p2.xlarge", "--system", "debian-13")
    assert (ran.status, aws.calls) == (1, [])


def test_spec_for_a_retired_card_is_not_moved_to_another_unasked(run, tmp_path):
    (tmp_path / "gpurig.yaml").write_text("gpus: k80\ncuda: 10.2\npython: 3.10\ntorch: 1.12.1\n")
    ran = run("aws-up")
    assert (ran.status, "--type g4dn.xlarge" in ran.errors[0]["remedy"]) == (2, True)


def test_eight_gpus_are_not_chosen_in_silence(run, tmp_path):
    (tmp_path / "gpurig.yaml").write_text("gpus: v100\ncuda: 10.2\npython: 3.10\n")
    ran = run("aws-up", "--dry-run", json=False).succeeded()
    assert "p3dn.24xlarge is the first on offer with the spec's cards, and all its 8" in ran.stdout


def test_spot_terminates_and_says_so(run, aws):
    ran = run("aws-up", "--spot", "--hours", "1.5", json=False).succeeded()
    [asked] = aws.asked("RunInstances")
    assert asked["InstanceInitiatedShutdownBehavior"] == "terminate"
    assert asked["InstanceMarketOptions.SpotOptions.SpotInstanceType"] == "one-time"
    for stream in (ran.stderr, ran.stdout):
        assert "it terminates 1.5 hours after it starts" in stream
    assert "Log in:  ssh -i " in ran.stdout


def test_no_limit_on_pinned_ubuntu(run, aws, ssh):
    up = run("aws-up", "--hours", "0", "--ami", UBUNTU).succeeded().json
    assert (up["host"], up["instance"]["stops_at"]) == ("ubuntu@127.0.0.1", None)
    assert "UserData" not in aws.asked("RunInstances")[0]
    assert "systemctl" not in ssh.with_suffix(".log").read_text()


def test_ami_by_system_or_pinned(run):
    assert run("aws-up", "--dry-run", "--system", "Ubuntu").json["plan"]["ami"] == UBUNTU
    assert run("aws-up", "--dry-run", "--ami", OLD_DEBIAN).json["plan"]["ami"] == OLD_DEBIAN


def test_given_subnet_group_and_key_are_used_as_they_are_and_survive(run, aws, tmp_path):
    vpc = aws.ec2.create_vpc(CidrBlock="10.0.0.0/16")["Vpc"]["VpcId"]
    place = {"VpcId": vpc, "CidrBlock": "10.0.0.0/24", "AvailabilityZone": "us-east-1c"}
    subnet = aws.ec2.create_subnet(**place)["Subnet"]["SubnetId"]
    group = aws.ec2.create_security_group(GroupName="lab", Description="-", VpcId=vpc)["GroupId"]
    key, other = new_key(tmp_path / "lab"), new_key(tmp_path / "other")
    aws.ec2.import_key_pair(KeyName="lab", PublicKeyMaterial=key.with_suffix(".pub").read_bytes())
    assert run("aws-up", "--security-group", group).codes == ["aws-network"]
    assert "--public-ip" in run("aws-up", "--subnet", subnet).errors[0]["remedy"]
    flags = ["--subnet", subnet, "--security-group", group, "--key-name", "lab"]
    assert run("aws-up", *flags, "--key", other).codes == ["aws-key"]

    run("aws-up", *flags, "--key", key).succeeded()
    [instance] = aws.instances()
    assert (instance["SubnetId"], instance["KeyName"], open_to(aws)) == (subnet, "lab", [])
    assert run("aws-up").succeeded().json["key"] == str(key)
    run("aws-down", "--yes").succeeded()
    assert aws.changes == ["RunInstances", "CreateTags", "TerminateInstances"]
    assert (aws.everything(), key.exists()) == ({group, "lab"}, True)

    run("aws-up", *flags, "--key", key, "--public-ip").succeeded()
    assert aws.asked("RunInstances")[-1]["NetworkInterface.1.AssociatePublicIpAddress"] == "true"


def test_account_without_a_default_vpc(run, aws):
    for subnet in aws.ec2.describe_subnets()["Subnets"]:
        aws.ec2.delete_subnet(SubnetId=subnet["SubnetId"])
    ran = run("aws-up")
    assert (ran.status, ran.codes) == (2, ["aws-no-default-vpc"])
    assert "create-default-vpc --region us-east-1" in ran.errors[0]["remedy"]


def test_second_run_starts_the_same_instance_and_follows_the_caller(run, aws, ssh):
    first = run("aws-up", "--hours", "2").succeeded().json["instance"]["id"]
    aws.ec2.stop_instances(InstanceIds=[first])
    aws.caller, aws.console = "198.51.100.9", ""
    again = run("aws-up").succeeded().json["instance"]
    assert (again["id"], again["state"], again["hours"]) == (first, "running", 2)
    assert open_to(aws) == [(22, 22, "198.51.100.9/32")]

    run("aws-up", "--hours", "12", "--ssh-from", "192.0.2.1, 192.0.2.130/25").succeeded()
    assert "echo 43200 |" in ssh.with_suffix(".log").read_text()
    assert run("aws-up").succeeded().json["instance"]["hours"] == 12
    assert open_to(aws) == [(22, 22, "192.0.2.1/32"), (22, 22, "192.0.2.128/25")]

    assert run("aws-up", "--type", "g4dn.2xlarge").codes == ["aws-name-in-use"]
    assert "count from its last start" in run("aws-up", "--hours", "0.1").errors[0]["remedy"]
    assert len(aws.asked("RunInstances")) == 1


def test_two_runs_at_once_do_not_both_launch(run, aws):
    with lock_name(connect(None, None), "cuda10.2"):
        assert (run("aws-up").codes, aws.changes) == (["aws-name-in-use"], [])


def test_profile_gives_the_region_and_is_in_the_printed_command(run, tmp_path, monkeypatch):
    monkeypatch.delenv("AWS_DEFAULT_REGION")
    assert run("aws-up").errors[0]["problem"] == "No AWS region is set."
    keys = "aws_access_key_id = testing\naws_secret_access_key = testing\n"
    (tmp_path / "aws-config").write_text(f"[profile lab]\nregion = eu-west-2\n{keys}")
    ran = run("aws-up", "--profile", "lab", json=False).succeeded()
    assert "gpurig aws-down --name cuda10.2 --region eu-west-2 --profile lab" in ran.stdout


@pytest.mark.parametrize(
    "flags",
    [
        "--type t3.micro",
        "--hours nan",
        "--hours=-1",
        "--hours 1,5",
        "--hours 9999",
        "--name 'a b'",
        "--disk 0",
        "--disk 16",
        "--ssh-from box",
        "--ssh-from ::1",
        "--system fedora",
        "--user=-oX",
        "--ami debian",
        "--ami ami-0000000000000d12a",
        "--ami ami-0123456789abcdef0",
        "--subnet subnet-0123456789abcdef0",
        "--security-group sg-0123456789abcdef0",
        "--security-group sg-0123456789abcdef0 --ssh-from 192.0.2.1",
        "--key absent",
        "--key-name lab",
        "--profile absent",
        "--region 'us east'",
    ],
)
def test_bad_input_exits_2_and_makes_nothing(run, aws, flags):
    ran = run("aws-up", *shlex.split(flags))
    assert (ran.status, len(ran.errors), aws.changes) == (2, 1, [])


def test_a_renewed_role_resumes_its_launch_with_the_key_from_its_tag(run, aws, tmp_path):
    aws.identity = "assumed-role/lab/1700000000"
    first = run("aws-up").succeeded().json["instance"]["id"]
    [known_hosts] = (tmp_path / "state").rglob("known_hosts")
    pinned = known_hosts.read_text()
    known_hosts.unlink()
    aws.identity, aws.console = "assumed-role/lab/1700003600", ""
    assert run("aws-up").succeeded().json["instance"]["id"] == first
    assert (known_hosts.read_text(), len(aws.asked("RunInstances"))) == (pinned, 1)
