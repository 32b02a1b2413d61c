from invoke import Context, task

from gpurig.cli import flags
from gpurig.cli.output import reported
from gpurig.findings import BadInput, has_errors


@task(
    auto_shortflags=False,
    help={
        "log": "A file with a program's output; - is standard input.",
        "local": "Examine this machine. The default.",
        "host": "Examine this machine over SSH, as in admin@box or admin@box:2222.",
        "key": "The private key for --host.",
        "image": "Examine this tag or archive, with the machine's GPUs passed in.",
        "python": "The target's Python, whose torch and TVM are examined. Default: from its PATH.",
        "json": flags.JSON,
    },
)
def doctor(
    context: Context,
    log: str | None = None,
    local: bool = False,
    host: str | None = None,
    key: str | None = None,
    image: str | None = None,
    python: str | None = None,
    json: bool = False,
) -> None:
    """Name the root cause of a GPU fault, on a live target or from a log."""
    with reported(json) as result:
        subjects = [it for it in (log, local or None, host, image) if it is not None]
        if len(subjects) > 1 or (key and not host) or (python and log):
            problem = "doctor examines one thing: --log, --local, --host or --image."
            remedy = "Give one. --key goes with --host, and --python with any but --log."
            raise BadInput.of("bad-flag", problem, remedy)
        if log is not None:
            from gpurig.doctor.logs.diagnose import diagnose_file

            diagnosis = diagnose_file(log)
        elif context.config.run.dry:
            result.lines.append(f"Would examine {host or image or 'this machine'}.")
            return
        else:
            from gpurig.cli.progress import TerminalProgress
            from gpurig.doctor.live.diagnose import diagnose_target
            from gpurig.target.choice import TargetChoice

            with TargetChoice(image, host, key).opened(TerminalProgress()) as target:
                diagnosis = diagnose_target(target, python)
        result.findings += diagnosis.findings
        result.fields["found"] = diagnosis.found
        result.lines += [f"{name}: {value}" for name, value in diagnosis.found.items()]
        if has_errors(diagnosis.findings):
            result.lines.append(f"Likeliest cause: {diagnosis.findings[0].code}.")
        else:
            result.lines.append("No fault of the environment was found.")
