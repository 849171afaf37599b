"""The examples in docs/packages.md, with the test's own mirror in place of each address."""

import re

from doubles.repository import Deb, wheel
from harness import SOURCE, write_tree

PAGE = (SOURCE / "docs/packages.md").read_text()
EXAMPLES = dict(re.findall(r"^```([^\n]+)\n(.*?)^```", PAGE, re.M | re.S))


def test_the_settings_and_requirements_work(bench, mirror):
    mirror.publish([Deb("python3-numpy"), Deb("gcc")])
    mirror.publish([], root="debian-security", suite="trixie-security")
    mirror.publish([Deb("libc6-dev")], root="lab", suite="stable")
    mirror.add_wheels(wheel("requests", "2.32"), wheel("six", "1.17.0"))
    config = EXAMPLES["cfg config"].replace("apt.example.org", "apt.example.org/lab")
    config = re.sub(r"https://\w+\.example\.org", mirror.url, config)
    config = config.replace("{\n", f'{{ keyring = "{mirror.key.keyring}"; snapshot = "";\n', 1)
    bench.labrun.configure(config).with_name("lab.asc").write_text(mirror.key.armoured.read_text())
    with (bench.folder / "e/experiment.cfg").open("a") as file:
        file.write(EXAMPLES["cfg experiment"])
    write_tree(bench.folder, {"e/requirements.txt": EXAMPLES["requirements"]})
    assert set(bench.versions()) == {"python3-numpy", "gcc", "libc6-dev"}
    assert [name.split("-")[0] for name in bench.wheels()] == ["requests", "six"]


def test_the_command_works(labrun, tmp_path):
    write_tree(tmp_path, {"two-sum/task.md": "A task.\n"})
    assert labrun(*EXAMPLES["sh"].split()[1:]).stdout.endswith("  two-sum.iso\n")


def test_every_setting_is_described():
    source = (SOURCE / "runner/packages/origins.c").read_text()
    names = re.findall(r'\.name = "(\w+)"', source)
    assert names and [name for name in names if f"`{name}`" not in PAGE] == []
