"""Adds, replaces and removes a collection's documents, and reads them into passages."""

import hashlib
import unicodedata
from collections.abc import Callable, Iterator
from pathlib import PurePosixPath
from typing import IO, get_args

from django.conf import settings
from django.db import transaction
from django.db.models import F

from agentsite.knowledge.models import MAX_PATH_LENGTH, Collection, Document, Upload
from agentsite.search import entries
from agentsite.search.models import Entry
from runtime import documents as reader
from runtime.documents.document import describe_omissions
from runtime.jsondata import clean_text
from runtime.prompt.language import Language, Phrase
from runtime.search import splitting

Status = Document.Status

MAX_ATTEMPTS = 3

TOO_LARGE = Phrase(
    en="It is larger than the limit of {limit:,} bytes.", zh="文件超过了 {limit:,} 字节的上限。"
)
NO_TEXT = Phrase(
    en="It has no text. A scan or a picture needs text recognition (OCR) first.",
    zh="文件中没有文本。扫描件或图片需要先进行文字识别（OCR）。",
)
GAVE_UP = Phrase(en="Reading it was cut short {times} times.", zh="读取中断了 {times} 次。")
NOT_READ = Phrase(en="Not read: {what}.", zh="未读取：{what}。")


def path_of(name: str) -> str:
    """macOS spells accents in file names otherwise than other systems do."""
    path = unicodedata.normalize("NFC", clean_text(name))
    if len(path) <= MAX_PATH_LENGTH:
        return path
    return f"{hashlib.sha256(path.encode()).hexdigest()[:16]}…{path[17 - MAX_PATH_LENGTH :]}"


def put(collection: Collection, path: str, file: IO[bytes]) -> bool:
    """Queue a file for indexing, unless the collection has it already. An earlier version goes at once."""
    limit = settings.AGENTSITE_MAX_UPLOAD_BYTES
    if len(data := file.read(limit + 1)) > limit:
        put_failure(collection, path, lambda language: TOO_LARGE(language, limit=limit))
        return True
    digest = hashlib.sha256(data).hexdigest()
    if collection.documents.filter(path=path, digest=digest).exclude(status=Status.FAILED).exists():
        return False
    with transaction.atomic():
        remove(collection, path)
        Upload.objects.create(document=collection.documents.create(path=path, digest=digest), data=data)
        entries.needs_work.send(None, index_id=collection.index_id)
    return True


@transaction.atomic
def put_failure(collection: Collection, path: str, cause: Callable[[str], str]) -> None:
    remove(collection, path)
    collection.documents.create(path=path, status=Status.FAILED, note=_note(cause))


@transaction.atomic
def remove(collection: Collection, path: str) -> None:
    entries.lock(collection.index_id)
    for document in collection.documents.filter(path=path):
        entries.remove(collection.index_id, Entry.objects.filter(source=document.pk))
        document.delete()


def read_next(collection: Collection, encoding: str | None = None) -> bool:
    """Index one waiting document, from where an earlier attempt stopped. Returns whether there was one."""
    if (document := collection.documents.filter(status=Status.WAITING).order_by("pk").first()) is None:
        return False
    if document.attempts >= MAX_ATTEMPTS:
        _fail(collection, document, lambda language: GAVE_UP(language, times=MAX_ATTEMPTS))
    elif upload := Upload.objects.filter(document=document).first():
        Document.objects.filter(pk=document.pk).update(attempts=F("attempts") + 1)
        try:
            read = reader.read_document(bytes(upload.data), document.path, encoding=encoding, max_pictures=0)
        except reader.Unreadable as error:
            _fail(collection, document, error.describe)
        else:
            _store(collection, document, read)
    return True


def _store(collection: Collection, document: Document, read: reader.Document) -> None:
    if not (passages := list(_passages(document.path, read))):
        _fail(collection, document, NO_TEXT)
        return
    title = str(PurePosixPath(document.path).with_suffix(""))
    waiting = Document.objects.filter(pk=document.pk, status=Status.WAITING)
    for start in range(document.passages, len(passages), entries.BATCH_SIZE):
        batch = passages[start : start + entries.BATCH_SIZE]
        new = [entries.NewEntry(document.pk, text, title, page) for page, text in batch]
        with transaction.atomic():
            entries.lock(collection.index_id)
            if not waiting.filter(passages=start).update(passages=start + len(new), attempts=0):
                return  # it was replaced, or another process is ahead
            entries.add(collection.index_id, new)

    def left_out(language: str) -> str:
        return NOT_READ(language, what=describe_omissions(read.omissions, read.unit, language))

    with transaction.atomic():
        if waiting.update(status=Status.READY, note=_note(left_out) if read.omissions else {}):
            Upload.objects.filter(document=document).delete()


def _passages(path: str, read: reader.Document) -> Iterator[tuple[int | None, str]]:
    for section in read.sections:
        text = clean_text(f"# {section.title}\n\n{section.text}" if section.title else section.text)
        is_table = section.page is None and path.lower().endswith((".csv", ".tsv"))
        for passage in splitting.split_rows(text) if is_table else splitting.split(text):
            yield section.page, passage


@transaction.atomic
def _fail(collection: Collection, document: Document, cause: Callable[[str], str]) -> None:
    entries.lock(collection.index_id)
    waiting = Document.objects.filter(pk=document.pk, status=Status.WAITING)
    if waiting.update(status=Status.FAILED, note=_note(cause), passages=0):
        entries.remove(collection.index_id, Entry.objects.filter(source=document.pk))
        Upload.objects.filter(document=document).delete()


def _note(text: Callable[[str], str]) -> dict[str, str]:
    return {language: text(language) for language in get_args(Language)}
