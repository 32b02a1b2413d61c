import pytest

from gpurig.credentials import has_credentials, redact, without_credentials
from gpurig.spec.problems import quoted

TOKEN = "ab-0123456789abcdef"


@pytest.mark.parametrize(
    ("address", "in_a_message", "in_a_lock"),
    [
        ("https://me:p@ss@h.test/a", "https://h.test/a", "https://h.test/a"),
        ("https://h.test/a?key=1#egg=b", "https://h.test/a#egg=b", "https://h.test/a#egg=b"),
        (f"https://h.test/t/{TOKEN}/a", "https://h.test/t/TOKEN/a", f"https://h.test/t/{TOKEN}/a"),
        ("git+ssh://me@h.test/a@v1", "git+ssh://h.test/a@v1", "git+ssh://me@h.test/a@v1"),
        ("https://h.test/t/short", "https://h.test/t/short", "https://h.test/t/short"),
    ],
)
def test_a_message_hides_everything_and_a_lock_keeps_a_working_address(
    address: str, in_a_message: str, in_a_lock: str
) -> None:
    assert redact(f"Could not get {address} today") == f"Could not get {in_a_message} today"
    assert quoted(address) == repr(in_a_message)
    assert without_credentials(address) == in_a_lock


def test_the_punctuation_after_a_query_stays_in_a_message() -> None:
    assert redact("(https://h.test/a?key=1.2): HTTP 403") == "(https://h.test/a): HTTP 403"


def test_an_ssh_account_is_not_a_credential() -> None:
    assert has_credentials("https://me@h.test/a")
    assert not has_credentials("ssh://git@h.test/a")
