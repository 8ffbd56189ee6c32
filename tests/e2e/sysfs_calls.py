"""Look at the device's sysfs through Python's os and glob, and through libc itself."""
import ctypes
import glob
import os
import pathlib
import stat

CLASS = "/sys/class/infiniband"
DEVICE = CLASS + "/softnic0"
PORT = DEVICE + "/ports/1"
libc = ctypes.CDLL(None)


class Dirent(ctypes.Structure):
    _fields_ = [("head", ctypes.c_char * 19), ("name", ctypes.c_char * 256)]


class Glob(ctypes.Structure):
    _fields_ = [
        ("count", ctypes.c_size_t),
        ("paths", ctypes.POINTER(ctypes.c_char_p)),
        ("rest", ctypes.c_void_p * 7),
    ]


def check_paths():
    assert os.listdir(CLASS) == ["softnic0"]
    assert os.listdir(DEVICE + "/device/net") == ["lo"]
    assert os.path.islink(DEVICE + "/device/net/lo")
    assert os.path.isdir(PORT) and os.path.isfile(PORT + "/state")
    assert not os.path.exists(DEVICE + "/ports/2")
    assert os.access(PORT + "/state", os.R_OK) and not os.access(PORT + "/state", os.W_OK)
    assert os.path.realpath(PORT + "/../..", strict=True) == DEVICE
    assert glob.glob(CLASS + "/*/ports/*/state") == [PORT + "/state"]
    assert [p.read_text() for p in pathlib.Path(CLASS).rglob("link_layer")] == ["Ethernet\n"]
    assert [e.name for e in os.scandir(DEVICE) if e.is_dir()] == ["device", "ports"]


def check_descriptors():
    folder = os.open(PORT, os.O_RDONLY | os.O_DIRECTORY)
    copy = os.dup(folder)
    os.close(folder)
    assert stat.S_ISDIR(os.fstat(copy).st_mode)
    assert os.listdir(copy) == os.listdir(copy) == os.listdir(PORT)
    file = os.open("pkeys/0", os.O_RDONLY, dir_fd=copy)
    assert os.read(file, 100) == b"0xffff\n"
    assert os.path.samestat(os.fstat(file), os.stat(PORT + "/pkeys/0"))
    os.close(file)
    os.close(copy)


def check_walks_leak_nothing():
    before = os.listdir("/proc/self/fd")
    for _ in range(30):
        assert [w[:3] for w in os.fwalk(DEVICE + "/ports")] == list(os.walk(DEVICE + "/ports"))
    assert os.listdir("/proc/self/fd") == before


def check_libc():
    entries = ctypes.POINTER(ctypes.POINTER(Dirent))()
    folder = (PORT + "/gid_attrs").encode()
    count = libc.scandir(folder, ctypes.byref(entries), None, libc.alphasort)
    assert [e.contents.name for e in entries[:count]] == [b".", b"..", b"ndevs", b"types"]

    found = Glob()
    assert libc.glob((CLASS + "/*/node_g*").encode(), 0, None, ctypes.byref(found)) == 0
    assert found.paths[: found.count] == [(DEVICE + "/node_guid").encode()]

    libc.realpath.restype = ctypes.c_char_p
    assert libc.realpath((PORT + "/../../device/").encode(), None) == (DEVICE + "/device").encode()
    assert libc.realpath(b"/proc/self/..", None) == b"/proc"


check_paths()
check_descriptors()
check_walks_leak_nothing()
check_libc()
print("ok")
