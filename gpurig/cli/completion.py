"""Tab completion, behind Invoke's flags --complete and --print-completion-script.

Invoke's completion is replaced because it cannot complete a flag's value, and fails on an open
quote or when the program is run by its path.
"""

from collections.abc import Sequence

from invoke import Collection

_SCRIPTS = {
    "bash": """\
_gpurig() {
    local program=${1/#\\~/$HOME} candidate
    COMPREPLY=()
    while IFS= read -r candidate; do
        [[ $candidate == "$2"* ]] && COMPREPLY+=("$candidate")
    done < <("$program" --complete -- "${COMP_WORDS[@]:0:COMP_CWORD}" "$2")
}
complete -F _gpurig -o default gpurig
""",
    "zsh": """\
_gpurig() {
    compadd -- ${(f)"$(${~words[1]} --complete -- "${(@)words[1,CURRENT]}")"} || _files
}
(( $+functions[compdef] )) || { autoload -Uz compinit && compinit }
compdef _gpurig gpurig
""",
    "fish": """\
function __gpurig_candidates
    set --local current (commandline --current-token)
    gpurig --complete -- (commandline --tokenize --current-process --cut-at-cursor) "$current"
end
complete --command gpurig --arguments '(__gpurig_candidates)'
""",
}
_CORE_FLAGS = ["--dry", "--help", "--list", "--print-completion-script", "--version"]


def answer(arguments: Sequence[str], tasks: Collection) -> str | None:
    """Return the script or the candidates that the arguments ask for, or None if they do not."""
    match arguments:
        case ["--print-completion-script", shell] if shell in _SCRIPTS:
            return _SCRIPTS[shell]
        case ["--complete", "--", _, *words]:
            return "".join(f"{candidate}\n" for candidate in _candidates(words, tasks))
    return None


def _candidates(words: list[str], tasks: Collection) -> list[str]:
    """Return the candidates for the last word. The shell filters them, or offers file names."""
    *before, current = [word for word in words if word != "="] or [""]  # bash splits at =.
    previous = before[-1] if before else ""
    contexts = {context.name: context for context in tasks.to_contexts()}
    context = next((contexts[word] for word in before if word in contexts), None)
    if previous == "--print-completion-script":
        return list(_SCRIPTS)
    if context is None:
        return _CORE_FLAGS if current.startswith("-") else sorted(tasks.task_names)
    if previous in context.flags and context.flags[previous].takes_value:
        return _values(previous)
    return [*sorted(context.flag_names()), "--help"]


def _values(flag: str) -> list[str]:
    if flag == "--spec":
        from gpurig.spec.locate import shipped_specs

        return list(shipped_specs())
    return {
        "--sandbox": ["docker", "chroot"],
        "--device": ["gpu", "cpu"],
        "--format": ["devcontainer", "compose", "conda", "requirements"],
    }.get(flag, [])
