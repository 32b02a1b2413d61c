"""The key that logs in. AWS only ever gets its public half."""

import shutil
from pathlib import Path

from gpurig.aws.account import Account
from gpurig.aws.errors import ignoring
from gpurig.aws.inventory import Launch
from gpurig.findings import BadInput, ToolFailed
from gpurig.target.local import run_here

_KEYGEN_SECONDS = 30
_KINDS_AT_AWS = ("ssh-ed25519", "ssh-rsa")


def require_openssh() -> None:
    if not (shutil.which("ssh") and shutil.which("ssh-keygen")):
        remedy = "Install them: `sudo apt-get install openssh-client`."
        raise ToolFailed.of("ssh-failed", "aws-up needs ssh and ssh-keygen.", remedy)


def make_key(path: Path) -> None:
    """ssh-keygen creates it with mode 0600."""
    if not path.exists():
        keygen = ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "gpurig", "-f", str(path)]
        if (done := run_here(keygen, _KEYGEN_SECONDS)).returncode:
            problem = f"ssh-keygen could not write {path}: {done.stderr.strip()}"
            raise ToolFailed.of("ssh-failed", problem, "Mend that, and run the command again.")


def public_half(key: Path) -> str:
    if not key.is_file():
        raise BadInput.of("bad-flag", f"There is no key at {key}.", "Give --key a private key.")
    done = run_here(["ssh-keygen", "-y", "-P", "", "-f", str(key)], _KEYGEN_SECONDS)
    text, beside = done.stdout, Path(f"{key}.pub")
    if "passphrase" in done.stderr and beside.is_file():  # ssh-agent will have to supply it.
        text = beside.read_text(errors="replace")
    if not text.startswith(_KINDS_AT_AWS):
        reason = "".join(done.stderr.strip().splitlines()[-1:]) or "AWS takes only RSA and ED25519"
        remedy = "Give a private key of mode 0600. One with a passphrase needs its .pub beside it."
        raise BadInput.of("bad-flag", f"--key {key} cannot be used: {reason}.", remedy)
    return _without_comment(text)


def require_pair(account: Account, name: str, key: Path) -> None:
    """A mismatch would only show once the instance is running."""
    pairs = []
    with ignoring("InvalidKeyPair.NotFound"):
        pairs = account.ec2.describe_key_pairs(KeyNames=[name], IncludePublicKey=True)["KeyPairs"]
    if not pairs:
        problem = f"{account.region} has no key pair named {name!r}."
        raise BadInput.of("aws-key", problem, "Check --region, or leave out --key-name.")
    if (known := pairs[0].get("PublicKey")) and _without_comment(known) != public_half(key):
        problem = f"{key} is not the private half of the key pair {name!r}."
        raise BadInput.of("aws-key", problem, "Give --key the right file.")


def import_pair(account: Account, launch: Launch, key: Path) -> str:
    with ignoring("InvalidKeyPair.Duplicate"):  # An earlier attempt got through.
        account.ec2.import_key_pair(
            KeyName=launch.label,
            PublicKeyMaterial=public_half(key).encode(),
            TagSpecifications=launch.tagging("key-pair"),
        )
    return launch.label


def _without_comment(public_key: str) -> str:
    return " ".join(public_key.split()[:2])
