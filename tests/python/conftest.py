"""The tests run the binary that `ROCOUNT_TOP_BINARY` names, or else the installed wheel's."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from rocount_top import _process

REPOSITORY = Path(__file__).parents[2]
RECORDINGS = REPOSITORY / "tests/h100/planted/recordings"
BINARY = os.environ.get("ROCOUNT_TOP_BINARY") or _process._installed_binary()


@pytest.fixture(autouse=True)
def no_config(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"{content}\n")


@pytest.fixture
def node(tmp_path):
    """The root of a machine with this one's processes, and an MI300X that is 40% busy at 120 W."""
    root = tmp_path / "node"
    device = root / "sys/devices/pci0000:05/0000:05:00.0"
    files = {
        "uevent": "DRIVER=amdgpu\nPCI_ID=1002:74A1\nPCI_SLOT_NAME=0000:05:00.0",
        "product_name": "<b>MI300X</b>",
        "gpu_busy_percent": 40,
        "mem_busy_percent": 20,
        "mem_info_vram_used": 1 << 30,
        "mem_info_vram_total": 16 << 30,
        "power/runtime_status": "active",
        "hwmon/hwmon3/power1_input": 120_000_000,
    }
    for name, content in files.items():
        write(device / name, content)
    (root / "sys/class/drm").mkdir(parents=True)
    for name in ["card0", "renderD128"]:
        (device / "drm" / name).mkdir(parents=True)
        (device / "drm" / name / "device").symlink_to(device)
        (root / "sys/class/drm" / name).symlink_to(device / "drm" / name)

    kfd = root / "sys/class/kfd/kfd"
    write(kfd / "topology/nodes/0/properties", "cpu_cores_count 8\nsimd_count 0")
    gpu = "simd_count 1216\nsimd_per_cu 4\nnum_xcc 8\ngfx_target_version 90402\n"
    write(kfd / "topology/nodes/1/properties", gpu + "location_id 1280\ndrm_render_minor 128")
    write(kfd / "topology/nodes/1/gpu_id", 1280)
    write(kfd / f"proc/{os.getpid()}/vram_1280", 1 << 30)
    write(kfd / f"proc/{os.getpid()}/queues/0/gpuid", 1280)
    write(root / "dev/kfd", "")
    (root / "proc").symlink_to("/proc")
    with (root / "dev/kfd").open():
        yield root


def wait_until(is_so):
    deadline = time.monotonic() + 30
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def running(marker):
    """The pids of the runs of the binary that have `marker` on their command line."""
    pids = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            is_ours = (process / "comm").read_text().startswith("rocount")
            if is_ours and marker.encode() in (process / "cmdline").read_bytes():
                pids.append(int(process.name))
        except OSError:
            continue
    return pids


def start_script(code, **options):
    return subprocess.Popen([sys.executable, "-c", f"import rocount_top\n{code}"], **options)
