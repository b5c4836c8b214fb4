"""The images that the node runs, built with buildah and kept as archives until their sources change."""

import hashlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
ARCHIVES = ROOT / "build" / "images"
SOURCES = ("Dockerfile", "pyproject.toml", "constraints.txt", "README.md", "operator")
BUILD_ARGUMENTS = ("BASE_IMAGE", "PIP_INDEX_URL")

BUSYBOX = 'FROM scratch\nCOPY bin /bin\nENV PATH=/bin\nCMD ["sh"]\n'
PAUSE = 'FROM scratch\nCOPY bin /bin\nUSER 65535:65535\nENTRYPOINT ["/bin/sleep", "2147483647"]\n'


def muster(source, tag):
    """localhost/muster:TAG, from the Dockerfile of a source tree."""
    return archive(source, f"muster:{tag}")


def busybox():
    return from_busybox(BUSYBOX, "busybox:1")


def pause():
    return from_busybox(PAUSE, "pause:1")


def from_busybox(dockerfile, name):
    with tempfile.TemporaryDirectory() as folder:
        context = Path(folder)
        (context / "Dockerfile").write_text(dockerfile)
        (context / "bin").mkdir()
        program = shutil.copy(shutil.which("busybox"), context / "bin")
        for applet in set(subprocess.check_output([program, "--list"], text=True).split()) - {"busybox"}:
            (context / "bin" / applet).symlink_to("busybox")
        return archive(context, name)


def archive(context, name):
    given = [f"--build-arg={key}={os.environ[key]}" for key in BUILD_ARGUMENTS if key in os.environ]
    stem = name.replace(":", "-")
    path = ARCHIVES / f"{stem}-{digest(context, given)}.tar"
    if not path.exists():
        ARCHIVES.mkdir(parents=True, exist_ok=True)
        for stale in ARCHIVES.glob(f"{stem}-*"):
            stale.unlink()
        image, partial = f"localhost/e2e-{path.stem}", path.with_suffix(".partial")
        buildah("build", *given, f"--tag={image}", context)
        try:
            buildah("push", image, f"docker-archive:{partial}:localhost/{name}")
        finally:
            buildah("rmi", image)
        partial.rename(path)
    return path


def digest(context, arguments):
    paths = [path for name in SOURCES for path in (context / name, *sorted((context / name).rglob("*")))]
    total = hashlib.sha256(repr(arguments).encode())
    for path in paths:
        if path.is_file() and "__pycache__" not in path.parts:
            total.update(bytes(path.relative_to(context)) + path.read_bytes())
    return total.hexdigest()[:12]


def buildah(*arguments):
    defaults = {"STORAGE_DRIVER": "vfs", "BUILDAH_ISOLATION": "chroot"}
    subprocess.run(["buildah", *arguments], env=defaults | os.environ, check=True)
