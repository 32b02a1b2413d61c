import pytest
from botocore.stub import Stubber

from gpurig.aws import instances, removal
from gpurig.aws.client import connect, translate_errors
from gpurig.aws.inventory import launches
from gpurig.findings import Finding, ToolFailed
from gpurig.host.provision import HostResult
from tests.support.aws import error, lost_reply, reply

FULL = "InsufficientInstanceCapacity"
WRONG_RESULT = HostResult("host", 1, [Finding("verify-failed", "error", "Wrong.", "Mend it.")], 1)


def nothing_shown(forward, parameters):
    return reply("DescribeInstances", "<reservationSet/>")


def kept_files(tmp_path):
    return [it for it in (tmp_path / "state").rglob("*") if it.is_file() and it.suffix != ".lock"]


@pytest.mark.parametrize(
    ("failure", "status", "code"),
    [
        (WRONG_RESULT, 1, "verify-failed"),
        (KeyboardInterrupt(), 130, "interrupted"),
        (OSError(28, "No space left on device"), 3, "system-error"),
    ],
)
def test_failure_before_the_handover_removes_everything(
    run, aws, provisioner, tmp_path, failure, status, code
):
    provisioner.outcome = failure
    ran = run("aws-up")
    assert (ran.status, ran.codes) == (status, [code, "aws-removed"])
    assert (aws.everything(), kept_files(tmp_path)) == (set(), [])


def test_bug_removes_everything_too(run, aws, provisioner):
    provisioner.outcome = ZeroDivisionError()
    with pytest.raises(ZeroDivisionError):
        run("aws-up")
    assert aws.everything() == set()


def test_kept_instance_is_named_and_outlives_a_second_failure(run, aws, provisioner):
    provisioner.outcome = WRONG_RESULT
    for flags in (["--keep"], []):
        ran = run("aws-up", *flags)
        [instance], left = aws.instances(), ran.json["findings"][-1]
        assert (ran.status, left["code"]) == (1, "aws-left-behind")
        assert instance["InstanceId"] in left["problem"]
        assert "gpurig aws-down --name cuda10.2 --region us-east-1" in left["remedy"]


def test_removal_that_fails_names_what_is_still_billed(run, aws):
    aws.faults["GetConsoleOutput"] = aws.faults["TerminateInstances"] = ["RequestExpired"] * 2
    ran = run("aws-up")
    assert (ran.status, ran.codes) == (3, ["aws-credentials", "aws-left-behind"])
    assert aws.instances()[0]["InstanceId"] in ran.errors[1]["problem"]
    assert "It stops itself 8 hours after" in ran.errors[1]["problem"]
    run("aws-down", "--yes").succeeded()
    assert aws.everything() == set()


def test_full_zones_are_passed_over_at_once(run, aws):
    zones = run("aws-up", "--dry-run").json["plan"]["zones"]
    aws.faults["RunInstances"] = [FULL] * len(zones)
    ran = run("aws-up")
    assert (ran.status, ran.codes[0], aws.everything()) == (3, "aws-capacity", set())
    assert all(zone in ran.errors[0]["problem"] for zone in zones)
    aws.faults["RunInstances"] = [FULL, "Unsupported"]
    assert run("aws-up").succeeded().json["instance"]["zone"] == zones[2]


@pytest.mark.parametrize(
    ("flags", "code", "quota"),
    [
        ([], "VcpuLimitExceeded", "L-DB2E81BA --desired-value 12"),
        (["--spot"], "MaxSpotInstanceCountExceeded", "L-3819A6DF --desired-value TOTAL"),
        (["--type", "p3dn.24xlarge"], "VcpuLimitExceeded", "L-417A185B --desired-value 104"),
    ],
)
def test_quota_is_named_with_how_to_raise_it(run, aws, flags, code, quota):
    said = "over your current vCPU limit of 8" if code.startswith("Vcpu") else "Too many"
    aws.faults["RunInstances"] = [lambda *_: error(code, said)]
    ran = run("aws-up", *flags)
    assert (ran.status, ran.codes, aws.everything()) == (3, ["aws-quota", "aws-removed"], set())
    assert quota in ran.errors[0]["remedy"]


def test_throttling_lost_replies_and_slow_visibility_still_give_one_instance(run, aws, ssh):
    aws.faults |= {
        "DescribeImages": ["RequestLimitExceeded"] * 4,
        "ImportKeyPair": [lost_reply],
        "CreateSecurityGroup": [lost_reply],
        "AuthorizeSecurityGroupIngress": ["InvalidGroup.NotFound", lost_reply],
        "RunInstances": ["InvalidKeyPair.NotFound", lost_reply],
        "DescribeInstances": [None, None, "InvalidInstanceID.NotFound", nothing_shown],
        "GetConsoleOutput": ["InvalidInstanceID.NotFound", "UnsupportedOperation"],
    }
    ssh.with_suffix(".refusals").write_text("Connection refused\n" * 2)
    run("aws-up").succeeded()
    assert (len(aws.instances()), len(aws.everything())) == (1, 4)
    assert not any(aws.faults.values())
    assert "Latest" not in aws.asked("GetConsoleOutput")[-1]


def test_instance_whose_reply_never_came_is_waited_for_and_removed(run, aws):
    aws.faults["RunInstances"] = [lost_reply] * 6
    aws.faults["DescribeInstances"] = [None, None, nothing_shown, nothing_shown]
    ran = run("aws-up")
    assert (ran.codes, aws.everything()) == (["aws-failed", "aws-removed"], set())


@pytest.mark.parametrize(("flags", "status", "left"), [([], 0, 1), (["--hours", "3"], 3, 0)])
def test_run_after_a_kill_does_not_launch_beside_an_instance_not_yet_visible(
    run, aws, monkeypatch, flags, status, left
):
    aws.faults["RunInstances"] = [FULL]  # The first zone has room by the second run.
    with monkeypatch.context() as killed:
        killed.setattr(instances, "wait_for", lambda *arguments: pytest.fail("killed"))
        killed.setattr(removal, "roll_back", lambda *arguments: pytest.fail("killed"))
        with pytest.raises(pytest.fail.Exception):
            run("aws-up")
    aws.faults["DescribeInstances"] = [nothing_shown] * 2
    assert run("aws-up", *flags).status == status
    assert (len(aws.launched), len(aws.instances())) == (1, left)


def test_instance_that_dies_at_boot_says_why(run, aws):
    def reclaimed(forward, parameters):
        aws.ec2.terminate_instances(InstanceIds=[parameters["InstanceId"]])
        return reply("GetConsoleOutput", "")

    aws.faults["GetConsoleOutput"] = [reclaimed]
    # AWS lets an instance be terminated twice, and moto does not.
    aws.faults["TerminateInstances"] = [lambda *_: reply("TerminateInstances", "")]
    ran = run("aws-up")
    assert (ran.codes[0], aws.everything()) == ("aws-instance-failed", set())
    assert "Client.UserInitiatedShutdown" in ran.errors[0]["problem"]


def test_nothing_connects_without_the_consoles_key(run, aws, ssh):
    aws.console = "Debian GNU/Linux 12\nlogin:"
    assert run("aws-up").codes == ["aws-no-host-key", "aws-removed"]
    assert not ssh.with_suffix(".log").exists()


def test_wrong_host_key_is_final(run, ssh, provisioner):
    ssh.with_suffix(".refusals").write_text("Host key verification failed.\n")
    assert (run("aws-up").codes, provisioner.options) == (["ssh-failed", "aws-removed"], [])


def test_instance_that_cannot_stop_itself_is_not_handed_over(run, ssh):
    ssh.with_suffix(".no-systemd").touch()
    assert run("aws-up").codes == ["aws-timer-failed", "aws-removed"]


def test_unknown_own_address_opens_nothing(run, aws):
    aws.caller = "<html>Log in to the hotel's network</html>"
    assert (run("aws-up").codes, aws.changes) == (["own-address-unknown"], [])


def test_missing_credentials(run, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    ran = run("aws-list")
    assert (ran.status, ran.codes) == (3, ["aws-credentials"])


@pytest.mark.parametrize(
    ("error", "code"),
    [
        ("RequestExpired", "aws-credentials"),
        ("ExpiredToken", "aws-credentials"),
        ("AuthFailure", "aws-credentials"),
        ("UnauthorizedOperation", "aws-denied"),
        ("RequestLimitExceeded", "aws-throttled"),
        ("Blocked", "aws-failed"),
    ],
)
def test_awss_errors_become_findings(aws, error, code):
    account = connect(None, None)
    with Stubber(account.ec2) as stubber:
        message = "No. Encoded authorization failure message: abc"
        stubber.add_client_error("describe_instances", error, message)
        with pytest.raises(ToolFailed) as raised, translate_errors():
            launches(account)
    [finding] = raised.value.findings
    assert finding.code == code
    assert finding.problem.endswith(f"{error} from DescribeInstances: No.")
