"""Makes an upload into something that a model can be given: UTF-8 text, a PDF with its text, or a picture."""

import io
import math
import mimetypes
import re
import time
import unicodedata
from dataclasses import dataclass

import charset_normalizer
from django.utils.translation import gettext as _
from PIL import Image, ImageOps
from pypdf import PdfReader
from pypdf.errors import FileNotDecryptedError

from runtime.jsondata import clean_text

MAX_NAME_LENGTH = 200
MAX_PDF_PAGES = 2000
MAX_PDF_SECONDS = 60
MAX_PDF_CHARS = 20_000_000
MAX_MEGAPIXELS = 80
MAX_SIDE = 2048  # pixels: providers scale down to this or less, and a picture goes with every model call

ENCODINGS = ["utf_8", "utf_16", "gb2312", "gb18030", "cp1252"]
STRICT_ENCODINGS = ("utf_8", "gb2312")  # bytes hardly ever fit these by chance, however odd the text looks

PICTURE_SIGNATURE = re.compile(rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP", re.DOTALL)
PICTURE_FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF")
UNCONVERTED_FORMATS = ("PNG", "JPEG", "WEBP")


class Unreadable(Exception):
    """The message is the cause, in the user's language."""


@dataclass(frozen=True, slots=True)
class Upload:
    name: str
    mime_type: str
    data: bytes
    extracted_text: str | None = None


def safe_name(name: str) -> str:
    """No folders, nothing invisible, and no colon, since `user:` would share the file with other sessions."""
    last = re.split(r"[/\\]", unicodedata.normalize("NFC", name))[-1].replace(":", "_")
    visible = "".join(filter(str.isprintable, " ".join(last.split()))).strip()
    if len(visible) > MAX_NAME_LENGTH:
        visible = f"{visible[: MAX_NAME_LENGTH - 21]}…{visible[-20:]}"
    return visible if visible.strip(".") else "file"


def read(name: str, data: bytes) -> Upload:
    named_as = mimetypes.guess_type(name)[0] or ""
    if not data:
        raise Unreadable(_("It is empty."))
    if PICTURE_SIGNATURE.match(data):
        return _picture(name, data)
    if data.startswith(b"%PDF-") or named_as == "application/pdf":
        return Upload(name, "application/pdf", data, _pdf_text(data))
    if named_as.startswith("image/") and named_as != "image/svg+xml":
        return _picture(name, data)
    return Upload(name, named_as if named_as.startswith("text/") else "text/plain", _text(data).encode())


def _text(data: bytes) -> str:
    fits = charset_normalizer.from_bytes(
        data, cp_isolation=ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    strict = (fit for encoding in STRICT_ENCODINGS for fit in fits if encoding in fit.could_be_from_charset)
    if (fit := next(strict, fits.best())) is None or "\0" in str(fit):
        raise Unreadable(
            _("It is not text, a PDF or a picture. Save a document as PDF, or a spreadsheet as CSV.")
        )
    if not str(fit).strip():
        raise Unreadable(_("It is empty."))
    return io.StringIO(str(fit), newline=None).read()


def _pdf_text(data: bytes) -> str:
    texts: list[str] = []
    deadline, length = time.monotonic() + MAX_PDF_SECONDS, 0
    try:
        pages = PdfReader(io.BytesIO(data)).pages
        if len(pages) > MAX_PDF_PAGES:
            raise Unreadable(_("It has more than %(limit)d pages.") % {"limit": MAX_PDF_PAGES})
        for page in pages:
            texts.append(page.extract_text())
            if (length := length + len(texts[-1])) > MAX_PDF_CHARS or time.monotonic() > deadline:
                raise Unreadable(_("There is too much in it to read at once. Split it into smaller files."))
    except Unreadable:
        raise
    except FileNotDecryptedError:
        raise Unreadable(_("It is encrypted. Save a copy that opens without a password.")) from None
    except Exception:  # pypdf raises errors of any type for a damaged file
        raise Unreadable(_("It is damaged, or is not a PDF.")) from None
    if not any(text.strip() for text in texts):
        raise Unreadable(_("It has no text. If it is a scan, attach its pages as pictures."))
    return clean_text("\n\n".join(texts))


def _picture(name: str, data: bytes) -> Upload:
    """Decoded in full, since a provider that refused it would refuse every later message of the session."""
    too_large = Unreadable(_("It has more than %(limit)d megapixels.") % {"limit": MAX_MEGAPIXELS})
    try:
        with Image.open(io.BytesIO(data), formats=PICTURE_FORMATS) as picture:
            if picture.width * picture.height > MAX_MEGAPIXELS * 1_000_000:
                raise too_large
            if picture.format in UNCONVERTED_FORMATS and max(picture.size) <= MAX_SIDE:
                picture.load()
                return Upload(name, Image.MIME[picture.format], data)
            return _converted(name, picture)
    except Unreadable:
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise too_large from None
    except Exception:  # Pillow raises errors of any type for a damaged file
        raise Unreadable(_("It is damaged, or is not a PNG, JPEG, WebP, GIF, BMP or TIFF picture.")) from None


def _converted(name: str, picture: Image.Image) -> Upload:
    kind = "jpeg" if picture.format in ("JPEG", "MPO") else "png"  # a phone's JPEG may be an MPO
    picture.thumbnail((MAX_SIDE, MAX_SIDE))
    upright, saved = ImageOps.exif_transpose(picture), io.BytesIO()
    upright.convert("RGBA" if upright.has_transparency_data else "RGB").save(saved, kind, quality=90)
    suffix = "" if mimetypes.guess_type(name)[0] == f"image/{kind}" else f".{kind}"
    return Upload(name + suffix, f"image/{kind}", saved.getvalue())
