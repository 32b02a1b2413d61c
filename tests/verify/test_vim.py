"""vim starts cleanly with the dotfiles."""

import pytest

pytestmark = pytest.mark.needs("vim")


def ask_vim(host, expression, file="", home=None):
    """Start vim as a person would, and return the expression's value and any messages."""
    write = f"call writefile([string({expression}), execute('messages'), v:errmsg], $ANSWER)"
    process = host.run(
        'export ANSWER="$(mktemp)"; cd /tmp; '
        # vim waits for Enter after a message.
        + "yes '' | "
        + (f"HOME={home} " if home else "")
        + f"timeout 30 vim --not-a-term -T dumb {file} -c %s -c qa! >/dev/null && "
        'tr "\\0" " " <"$ANSWER"',
        write,
    )
    assert process.succeeded, f"vim did not start and quit by itself. {process.stderr}"
    value, _, messages = process.stdout.partition("\n")
    return value, (messages + process.stderr).strip()


@pytest.mark.parametrize(
    "user",
    [
        pytest.param("host", id="root"),
        pytest.param("stranger", id="user-1234", marks=pytest.mark.needs("image")),
    ],
)
def test_vim_starts_silently(request, user):
    _, messages = ask_vim(request.getfixturevalue(user), "0")
    assert not messages, f"vim said: {messages}"


@pytest.mark.shipped_dotfiles
def test_vim_reads_before_first_and_after_last(host):
    home = host.check_output("mktemp -d")
    host.check_output("cp ~/.vimrc %s", home)
    for name, text in {
        "before": "let g:before = [&compatible, &shiftwidth]",
        "after": "let g:after = &shiftwidth | set shiftwidth=3",
    }.items():
        host.check_output("echo %s >%s", text, f"{home}/.vimrc.{name}")
    seen, _ = ask_vim(host, "[get(g:, 'before'), get(g:, 'after'), &shiftwidth]", home=home)
    assert seen == "[[0, 8], 4, 3]", f"~/.vimrc.before and .after are not honoured: {seen}"


@pytest.mark.shipped_dotfiles
def test_vim_knows_cuda_and_python(stranger):
    for file, expected in {"a.cuh": "['cuda', 2, 1]", "a.py": "['python', 4, 1]"}.items():
        seen, _ = ask_vim(stranger, "[&filetype, &shiftwidth, &expandtab]", file)
        assert seen == expected, f"for {file}, file type, indent and expandtab are {seen}"
