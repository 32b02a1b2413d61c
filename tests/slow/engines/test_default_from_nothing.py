"""The real default image, built twice from an empty cache."""

import shutil

from gpurig import shipped
from tests.support import reproducing
from tests.support.running import NO_ENGINE, gpurig, needs_root


@needs_root
def test_default_image_is_reproducible_and_verified_in_both_sandboxes(new_tag, tmp_path):
    project = tmp_path / "project"
    project.mkdir()
    shutil.copy(shipped.DEFAULT_SPEC, project / "gpurig.yaml")
    shutil.copy(shipped.DEFAULT_SPEC.with_suffix(".lock"), project / "gpurig.lock")
    with reproducing.folder_for_anyone() as folder:
        first = reproducing.build_in_docker_without_root(project, folder, new_tag(), verify=True)
        _, archive = reproducing.build_in_a_chroot_on_another_day(project, tmp_path)
        reproducing.assert_same_image(folder / "project/image.tar", archive)
    in_chroot = gpurig("verify", "--image", archive, "--json", env=NO_ENGINE).succeeded()
    assert first.json["passed"] >= in_chroot.json["passed"] > 30
