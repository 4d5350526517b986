"""Opening of input files, with parser errors translated to InputError."""

import csv
import errno
import traceback
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from astropy.io import fits
from astropy.utils.exceptions import AstropyWarning

from deconfuse.errors import InputError

_DATA_ERRORS = (OSError, EOFError, ValueError, csv.Error)
_PARSER_PACKAGES = (
    "astropy",
    "bs4",
    "gzip",
    "h5py",
    "lzma",
    "mocpy",
    "numpy",
    "pandas",
    "pyarrow",
    "yaml",
    "_compression",
)


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Raise an `InputError` that names `path` if its content cannot be parsed. Other exceptions propagate."""
    try:
        if not path.is_file():
            raise InputError(f"{path} is not a file. Paths are relative to {Path.cwd()}.")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", AstropyWarning)
            warnings.filterwarnings("error", message="File may have been truncated")
            yield
    except (InputError, MemoryError, ImportError):
        raise
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text or a known binary format. Save it as UTF-8.") from error
    except Exception as error:
        if isinstance(error, OSError) and error.errno == errno.ENOMEM:
            raise MemoryError(f"Cannot map {path} into memory.") from error
        if isinstance(error, PermissionError):
            raise InputError(f"{path} cannot be read: {error.strerror}.") from error
        if not (isinstance(error, _DATA_ERRORS) or _is_raised_by_parser(error)):
            raise
        raise InputError(f"{path} cannot be read; it may be cut off or corrupt. {error}") from error


def _is_raised_by_parser(error: Exception) -> bool:
    """Return whether a parsing library raised `error`. On corrupt data they also raise `KeyError` and the like."""
    *_, (innermost_frame, _) = traceback.walk_tb(error.__traceback__)
    return innermost_frame.f_globals.get("__name__", "").partition(".")[0] in _PARSER_PACKAGES


def open_fits(path: Path) -> fits.HDUList:
    """Open a FITS file, and refuse a truncated one, of which astropy would drop the last HDU."""
    with translate_read_errors(path), ExitStack() as on_failure:
        hdus = on_failure.enter_context(fits.open(on_failure.enter_context(path.open("rb"))))
        last_hdu = hdus[len(hdus) - 1].fileinfo()
        last_hdu["file"].seek(last_hdu["datLoc"] + last_hdu["datSpan"] - 1)
        last_byte, trailing_bytes = last_hdu["file"].read(1), last_hdu["file"].read(len("XTENSION"))
        if not last_byte or trailing_bytes == b"XTENSION":
            raise OSError("It ends within an HDU.")
        on_failure.pop_all()
    return hdus
