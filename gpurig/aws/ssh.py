"""Logs in to an instance: the user's key, the host's keys, and waiting for sshd.

The private key stays on this machine, and AWS gets only the public key.
"""

import base64
import re
import shlex
import shutil
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from gpurig.aws.client import Account, attempts, ignoring
from gpurig.aws.instances import NOT_VISIBLE, describe
from gpurig.aws.inventory import HOST_KEY, Instance, Launch
from gpurig.findings import BadInput, ToolFailed
from gpurig.target.base import Target
from gpurig.target.local import run_here
from gpurig.target.ssh import ssh_target

_KEYGEN_SECONDS = 30
_KINDS_AT_AWS = ("ssh-ed25519", "ssh-rsa")

# Without Nitro, the console's text is posted only minutes after the boot.
_CONSOLE_SECONDS = 900
_SSH_SECONDS = 300
_LONGEST_TAG = 256
_KEY_BLOCK = re.compile(r"BEGIN SSH HOST KEY KEYS(.{0,8000}?)END SSH HOST KEY KEYS", re.DOTALL)
_KEY = re.compile(r"(ssh-ed25519|ecdsa-sha2-nistp[0-9]{3}|ssh-rsa) ([A-Za-z0-9+/]+=*)")
_FINAL_REFUSALS = ("Host key verification failed", "Permission denied")


def require_openssh() -> None:
    if not (shutil.which("ssh") and shutil.which("ssh-keygen")):
        remedy = "Install them: `sudo apt-get install openssh-client`."
        raise ToolFailed.of("ssh-failed", "aws-up needs ssh and ssh-keygen.", remedy)


def make_key(path: Path) -> None:
    """Generates a private key at this path, with mode 0600, unless there is one."""
    if not path.exists():
        keygen = ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "gpurig", "-f", str(path)]
        if (done := run_here(keygen, _KEYGEN_SECONDS)).returncode:
            problem = f"ssh-keygen could not write {path}: {done.stderr.strip()}"
            raise ToolFailed.of("ssh-failed", problem, "Mend that, and run the command again.")


def public_key(key: Path) -> str:
    """Returns a private key's public key, or raises BadInput if AWS could not use it."""
    if not key.is_file():
        raise BadInput.of("bad-flag", f"There is no key at {key}.", "Give --key a private key.")
    done = run_here(["ssh-keygen", "-y", "-P", "", "-f", str(key)], _KEYGEN_SECONDS)
    text, beside = done.stdout, Path(f"{key}.pub")
    if "passphrase" in done.stderr and beside.is_file():  # ssh-agent must unlock the key.
        text = beside.read_text(errors="replace")
    if not text.startswith(_KINDS_AT_AWS):
        reason = "".join(done.stderr.strip().splitlines()[-1:]) or "AWS takes only RSA and ED25519"
        remedy = "Give a private key of mode 0600. One with a passphrase needs its .pub beside it."
        raise BadInput.of("bad-flag", f"--key {key} cannot be used: {reason}.", remedy)
    return _without_comment(text)


def require_key_pair(account: Account, name: str, key: Path) -> None:
    """Checks that the EC2 key pair belongs to this key, before an instance is paid for."""
    pairs = []
    with ignoring("InvalidKeyPair.NotFound"):
        pairs = account.ec2.describe_key_pairs(KeyNames=[name], IncludePublicKey=True)["KeyPairs"]
    if not pairs:
        problem = f"{account.region} has no key pair named {name!r}."
        raise BadInput.of("aws-key", problem, "Check --region, or leave out --key-name.")
    if (known := pairs[0].get("PublicKey")) and _without_comment(known) != public_key(key):
        problem = f"{key} is not the private half of the key pair {name!r}."
        raise BadInput.of("aws-key", problem, "Give --key the right file.")


def import_key_pair(account: Account, launch: Launch, key: Path) -> str:
    """Uploads the public key as the launch's key pair, and returns the pair's name."""
    with ignoring("InvalidKeyPair.Duplicate"):  # An earlier attempt already made it.
        account.ec2.import_key_pair(
            KeyName=launch.label,
            PublicKeyMaterial=public_key(key).encode(),
            TagSpecifications=launch.tagging("key-pair"),
        )
    return launch.label


def _without_comment(public_key: str) -> str:
    return " ".join(public_key.split()[:2])


@dataclass(frozen=True)
class Login:
    """What ssh needs to reach one instance."""

    user: str
    instance: Instance
    key: Path
    known_hosts: Path

    @property
    def host(self) -> str:
        return f"{self.user}@{self.instance.address}"

    @property
    def options(self) -> tuple[str, ...]:
        """ssh's options. Host keys are listed by instance ID, as each start changes the address."""
        return (
            f"UserKnownHostsFile={_for_ssh(self.known_hosts)}",
            f"HostKeyAlias={self.instance.id}",
            "StrictHostKeyChecking=yes",
            "IdentitiesOnly=yes",
        )

    @property
    def command(self) -> str:
        return shlex.join(["ssh", "-i", str(self.key), *self._flags, self.host])

    @property
    def _flags(self) -> list[str]:
        return [word for option in self.options for word in ("-o", option)]

    def target(self) -> Target:
        plain = ssh_target(self.host, self.key)
        return replace(plain, arguments=(*self._flags, *plain.arguments))

    def ssh_config(self, alias: str) -> str:
        settings = [f"HostName={self.instance.address}", f"User={self.user}"]
        settings += [f"IdentityFile={_for_ssh(self.key)}", *self.options]
        return f"Host {alias}\n" + "".join(f"  {setting}\n" for setting in settings)


def _for_ssh(path: Path) -> str:
    """Quotes a path for an option of ssh, which splits values at spaces and expands % in them."""
    text = str(path).replace("%", "%%")
    if re.fullmatch(r"[\w/.%+-]+", text):
        return text
    return '"' + re.sub(r'(["\\])', r"\\\1", text) + '"'


def host_keys(console: str) -> list[str]:
    """Returns the last set of host keys that cloud-init printed on the console.

    A key is left out if another message was printed in the middle of it.
    """
    block = "".join(_KEY_BLOCK.findall(console)[-1:])
    return [f"{kind} {body}" for kind, body in _KEY.findall(block) if _is_whole(kind, body)]


def _is_whole(kind: str, body: str) -> bool:
    """Returns whether the key decodes to exactly the length-prefixed fields of its kind."""
    with suppress(ValueError):
        blob, end = base64.b64decode(body, validate=True), 0
        for _ in range(2 if kind == "ssh-ed25519" else 3):
            end += 4 + int.from_bytes(blob[end : end + 4])
        return end == len(blob)
    return False


def pin_host_keys(account: Account, instance_id: str, known_hosts: Path) -> None:
    """Waits for the host keys on the instance's console, and writes them to `known_hosts`.

    The console's text comes from AWS's API, so a machine on the route to the instance cannot forge
    it.
    """
    for _ in attempts(_CONSOLE_SECONDS):
        if keys := host_keys(_console(account, instance_id)):
            known_hosts.write_text("".join(f"{instance_id} {key}\n" for key in keys))
            return
        if (seen := describe(account, instance_id)) and seen.state not in ("pending", "running"):
            problem = f"{instance_id} is {seen.state} before it has booted. {seen.why}".strip()
            raise ToolFailed.of("aws-instance-failed", problem, "Run the command again.")
    raise ToolFailed.of(
        "aws-no-host-key",
        f"The console of {instance_id} showed no SSH host key in {_CONSOLE_SECONDS // 60} minutes.",
        "gpurig trusts no other source. Use an AMI whose cloud-init prints them.",
    )


def tag_host_key(account: Account, instance: Instance, known_hosts: Path) -> None:
    """Keeps a pinned key for other machines, since the console has it only after the first boot."""
    keys = [line.partition(" ")[2] for line in known_hosts.read_text().splitlines()]
    if HOST_KEY not in instance.tags and len(key := min(keys, key=len)) <= _LONGEST_TAG:
        account.ec2.create_tags(Resources=[instance.id], Tags=[{"Key": HOST_KEY, "Value": key}])


def pin_tagged_key(instance: Instance, known_hosts: Path) -> bool:
    """Writes the key in the instance's tag to `known_hosts`, and returns whether there is one."""
    if key := _KEY.fullmatch(instance.tags.get(HOST_KEY, "")):
        known_hosts.write_text(f"{instance.id} {key[0]}\n")
    return bool(key)


def _console(account: Account, instance_id: str) -> str:
    with ignoring(NOT_VISIBLE):
        with ignoring("UnsupportedOperation"):  # Only Nitro has a live console.
            live = account.ec2.get_console_output(InstanceId=instance_id, Latest=True)
            return live.get("Output", "")
        return account.ec2.get_console_output(InstanceId=instance_id).get("Output", "")
    return ""


def wait_for_ssh(login: Login) -> None:
    """Retries until a command runs over SSH, but fails at once if either key is refused."""
    problem = ""
    for _ in attempts(_SSH_SECONDS):
        try:
            login.target().run(["true"])
            return
        except ToolFailed as error:
            problem = str(error)
        if any(refusal in problem for refusal in _FINAL_REFUSALS):
            remedy = (
                "Check --user and --key. If the host key differs from the console's, the machine "
                "that answered is not the instance."
            )
            raise ToolFailed.of("ssh-failed", problem, remedy)
    remedy = (
        "Behind a proxy or a VPN, SSH can leave from another address than the one that is let in: "
        "give --ssh-from. A given subnet needs a route to here, and a given group port 22."
    )
    raise ToolFailed.of("ssh-failed", problem, remedy)
