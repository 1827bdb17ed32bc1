"""Opening input files, and writing outputs so that a failure leaves the previous file intact."""

import bz2
import codecs
import errno
import gzip
import io
import lzma
import os
import secrets
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, cast

from w2v_xp.errors import MissingExtraError, OptionError

type PathLike = str | os.PathLike[str]

DEFAULT_ENCODING = "utf-8"
STANDARD_INPUT = "-"
_OPTIONAL_COMPRESSIONS = (".zst", ".lz4")  # every Python has the others
COMPRESSION_SUFFIXES = (".gz", ".bz2", ".xz", *_OPTIONAL_COMPRESSIONS)
COMPRESSIONS = {b"\x1f\x8b": gzip, b"BZh": bz2, b"\xfd7zXZ": lzma}  # by magic bytes
_ZSTD_ERROR: type[Exception] = OSError
with suppress(ImportError):  # Python can be built without it
    from compression import zstd

    COMPRESSIONS[b"\x28\xb5\x2f\xfd"], _ZSTD_ERROR = zstd, zstd.ZstdError
READ_ERRORS = (OSError, EOFError, lzma.LZMAError, zlib.error, _ZSTD_ERROR)


def check_encoding(encoding: str) -> str:
    """Return the canonical name of a text encoding."""
    try:
        io.TextIOWrapper(io.BytesIO(), encoding)
    except LookupError:
        raise OptionError(f"unknown encoding {encoding!r}: try utf-8 or cp1252") from None
    return codecs.lookup(encoding).name


def is_compressed(path: PathLike) -> bool:
    return os.fspath(path).lower().endswith(COMPRESSION_SUFFIXES)


def is_remote(path: PathLike) -> bool:
    return "://" in _to_local_path(path)


def _to_local_path(path: PathLike) -> str:
    return os.path.expanduser(os.fspath(path).removeprefix("file://"))


def get_format_suffix(path: PathLike) -> str:
    """Return the suffix that identifies the format: `.txt` for both `v.txt` and `v.TXT.gz`."""
    name = Path(os.fspath(path).lower())
    return (name.with_suffix("") if is_compressed(name) else name).suffix


def _get_compression(path: PathLike) -> str:
    """Return smart_open's name for the compression of `path`, if its package is installed."""
    suffix = "." + os.fspath(path).lower().rpartition(".")[2]
    if suffix in _OPTIONAL_COMPRESSIONS:
        from smart_open import compression

        try:
            if suffix not in compression.get_supported_extensions():
                raise ImportError(f"this smart_open does not support {suffix}")
            compression.compression_wrapper(io.BytesIO(), "wb", suffix).close()
        except ImportError as error:
            raise MissingExtraError(
                f"cannot open {path} ({error}): pip install --upgrade 'smart_open[{suffix[1:]}]', "
                "or use .gz, .bz2 or .xz"
            ) from None
    return suffix if is_compressed(path) else "disable"


def open_file(path: PathLike, mode: str = "rb", **options: str | None) -> IO[Any]:
    """Open a file or URL, through the compression that its suffix names."""
    if not (is_remote(path) or is_compressed(path) or options):
        return open(_to_local_path(path), mode)
    import smart_open  # slow to import, and slower with each cloud package that it finds

    keywords: dict[str, Any] = {"compression": _get_compression(path)} | options
    try:
        return smart_open.open(os.fspath(path), mode, **keywords)
    except (ImportError, NotImplementedError) as error:  # the URL's scheme needs a package
        raise MissingExtraError(f"cannot open {path}: {error}") from None


def get_file_id(path: PathLike) -> object:
    """Return a value that is equal for two paths to one file, whether or not it exists yet."""
    if os.path.isfile(local_path := _to_local_path(path)):
        status = os.stat(local_path)
        return status.st_dev, status.st_ino
    return os.path.normcase(os.path.realpath(local_path))


def get_stdin_file_id() -> object:
    """Return the `get_file_id` of the file that standard input is redirected from."""
    status = os.fstat(0)
    return status.st_dev, status.st_ino


def _is_special_file(path: PathLike) -> bool:
    """Whether `path` is a pipe or a device, which must be written to and never replaced."""
    target = Path(_to_local_path(path))
    return target.exists() and not target.is_file() and not target.is_dir()


def _create_sibling(path: PathLike) -> tuple[Path, Path]:
    """Return `path` with links resolved, and a new empty file beside it with the same suffix."""
    target = Path(os.path.realpath(_to_local_path(path)))
    temporary = target.with_name(f".partial-{secrets.token_hex(4)}{Path(path).suffix}")
    try:
        if target.is_dir():
            raise OSError(errno.EISDIR, "it is a directory")
        if target.exists() and not os.access(target, os.W_OK):
            raise OSError(errno.EACCES, "it is read-only")
        temporary.touch(exist_ok=False)
    except OSError as error:
        cause = "its directory does not exist" if error.errno == errno.ENOENT else error.strerror
        raise OSError(error.errno, f"cannot write {path} ({cause}): choose another path") from None
    if target.exists():
        shutil.copymode(target, temporary)
    return target, temporary


def _check_url_scheme(url: PathLike) -> None:
    from smart_open import transport

    if (scheme := os.fspath(url).partition("://")[0].lower()) in {"http", "https"}:
        raise OptionError(f"cannot write {url}: {scheme} URLs are read-only; use a local path")
    try:
        transport.get_transport(scheme)
    except (ImportError, NotImplementedError) as error:
        raise MissingExtraError(f"cannot write {url}: {error}") from None


def check_writable(path: PathLike) -> None:
    """Raise before training the error that writing `path` would raise after it."""
    _get_compression(path)
    if is_remote(path):
        _check_url_scheme(path)
    elif not _is_special_file(path):
        _create_sibling(path)[1].unlink()


def stage_output(path: PathLike) -> AbstractContextManager[Path]:
    """Provide a temporary path, whose content goes to `path` only if the block succeeds."""
    is_replaceable = not (is_remote(path) or _is_special_file(path))
    return _stage_and_rename(path) if is_replaceable else _stage_and_copy(path)


@contextmanager
def _stage_and_rename(path: PathLike) -> Iterator[Path]:
    target, temporary = _create_sibling(path)
    try:
        permissions = temporary.stat().st_mode
        yield temporary
        temporary.chmod(permissions)  # the writer may have recreated the file
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        if str(error.strerror).startswith("cannot write"):  # from a nested output
            raise
        cause = error.strerror or error
        raise OSError(error.errno, f"cannot write {path} ({cause}); it is unchanged") from None
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def _stage_and_copy(path: PathLike) -> Iterator[Path]:
    check_writable(path)
    with ExitStack() as cleanup:
        directory = tempfile.mkdtemp()
        cleanup.callback(shutil.rmtree, directory, ignore_errors=True)
        yield (temporary := Path(directory, "output" + "".join(Path(path).suffixes[-2:])))
        try:
            with temporary.open("rb") as source, open_file(path, "wb", compression="disable") as to:
                shutil.copyfileobj(source, to)
        except Exception as error:  # each cloud package has its own exception types
            if not is_remote(path):
                raise
            cleanup.pop_all()
            message = f"cannot write {path} ({error}); the output is saved as {temporary}"
            raise OSError(errno.EIO, message) from error


@contextmanager
def open_output(path: PathLike, append: bool = False) -> Iterator[IO[bytes]]:
    """Open a binary output, compressed as its suffix says. It is staged unless it is streamed."""
    compression = _get_compression(path)
    with ExitStack() as stack:
        if not (append or _is_special_file(path)):
            path = stack.enter_context(stage_output(path))
        mode = "ab" if append else "wb"
        if compression != ".gz":
            yield stack.enter_context(open_file(path, mode))
            return
        file = stack.enter_context(open_file(path, mode, compression="disable"))
        # No name and no timestamp in the header, so that equal content gives equal bytes.
        compressor = cast(io.RawIOBase, gzip.GzipFile("", mode, fileobj=file, mtime=0))
        yield stack.enter_context(io.BufferedWriter(compressor))
