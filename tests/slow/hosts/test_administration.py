"""Switching, rolling back, drift, modules and removal, with a tiny spec."""

import pytest

from tests.support.hosts import host_image
from tests.support.provisioning import READY, SITE, SPEC, with_tiny_archive

FILES = "find /opt/gpurig /usr/local/cuda -type f -exec sha256sum {} + | sort"
# The package `small` makes an account and deletes a file, which apt cannot undo.
FIRST = SPEC.replace("small", "libsmall")
LATER = SPEC.replace("10.2", "10.1").replace("tree", "leaf").replace("small", "other")
MODULES = "apt-get -qq install --no-install-recommends environment-modules\n"
# dpkg and shadow keep the last state of their own files under these names.
BACKUPS = ("-old", "passwd-", "shadow-", "group-", "subuid-", "subgid-")


@pytest.fixture(scope="module")
def image(engine, tiny_mirrors):
    with host_image(engine, with_tiny_archive(tiny_mirrors) + READY + MODULES) as made:
        yield made


@pytest.fixture
def tiny(tiny):
    tiny.edit(FIRST)
    return tiny


def codes(ran):
    return [finding["code"] for finding in ran.json["findings"]]


def differences(before, after):
    return sorted(it for it in before ^ after if not any(name in it for name in BACKUPS))


def test_job_keeps_its_files_through_a_switch_and_rollback_undoes_it(tiny, host):
    assert tiny.run(host, "--rollback").errors[0]["code"] == "no-previous-environment"
    tiny.changes(host)
    assert tiny.run(host, "--rollback").errors[0]["code"] == "no-previous-environment"
    first = host.run(FILES)
    job = "import mmap, os, time; f = open('/opt/gpurig/bin/tree'); "
    job += "m = mmap.mmap(f.fileno(), 0, prot=mmap.PROT_READ); os.chdir('/opt/gpurig/bin'); "
    job += "open('/tmp/job', 'w').write(str(os.getpid())); time.sleep(999)"
    host.run(f'python3 -c "{job}" >/dev/null 2>&1 &')

    tiny.edit(LATER)
    assert "jobs-running" in codes(tiny.run(host).succeeded())
    assert host.ssh("echo $CUDA_VERSION; other; command -v tree libsmall || :") == (
        "10.1.243\nother 1.0\n"
    )
    assert host.run("head -n 1 /proc/$(cat /tmp/job)/cwd/tree") == "#!/opt/gpurig/bin/python\n"
    second, before = host.run(FILES), host.snapshot()
    assert tiny.changes(host, "--rollback", "--check")
    assert host.snapshot() == before

    assert "Unpack" not in tiny.run(host, "--rollback").succeeded().stderr
    assert host.run(FILES) == first
    assert (
        host.ssh("echo $CUDA_VERSION; libsmall; command -v other || :") == "10.2.89\nlibsmall 1.0\n"
    )
    tiny.changes(host, "--rollback")
    assert host.run(FILES) == second
    assert tiny.changes(host) == 0


def test_check_names_drift_and_a_run_repairs_it(tiny, host):
    tiny.changes(host)
    whole, leaf = host.run(FILES), f"{SITE}/leaf/__init__.py"
    host.run(f"sed -i s/1.0/6.6/ {leaf}; touch -r /opt/gpurig/bin/python {leaf}")
    host.run("rm /usr/local/cuda/version.txt /etc/profile.d/gpurig.sh; touch /opt/gpurig/extra")
    before = host.snapshot()
    ran = tiny.run(host, "--check").succeeded()
    assert set(ran.json["hosts"][0]["drift"]) == {
        f"{leaf} was changed",
        "/usr/local/cuda/version.txt is missing",
        "/etc/profile.d/gpurig.sh is missing",
        "/opt/gpurig/extra was added",
    }
    assert ("drift" in codes(ran), host.snapshot()) == (True, before)
    assert tiny.changes(host)
    assert host.run(FILES) == whole
    [after] = tiny.run(host, "--check").succeeded().json["hosts"]
    assert (after["changed"], after["drift"]) == (0, [])


def test_removal_leaves_the_disk_as_it_was(tiny, host):
    host.run("echo mine >~/.inputrc; echo '1 1 1 1 1 true' | crontab -", user="admin")
    host.run("echo THEIRS=1 >>/etc/environment")
    crontab, bare = host.run("crontab -u admin -l"), host.listing()
    tiny.edit(f"{FIRST}user: alice\n")
    tiny.changes(host)
    tiny.edit(f"{LATER}user: alice\n")
    tiny.changes(host)
    before = host.snapshot()
    assert tiny.changes(host, "--remove", "--remove-packages", "--check")
    assert host.snapshot() == before

    assert tiny.changes(host, "--remove")
    assert host.ssh("other; echo $CUDA_HOME; cat .inputrc") == "other 1.0\n\nmine\n"
    assert tiny.changes(host, "--remove", "--remove-packages")
    assert host.run("crontab -u admin -l") == crontab
    # cron writes the time of the last edit into its own copy.
    assert [it for it in differences(bare, host.listing()) if "crontabs/admin" not in it] == []
    assert tiny.changes(host, "--remove", "--remove-packages") == 0


def test_removal_keeps_what_users_made(tiny, host):
    tiny.edit(f"{FIRST}user: alice\n")
    tiny.changes(host)
    host.run("echo a >/opt/gpurig/notes; echo b >/home/alice/data; echo c >/home/admin/.inputrc")
    assert codes(tiny.run(host, "--remove").succeeded()).count("files-kept") == 3
    assert host.run("cat /opt/gpurig/notes /home/alice/data /home/admin/.inputrc") == "a\nb\nc\n"
    assert host.run("find /opt -mindepth 1") == "/opt/gpurig\n/opt/gpurig/notes\n"


def test_each_prefix_has_a_module(tiny, host):
    odd = 'a $b [c] "d" {e'
    bare = host.listing()
    specs = [f"{FIRST}prefix: /srv/one\nenv: {{ODD: '{odd}'}}\n", f"{LATER}prefix: /srv/two\n"]
    for spec in specs:
        tiny.edit(spec)
        tiny.changes(host)
    assert tiny.changes(host) == 0
    said = host.ssh(
        ". /etc/profile.d/modules.sh; module load gpurig/one; printenv ODD CUDA_VERSION; "
        "module switch gpurig/two; printenv CUDA_VERSION; command -v python; "
        "module unload gpurig; echo $CUDA_HOME$ODD"
    )
    assert said.splitlines() == [odd, "10.2.89", "10.1.243", "/srv/two/bin/python", ""]
    for spec in specs:
        tiny.edit(spec)
        tiny.changes(host, "--remove", "--remove-packages")
    assert differences(bare, host.listing()) == []
