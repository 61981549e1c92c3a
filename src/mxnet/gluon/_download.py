"""Fetching files, only ever at the user's request."""

import hashlib
import os
import ssl
import tempfile
import uuid
import warnings
import zipfile
import zlib
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

from reglue import __version__
from reglue.core import settings
from reglue.core.checks import one_of, require
from reglue.core.errors import MXNetError, entry_point
from reglue.core.progress import bar_class

StrPath = str | os.PathLike[str]
_DEFAULT_REPO = "https://apache-mxnet.s3-accelerate.dualstack.amazonaws.com/"
_TIMEOUT_SECONDS = 30
_CHUNK_BYTES = 2**18


class DownloadError(MXNetError, OSError):
    """A file could not be fetched, or was not the one expected."""


def _get_repo_url() -> str:
    """Where models and datasets come from: ``MXNET_GLUON_REPO``, or else MXNet's own repository."""
    return (settings.GLUON_REPO.get() or _DEFAULT_REPO).removesuffix("/") + "/"


def _get_repo_file_url(namespace: str, filename: str) -> str:
    """The address of a file in the repository."""
    return f"{_get_repo_url()}{namespace}/{filename}"


def check_sha1(filename: StrPath, sha1_hash: str) -> bool:
    """Tell whether the file has this SHA-1 digest."""
    with open(filename, "rb") as file:
        return hashlib.file_digest(file, "sha1").hexdigest() == sha1_hash


def replace_file(src: StrPath, dst: StrPath) -> None:
    """Move ``src`` over ``dst`` in one step. If that fails, ``src`` is removed."""
    try:
        os.replace(src, dst)
    finally:
        Path(src).unlink(missing_ok=True)


@entry_point
def download(
    url: str,
    path: StrPath | None = None,
    overwrite: bool = False,
    sha1_hash: str | None = None,
    retries: int = 5,
    verify_ssl: bool = True,
) -> str:
    """Fetch a file unless it is there already, and return its name. A failed download leaves no partial file.

    Args:
        url: An address that starts with "http:", "https:" or "file:".
        path: The file to write, or a directory that exists. None means the current directory.
        overwrite: Fetch it even if it is there.
        sha1_hash: The checksum, in hexadecimal, that it must have. A file with another is fetched again.
        retries: How many more times to try after a failure.
        verify_ssl: Whether to check the server's certificate.

    Example:
        >>> from pathlib import Path
        >>> _ = Path("source.txt").write_text("hello")
        >>> gluon.utils.download(Path("source.txt").resolve().as_uri(), "copy.txt")
        'copy.txt'
    """
    require(retries >= 0, f"retries must be at least 0, but it is {retries}.")
    one_of("the scheme of url", urlsplit(url).scheme, ("http", "https", "file"))
    name = url.rpartition("/")[2]
    target = name if path is None else os.path.expanduser(path)
    if path is not None and os.path.isdir(target):
        target = os.path.join(target, name)
    require(os.path.basename(target), f"{url} does not end in a file name. Give one in path.")
    if not verify_ssl:
        warnings.warn("verify_ssl is False, so the server's identity is not checked.", stacklevel=3)
    if not overwrite and os.path.exists(target) and (not sha1_hash or check_sha1(target, sha1_hash)):
        return target
    Path(target).parent.mkdir(parents=True, exist_ok=True)
    for _ in range(retries + 1):
        try:
            _fetch(url, target, sha1_hash, verify_ssl)
            return target
        except (OSError, HTTPException) as error:
            failure = error
        if isinstance(failure, HTTPError) and failure.code < 500 and failure.code not in (408, 429):
            break
    raise DownloadError(
        f"Could not download {url}: {getattr(failure, 'reason', failure)}.\n"
        f"  fix     If this machine is offline, fetch the file elsewhere and put it at {target}."
    ) from failure


def _fetch(url: str, target: str, sha1_hash: str | None, verify_ssl: bool) -> None:
    """One attempt. Nobody sees a part of the file under its final name."""
    context = None
    if not verify_ssl:
        context = ssl.create_default_context()
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    partial = Path(f"{target}.{uuid.uuid4().hex}.part")
    request = Request(url, headers={"User-Agent": f"reglue/{__version__}"})
    try:
        with urlopen(request, timeout=_TIMEOUT_SECONDS, context=context) as response, partial.open("wb") as file:
            size = int(response.headers.get("Content-Length", 0))
            with bar_class()(desc=os.path.basename(target), total=size or None, unit="B", unit_scale=True) as bar:
                while chunk := response.read(_CHUNK_BYTES):
                    bar.update(file.write(chunk))
            if file.tell() < size:
                raise OSError(f"the connection closed after {file.tell()} of {size} bytes")
        if sha1_hash and not check_sha1(partial, sha1_hash):
            raise OSError(f"what arrived does not have the SHA-1 checksum {sha1_hash}")
        os.replace(partial, target)
    finally:
        partial.unlink(missing_ok=True)


def cached_member(root: StrPath, name: str, sha1_hash: str, namespace: str, archive: str) -> str:
    """Return the path of the file ``name`` in ``root``. Unless it is there and sound, it comes from a zip archive.

    The archive is taken from ``root`` if it is there, and else from the repository. It is not kept.
    """
    folder = Path(root).expanduser()
    target, url = folder / name, _get_repo_file_url(namespace, archive)
    if target.exists() and check_sha1(target, sha1_hash):
        return str(target)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        source = folder / archive
        if not source.exists():
            try:
                source = Path(download(url, scratch))
            except DownloadError as error:
                problem = f"{target} is {'damaged' if target.exists() else 'not there'}. {str(error).splitlines()[0]}"
                fix = f"Put {name} or {archive} into {folder}, or set MXNET_GLUON_REPO to a mirror."
                raise DownloadError(f"{problem}\n  fix     {fix}") from error.__cause__
        _unpack(
            source, Path(scratch) / "files", name, sha1_hash, origin=url if source.parent != folder else str(source)
        )
        for file in (Path(scratch) / "files").iterdir():
            os.replace(file, folder / file.name)
    return str(target)


def _unpack(archive: Path, folder: Path, name: str, sha1_hash: str, origin: str) -> None:
    """Extract every file straight into ``folder``, whatever its path in the archive, and check the one we came for."""
    folder.mkdir()
    try:
        with zipfile.ZipFile(archive) as members:
            for member in members.infolist():
                member.filename = os.path.basename(member.filename)
                if member.filename.strip("."):
                    members.extract(member, folder)
    except (zipfile.BadZipFile, zlib.error) as error:
        raise DownloadError(f"{origin} is not a sound zip archive: {error}.") from None
    if not ((folder / name).exists() and check_sha1(folder / name, sha1_hash)):
        raise DownloadError(f"{origin} does not hold a file {name} with the SHA-1 checksum {sha1_hash}.")
