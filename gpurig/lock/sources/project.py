"""Pins a project's sources, files and base image, and restores them to the store."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from urllib.parse import unquote

from gpurig.credentials import redact, without_credentials
from gpurig.findings import GpurigError, ToolFailed
from gpurig.lock.model import Archive, Base, Lock
from gpurig.lock.pypi import index_addresses, require_hash
from gpurig.lock.sources import files
from gpurig.lock.sources.archives import archive_pin, safe_name, store_file, store_tar
from gpurig.lock.sources.base_image import pin_base
from gpurig.lock.sources.git import pin_repository
from gpurig.lock.uv import Uv
from gpurig.spec.addresses import expanded, is_address, secrets_in
from gpurig.spec.load import path_in_spec
from gpurig.spec.local_paths import listed_files, local_sources, origin_of
from gpurig.spec.model import Spec, Step
from gpurig.spec.project import Project
from gpurig.spec.requirement_lines import Line
from gpurig.spec.requirements import Requirements
from gpurig.store.store import Store, file_sha256


@dataclass(frozen=True)
class ProjectSources:
    """What the resolver needs from a project beyond its spec."""

    project: Project
    store: Store
    # The lock whose files are to be packed again. Without one, they are packed for a new lock.
    lock: Lock | None = field(default=None, kw_only=True)

    @property
    def settled(self) -> Spec:
        """The spec, with the framework versions that its requirements ask for."""
        return self.project.effective_spec or self.project.spec

    @property
    def requirements(self) -> Requirements:
        return self.project.requirements

    @cached_property
    def inputs(self) -> dict[str, str]:
        return files.local_inputs(self.project)

    @property
    def empty_folders(self) -> tuple[str, ...]:
        return files.empty_folders(self.project)

    def pin_line(self, line: Line, earlier: Sequence[Archive]) -> Archive:
        """Pin a requirement's address or path, reusing an `earlier` pin where one matches."""
        origin = files.line_origin(self.project, line)
        address = line.address or f"./{origin}"
        return self._pin(address, line.name, next(iter(line.hashes[:1]), None), earlier)

    def pin_step(self, step: Step, earlier: Sequence[Archive]) -> Archive | None:
        """Pin a step's source, or return None if it has none."""
        address = (
            f"git+{step.git}{f'@{step.ref}' if step.ref else ''}" if step.git else step.archive
        )
        if not (address := address or step.path):
            return None
        if not is_address(address):
            path = path_in_spec(address, self.project.spec_path.parent)
            address = f"./{origin_of(self.project, path)}"
        pin = self._pin(address, step.name, step.sha256, earlier)
        require_hash(pin, [step.sha256] if step.sha256 else [])
        return pin

    def pin_files(self) -> Archive | None:
        """Pin the project's files as one tar, or return None if the spec lists none."""
        if not listed_files(self.project):
            return None
        entries = files.project_entries(self.project, self.lock)
        return store_tar(entries, "project", files.FILES, self.store)

    def pin_base(self, earlier: Base | None) -> Base | None:
        """Pin the spec's base image, keeping the `earlier` pin if its name is unchanged."""
        base = self.project.spec.base
        if base is None or (earlier and earlier.origin == base):
            return earlier if base else None
        return pin_base(base, self.project.spec_path.parent, self.store)

    def place_of(self, line: Line) -> str:
        """Return where an editable requirement lies in the image's project folder."""
        assert line.path
        return listed_files(self.project)[line.path]

    def restore(self, lock: Lock) -> None:
        """Put into the store the pinned files that only the project can locate.

        Offline, only files on this machine are restored.
        """
        pins = {it.sha256: it for _, it in lock.pins() if isinstance(it, Archive)}.values()
        for pin in pins:
            if pin.origin and (
                not self.store.offline or pin.origin.startswith(("./", files.FILES))
            ):
                replace(self, lock=lock)._restore(pin)
        if self.requirements.indexes and not self.store.offline:
            locate = partial(index_addresses, uv=Uv(lock.python, indexes=self.requirements.indexes))
            absent = [it for it in pins if not it.origin and not self.store.path(it).exists()]
            self.store.ensure(absent, locate)

    @contextmanager
    def secrets_hidden(self) -> Iterator[None]:
        """Mask the secrets of the requirements' addresses in any error that the block raises."""
        found = self.requirements
        addresses = [*(it.address for it in found.indexes), *(it.address for it in found.lines)]
        try:
            yield
        except GpurigError as error:
            findings = error.findings
            for secret in (it for address in addresses for it in secrets_in(address or "")):
                findings = tuple(
                    replace(it, problem=it.problem.replace(secret, "****")) for it in findings
                )
            raise type(error)(*findings) from None

    def _pin(
        self, address: str, name: str | None, sha256: str | None, earlier: Sequence[Archive]
    ) -> Archive:
        """Pin an address or a path. A remote one keeps its pin, and moves only on --upgrade."""
        kept = (
            it
            for it in earlier
            if it.origin == without_credentials(address) and is_address(address)
        )
        if old := next((it for it in kept if sha256 in (None, it.sha256)), None):
            self._restore(old)
            pin = archive_pin(
                old.name, old.file, old.size, old.sha256, without_credentials(address)
            )
            version = (old.commit or old.sha256)[:12]
            return pin.model_copy(update={"commit": old.commit, "version": version})
        return self._fetch(address, name, sha256, None)

    def _fetch(
        self, address: str, name: str | None, sha256: str | None, commit: str | None
    ) -> Archive:
        if address.startswith("git+"):
            return pin_repository(address, name, self.project.spec.as_of, self.store, commit)
        if is_address(address):
            file = safe_name(
                unquote(without_credentials(address).partition("#")[0].rpartition("/")[2])
            )
            sha256, size = self.store.adopt(file, expanded(address), sha256)
            return archive_pin(name or file, file, size, sha256, without_credentials(address))
        path = local_sources(self.project)[address]
        if not path.is_dir():
            return store_file(path, name or path.name, address, self.store)
        entries = files.folder_entries(self.project, path, self.lock)
        return store_tar(entries, name or "project", address, self.store)

    def _restore(self, pin: Archive) -> None:
        path = self.store.path(pin)
        if path.is_file() and file_sha256(path) == pin.sha256:
            return
        if isinstance(pin, Base):
            now: Archive | None = pin_base(
                str(pin.origin), self.project.spec_path.parent, self.store, pin
            )
        elif pin.origin == files.FILES:
            now = self.pin_files()
        else:
            addresses = [it.address for it in self.requirements.lines]
            addresses += [it.archive for it in self.project.spec.steps]
            address = next(
                (it for it in addresses if it and without_credentials(it) == pin.origin), pin.origin
            )
            now = self._fetch(str(address), pin.name, pin.sha256, pin.commit)
        if now is None or now.sha256 != pin.sha256:
            origin = redact(str(pin.origin))
            problem = f"{origin} no longer gives what the lock pins as {pin.name} {pin.version}."
            remedy = "Bring that back, or accept the change with `gpurig lock --upgrade`."
            raise ToolFailed.of("source-changed", problem, remedy)
