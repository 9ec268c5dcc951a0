"""LibreOffice made the office files in saved/ from those of samples.py, and from a sheet with a chart.

SheetJS wrote workbook.xlsb, which LibreOffice cannot.
"""

import io
import sys
import zipfile
from pathlib import Path

import docx
import openpyxl
import pptx
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from PIL import ExifTags, Image
from pptx.oxml.ns import qn
from pypdf import PdfReader, PdfWriter
from pypdf.annotations import FreeText
from pypdf.generic import ArrayObject, DictionaryObject, NameObject, NumberObject, TextStringObject

from runtime.documents import Omission, Unreadable, formats, limits, read_document
from runtime.documents.document import describe_omissions
from tests.documents import samples
from tests.documents.samples import pdf, picture, saved, scan

SAVED = Path(__file__).with_name("saved")


def read(data, name="file", encoding=None, max_pictures=limits.PICTURES):
    return formats.parse(data, name, encoding, max_pictures)


def opened(document):
    return [Image.open(io.BytesIO(each.data)) for each in document.pictures]


def zipped(**members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as package:
        for name, content in members.items():
            package.writestr(name, content)
    return file.getvalue()


# Text

GUESSED = [
    ("cp1252", "Artikel;Größe;Preis\nHemd;M;19,90\n"),
    ("cp1252", "Situação;Total\nPago;10\n"),
    ("cp1252", "Don’t stop. It’s “fine”.\n"),
    ("cp932", "品名,数量\n緑茶,3\n醤油,2\n"),
    ("cp1251", "товар;цена\nчай;30\nхлеб;20\n"),
    ("gb18030", "姓名,金额\n朱镕基,100\n"),
    ("gb18030", "你好"),
]
ANY = [*(text for _, text in GUESSED), "20°C", "😀", "# coding: cp1252\né", "BMW,1\n", "\x1b[31mred"]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_unicode_text_needs_no_guess(encoding, newline):
    for text in ANY:
        document = read(text.replace("\n", newline).encode(encoding), "data.csv")
        assert (document.mime_type, document.text, document.encoding_is_uncertain) == (
            "text/csv",
            text,
            False,
        )


@pytest.mark.parametrize(("encoding", "text"), GUESSED, ids=ascii)
def test_a_guessed_encoding_is_named(encoding, text):
    document = read(text.encode(encoding))
    assert (document.text, document.encoding) == (text, encoding)


def test_padding_does_not_make_an_export_binary():
    assert read("007,Müller\0\0,80\n".encode()).text == "007,Müller,80\n"


def test_a_given_encoding_replaces_the_guess():
    assert read("Tea,£3.50".encode("cp1252"), encoding="cp1252").text == "Tea,£3.50"
    with pytest.raises(Unreadable, match="not text in that encoding"):
        read(b"tea", encoding="base64")


def test_the_bytes_say_what_a_file_is():
    assert read(b"<svg onload='x()'/>", "logo.svg").mime_type == "text/plain"
    assert read(b"a\tb\n1\t2\n", "export.xls").text == "a\tb\n1\t2\n"
    assert read(picture(), "notes.txt").mime_type == "image/png"
    assert read(samples.workbook(), "export.csv").unit == "sheet"


# Office files

INVOICES = r"""| Number | Due | Amount | Postcode | Tax | Paid |
| --- | --- | --- | --- | --- | --- |
| 007 | 2026-03-04 | 1200.5 | 01067 | 19% | TRUE |
| a\|b<br>c |  | 80 |  |  |  |
|  |  | 1280.5 |  | #DIV/0! |  |"""


@pytest.mark.parametrize("kind", ["xlsx", "xls", "ods"])
def test_a_workbook_keeps_its_sheets_and_values(kind):
    document = read(samples.workbook() if kind == "xlsx" else (SAVED / f"workbook.{kind}").read_bytes())
    invoices, notes = document.sections
    assert (invoices.title, notes.title, notes.page) == ("Invoices", "备注 (hidden)", 2)
    table, comment = invoices.text.split("\n\n")
    assert table == (INVOICES.replace("TRUE", "1") if kind == "xls" else INVOICES)  # as LibreOffice saved it
    assert "Disputed" in comment
    assert "[Sheet 2: 备注 (hidden)]\n|  | 2026-03-04 09:30:00 |" in document.text
    assert not document.omissions


def test_a_binary_workbook_gives_bare_values_and_says_so():
    document = read((SAVED / "workbook.xlsb").read_bytes())
    assert [section.title for section in document.sections] == ["Invoices", "备注"]
    assert "| 007 | 2026-03-04 | 1200.5 | 1067 | TRUE |" in document.text
    assert document.omissions == [Omission("formats")]


def test_a_stray_cell_far_from_the_table_adds_no_empty_rows():
    book = openpyxl.Workbook()
    book.active["A1"], book.active["C9000"] = "Total", 5
    assert read(saved(book.save)).sections[0].text == "| Total |  |  |\n| --- | --- | --- |\n|  |  | 5 |"
    book.active["XFD1048576"] = 6
    with pytest.raises(Unreadable, match="too much"):
        read(saved(book.save))


def test_a_formula_with_no_result_is_shown_and_reported():
    document = read(samples.uncalculated_workbook())
    assert "| 2 | 3 | =A1*B1 |" in document.text
    assert document.omissions == [Omission("formulas", 1)]


@pytest.mark.parametrize("kind", ["docx", "odt"])
def test_a_letter_keeps_its_structure(kind):
    document = read(samples.letter() if kind == "docx" else (SAVED / "letter.odt").read_bytes())
    table = "| Plan | Term | Price |\n| --- | --- | --- |\n| Basic | Month | 12 |\n| Basic | Year | 120 |"
    for expected in ("Ref. 41", "# Terms", "Pay 2*3 <b> for 10<sup>3", "Too low", table, "[Picture]"):
        assert expected in document.text
    assert [each.size for each in opened(document)] == [(40, 20)]


@pytest.mark.parametrize("kind", ["docx", "odt"])
def test_automatic_numbers_are_written_out(kind):
    text = read(samples.contract() if kind == "docx" else (SAVED / "contract.odt").read_bytes()).text
    if kind == "odt":  # as LibreOffice shows them
        text = text.replace("II.", "2.").replace("I.", "1.")
    assert text.split("\n\n") == [
        *("# Article I Scope", "1.1 Goods", "# Article II Price", "2.1 Due", "(a) net", "(b) gross"),
        *("A remark", "2.2 Late", "Article IX Annex", "1. Sign", "- Keep"),
    ]


def test_a_slides_automatic_numbers_are_written_out():
    presentation = pptx.Presentation()
    box = presentation.slides.add_slide(presentation.slide_layouts[6]).shapes.add_textbox(0, 0, 9, 9)
    box.text = "Plan\nBuy\nSell\nShip"
    for paragraph, level in zip(box.text_frame.paragraphs, [0, 1, 1, 0], strict=True):
        paragraph.level, properties = level, paragraph._p.get_or_add_pPr()
        kind = "alphaLcParenR" if level else "arabicPeriod"
        properties.append(properties.makeelement(qn("a:buAutoNum"), type=kind))
    assert read(saved(presentation.save)).text == "1. Plan\n  a) Buy\n  b) Sell\n2. Ship"


def test_a_chart_in_an_old_workbook_is_reported():
    assert read((SAVED / "chart.xls").read_bytes()).omissions == [Omission("charts")]


@pytest.mark.parametrize("kind", ["pptx", "odp"])
def test_a_deck_is_read_by_slide(kind):
    document = read(samples.deck() if kind == "pptx" else (SAVED / "deck.odp").read_bytes(), max_pictures=0)
    first, second = document.sections
    for expected in ("# Plan", "Grow", "In a group", "Speak slowly"):
        assert expected in first.text
    assert second.text.startswith("| Year | Staff |\n| --- | --- |\n| 2026 | 14 |")
    assert Omission("pictures", 2) in document.omissions
    assert ("| Sales | North | 7.5 |" in second.text) != (Omission("charts", 2) in document.omissions)


@pytest.mark.parametrize("kind", ["pptx", "odp"])
def test_a_slides_diagram_is_reported_and_a_banner_is_not(kind):
    document = read(samples.diagram() if kind == "pptx" else (SAVED / "diagram.odp").read_bytes())
    assert document.omissions == [Omission("charts", 2), Omission("charts", 3)]
    assert "Order" in document.sections[1].text


def test_filled_text_boxes_are_a_diagram():
    presentation = pptx.Presentation()
    shapes = presentation.slides.add_slide(presentation.slide_layouts[6]).shapes
    for left in (0, 20):
        shapes.add_textbox(left, 0, 9, 9).fill.solid()
    assert read(saved(presentation.save)).omissions == [Omission("charts", 1)]


@pytest.mark.parametrize("stroked", ["t", "f"])
def test_an_older_words_text_boxes_are_a_diagram_if_outlined(stroked):
    document = docx.Document()
    box = f'<shape xmlns="urn:schemas-microsoft-com:vml" stroked="{stroked}"><textbox/></shape>'
    run = document.add_paragraph("Plan").add_run().element
    run.append(parse_xml(f"<w:pict {nsdecls('w')}>{box * 2}</w:pict>"))
    assert read(saved(document.save)).omissions == [Omission("charts")] * (stroked == "t")


# PDF


def test_a_pdf_that_only_restricts_printing_is_read_by_page():
    document = read(pdf("one", "two", user_password="", owner_password="secret"))
    assert document.text == "[Page 1]\none\n\n[Page 2]\ntwo"
    assert not document.pictures


def test_form_fields_and_comments_are_read():
    writer = PdfWriter(clone_from=io.BytesIO(pdf("Amount:")))

    def field(name, kind, value, **more):
        entries = {"Subtype": NameObject("/Widget"), "FT": NameObject(kind), "T": TextStringObject(name)}
        entries |= {"V": value, "Rect": ArrayObject(map(NumberObject, (70, 95, 150, 115))), **more}
        added = writer.add_annotation(
            0, DictionaryObject({NameObject(f"/{k}"): v for k, v in entries.items()})
        )
        return added.indirect_reference

    fields = [
        field("f1", "/Tx", TextStringObject("742.10")),
        field("f2", "/Btn", NameObject("/Off"), TU=TextStringObject("Urgent")),
    ]
    writer.root_object[NameObject("/AcroForm")] = DictionaryObject(
        {NameObject("/Fields"): ArrayObject(fields)}
    )
    writer.add_annotation(0, FreeText(text="Approved", rect=(0, 0, 90, 20)))
    assert read(saved(writer.write)).text.splitlines() == [
        "Amount:",
        '[Form field] f1 (after "Amount:"): 742.10',
        "[Form field] Urgent: [ ]",
        "[Comment] Approved",
    ]


def test_scanned_pages_are_pictures_and_those_past_the_limit_are_reported():
    data = pdf("Cover", scan(), scan("Scanned with a phone"), scan(), scan())
    document = read(data, max_pictures=2)
    assert [each.shows for each in document.pictures] == [Omission("page", 2), Omission("page", 3)]
    assert opened(document)[0].getpixel((900, 300)) == (128, 128, 128)
    assert describe_omissions(document.omissions, document.unit, "en") == "pages 4-5"
    assert describe_omissions(read(data, max_pictures=0).omissions, "page", "zh") == "第 2-5 页"


@pytest.mark.parametrize(
    ("drawing", "is_figure"),
    [
        ("10 10 m 60 90 l 120 40 l S", True),
        ("90 10 m 90 170 l 10 170 10 10 90 10 c f", True),
        ("10 10 20 30 re f 40 10 20 70 re f 70 10 20 50 re f", True),
        ("10 10 50 20 re S 60 10 50 20 re S 10 30 50 40 re S 60 30 50 40 re S 0 5 m 200 5 l S", False),
        ("10 10 m 20 30 l 30 10 l f", False),
        ("10 10 50 20 re S 100 10 50 20 re S 60 20 m 92 20 l S 92 17 m 100 20 l 92 23 l f", True),
        ("70 70 50 20 re 10 10 50 20 re 95 70 m 95 50 l 35 50 m 95 50 l 35 50 m 35 30 l S", True),
        ("2 0 0 2 0 0 cm 5 5 25 10 re S 50 30 25 10 re S 30 10 m 62 10 l 62 30 l S", True),
        ("10 70 90 20 re f 10 10 90 20 re f 10 10 m 10 90 l S 55 30 m 55 70 l S 100 10 m 100 90 l S", False),
        ("10 70 90 20 re S 10 10 90 20 re S 10 50 m 100 50 l S", False),
        ("10 10 50 30 re S 100 10 50 30 re S", True),
        ("0.5 g 10 10 60 12 re f 80 30 40 12 re f", True),
        ("10 10 120 70 re S 30 30 50 30 re S", True),
        ("10 10 90 20 re S 10 36 90 20 re S 10 62 90 20 re S", True),
        (
            "".join(f"{x} 10 50 1 re {x} 40 50 1 re {x} 10 1 30 re {x + 50} 10 1 31 re f " for x in (10, 90)),
            True,
        ),
        ("0.5 g 10 20 90 20 re f 10 60 90 20 re f 10 130 90 20 re f", False),
        ("0.5 g 10 10 60 40 re f 70 10 60 40 re f 16 16 48 28 re f 1 g 140 10 40 14 re f", False),
        ("0.5 g 10 97 28 14 re f 70 97 28 14 re f", False),
        ("5 5 190 190 re S 20 20 90 30 re S", False),
        ("".join(f"10 {y} 180 24 re S BT 95 {y + 8} Td (UI) Tj ET " for y in (10, 34, 58)), True),
        ("".join(f"10 {y} 180 24 re S BT 15 {y + 8} Td (UI) Tj ET " for y in (10, 34, 58)), False),
        ("10 30 m 190 30 l S 20 26 8 8 re f 90 26 8 8 re f 160 26 8 8 re f", True),
        ("".join(f"{x} 90 m {x + 50} 105 l {x} 120 l f " for x in (10, 60, 110)), True),
        ("0 0.5 1 rg 10 10 40 20 re f 50 30 40 20 re f 90 50 40 20 re f", True),
        ("1 g 10 10 50 30 re f 100 10 50 30 re f", True),
    ],
    ids=[
        *("line chart", "pie chart", "bar chart", "table", "logo", "flowchart", "tree in one path"),
        *("scaled elbow", "table with merged rows", "two frames and a rule"),
        *("boxes side by side", "timeline", "nested boxes", "layers", "boxes of four rules"),
        *("frames among text", "shaded cells", "highlighted words", "page border and a frame"),
        *("layers that touch", "table of one column", "dots on a line", "chevrons", "schedule"),
        "gradients, which read as white",
    ],
)
def test_a_drawing_on_a_page_full_of_text_is_a_picture(drawing, is_figure):
    document = read(pdf("word " * 60, drawing=drawing), max_pictures=0)
    assert document.omissions == [Omission("pictures", 1)] * is_figure


def test_a_rotated_page_is_judged_as_it_is_shown():
    frames = pdf("word " * 60, drawing="10 10 30 70 re S 100 10 30 70 re S")
    turned = pdf(PdfReader(io.BytesIO(frames)).pages[0].rotate(90))
    assert read(frames).pictures and not read(turned).pictures


# Pictures


def test_an_avif_file_is_converted_and_upright():
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
    document = read(saved(lambda file: Image.new("RGB", (40, 20)).save(file, "AVIF", exif=exif)))
    assert [(each.format, each.size) for each in opened(document)] == [("JPEG", (20, 40))]


def test_a_picture_that_providers_take_is_not_touched():
    assert read(picture("JPEG")).pictures[0].data == picture("JPEG")


@pytest.mark.parametrize(("size", "upright"), [((400, 300), (300, 400)), ((4096, 1024), (500, 2000))])
def test_a_photograph_is_upright_at_every_size(size, upright):
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
    assert opened(read(picture("JPEG", size, exif=exif)))[0].size == upright


def test_a_heic_is_turned_once():
    [photo] = opened(read((SAVED / "sideways.heic").read_bytes()))
    assert (photo.format, photo.size) == ("JPEG", (64, 128))
    assert max(photo.getpixel((32, 8))) < 20


@pytest.mark.parametrize(
    ("kind", "mode", "colour", "tone"),
    [
        ("PNG", "I;16", 0x8000, 128),
        ("TIFF", "I;16B", 0x4040, 64),
        ("TIFF", "F", 0.5, 128),
        ("TIFF", "CMYK", (0, 0, 0, 255), 0),
        ("PNG", "RGBA", (0, 0, 0, 0), 255),
        ("BMP", "RGB", "grey", 128),
        ("GIF", "L", 128, 128),
    ],
)
def test_a_converted_picture_keeps_its_tones(kind, mode, colour, tone):
    [image] = opened(read(picture(kind, mode=mode, colour=colour)))
    assert (image.format, image.convert("L").getpixel((0, 0))) == ("PNG", tone)


def test_every_page_of_a_tiff_is_given_and_an_animation_is_sampled():
    later = [Image.new("L", (40, 20), tone) for tone in range(1, 8)]
    fax = read(picture("TIFF", mode="L", save_all=True, append_images=later))
    assert [image.getpixel((0, 0)) for image in opened(fax)] == [255, *range(1, 8)]
    animation = read(picture("GIF", mode="L", save_all=True, append_images=later))
    assert [each.shows.page for each in animation.pictures] == [1, 3, 5, 7]
    assert describe_omissions(animation.omissions, animation.unit, "en") == "frames 2, 4, 6, 8"


# Refusals, through the child process

UNREADABLE = {
    "empty.txt": (b"", "empty"),
    "blank.txt": (b"\xef\xbb\xbf \r\n", "empty"),
    "blank.pdf": (pdf(""), "empty"),
    "program": (b"\x7fELF\x02\x01\x01\0\0\0\0\xff", "unsupported"),
    "numbers.bin": (b"\x01\0\0\0\x02\0\0\0\x03\0\x04", "unsupported"),
    "photos.zip": (zipped(a="b"), "unsupported"),
    "cut.xlsx": (samples.workbook()[:2000], "damaged"),
    "page.docx": (b"<html>Sign in to download</html>", "damaged"),
    "page.pdf": (b"<html>Sign in to download</html>", "damaged"),
    "locked.pdf": (pdf("one", user_password="secret"), "encrypted"),
    "cut.png": (picture()[:60], "damaged"),
    "vast.png": (picture(size=(9000, 9000), mode="1"), "pixels"),
}


@pytest.mark.parametrize("name", UNREADABLE)
def test_what_cannot_be_read_is_refused_with_the_cause(name):
    data, cause = UNREADABLE[name]
    with pytest.raises(Unreadable) as refusal:
        read_document(data, name)
    assert refusal.value.cause == cause
    assert str(refusal.value) != refusal.value.describe("zh")


@pytest.mark.parametrize(
    ("limit", "cause"), [("PAGES", "pages"), ("UNPACKED_BYTES", "size"), ("CHARACTERS", "size")]
)
def test_a_file_past_a_limit_is_refused(monkeypatch, limit, cause):
    monkeypatch.setattr(limits, limit, 1)
    with pytest.raises(Unreadable) as refusal:
        read(samples.deck())
    assert refusal.value.cause == cause


@pytest.mark.parametrize(
    ("limit", "value", "cause"), [("SECONDS", 0.001, "time"), ("MEMORY_BYTES", 300_000_000, "size")]
)
def test_the_child_is_held_to_its_time_and_memory(monkeypatch, limit, value, cause):
    if limit == "MEMORY_BYTES" and sys.platform == "darwin":
        pytest.skip("macOS does not limit a process's memory")
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(Unreadable) as refusal:
        read_document(picture(size=(8900, 8900), mode="1", transparency=0), "large.png")
    assert refusal.value.cause == cause
