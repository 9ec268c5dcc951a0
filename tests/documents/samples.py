"""Small files of each kind, written with the libraries that people's programs use."""

import datetime as dt
import io

import docx
import openpyxl
import pptx
import xlsxwriter
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from PIL import Image
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE
from pptx.enum.shapes import MSO_CONNECTOR, MSO_SHAPE
from pypdf import PdfReader, PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject


def saved(save):
    save(file := io.BytesIO())
    return file.getvalue()


def picture(kind="PNG", size=(40, 20), mode="RGB", colour="white", **options):
    return saved(lambda file: Image.new(mode, size, colour).save(file, kind, **options))


def scan(stamp=""):
    """A page for `pdf` that is one picture, with a scanner's words over it."""
    page = PdfWriter(clone_from=io.BytesIO(picture("PDF", (200, 200), colour="grey"))).pages[0]
    page.merge_page(PdfReader(io.BytesIO(pdf(stamp))).pages[0])
    return page


def pdf(*pages, drawing="", **encryption):
    writer = PdfWriter()
    helvetica = {"/Type": "/Font", "/Subtype": "/Type1", "/BaseFont": "/Helvetica"}
    font = DictionaryObject({NameObject(key): NameObject(value) for key, value in helvetica.items()})
    for text in pages:
        if not isinstance(text, str):
            writer.add_page(text)
            continue
        page, content = writer.add_blank_page(200, 200), DecodedStreamObject()
        content.set_data(f"BT /F 12 Tf 10 100 Td ({text}) Tj ET {drawing}".encode())
        page.replace_contents(content)
        fonts = DictionaryObject({NameObject("/F"): font})
        page[NameObject("/Resources")] = DictionaryObject({NameObject("/Font"): fonts})
    if encryption:
        writer.encrypt(algorithm="AES-128", **encryption)
    return saved(writer.write)


def workbook():
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"default_date_format": "dd/mm/yyyy"}) as book:
        sheet = book.add_worksheet("Invoices")
        sheet.write_row(0, 0, ["Number", "Due", "Amount", "Postcode", "Tax", "Paid"])
        sheet.write_row(1, 0, ["007", dt.date(2026, 3, 4), 1200.5])
        sheet.write(1, 3, 1067, book.add_format({"num_format": "00000"}))
        sheet.write(1, 4, 0.19, book.add_format({"num_format": "0%"}))
        sheet.write(1, 5, True, book.add_format({"num_format": '"TRUE";"TRUE";"FALSE"'}))
        sheet.write_row(2, 0, ["a|b\nc", None, 80])
        sheet.write_formula(3, 2, "=SUM(C2:C3)", value=1280.5)
        sheet.write_formula(3, 4, "=1/0", value="#DIV/0!")
        sheet.write_comment("C3", "Disputed")
        notes = book.add_worksheet("备注")
        notes.write(0, 1, dt.datetime(2026, 3, 4, 9, 30), book.add_format({"num_format": "dd/mm/yyyy hh:mm"}))
        notes.hide()
    return file.getvalue()


def uncalculated_workbook():
    book = openpyxl.Workbook()
    book.active.append([2, 3, "=A1*B1"])
    return saved(book.save)


def letter():
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = "Ref. 41"
    document.add_heading("Terms", 1)
    paragraph = document.add_paragraph("Pay 2*3 <b> for 10")
    paragraph.add_run("3").font.superscript = True
    document.add_comment(paragraph.runs, "Too low")
    table = document.add_table(3, 3)
    texts = ["Plan", "Term", "Price", "Basic", "Month", "12", "", "Year", "120"]
    for cell, text in zip([cell for row in table.rows for cell in row.cells], texts, strict=True):
        cell.text = text
    table.cell(1, 0).merge(table.cell(2, 0))
    document.add_picture(io.BytesIO(picture()))
    return saved(document.save)


def contract():
    """Its headings are numbered by their style, and its clauses one by one."""
    document = docx.Document()
    levels = [("upperRoman", "Article %1"), ("decimal", "%1.%2"), ("lowerLetter", "(%3)")]
    rules = "".join(
        f'<w:lvl w:ilvl="{index}"><w:start w:val="1"/><w:numFmt w:val="{kind}"/>{"<w:isLgl/>" * (index == 1)}'
        f'<w:lvlText w:val="{pattern}"/></w:lvl>'
        for index, (kind, pattern) in enumerate(levels)
    )
    numbering = document.part.numbering_part.element
    numbering.insert(
        0, parse_xml(f'<w:abstractNum {nsdecls("w")} w:abstractNumId="90">{rules}</w:abstractNum>')
    )
    clauses, annex = numbering.add_num(90), numbering.add_num(90)
    annex.add_lvlOverride(0).add_startOverride(9)

    def number(element, numbered, level):
        properties = element.get_or_add_pPr().get_or_add_numPr()
        properties.get_or_add_ilvl().val, properties.get_or_add_numId().val = level, numbered.numId

    number(document.styles["Heading 1"].element, clauses, 0)
    for text, level in [("Scope", 0), ("Goods", 1), ("Price", 0), ("Due", 1), ("net", 2), ("gross", 2)]:
        if level:
            number(document.add_paragraph(text)._p, clauses, level)
        else:
            document.add_heading(text, 1)
    document.add_paragraph("A remark")
    number(document.add_paragraph("Late")._p, clauses, 1)
    number(document.add_paragraph("Annex")._p, annex, 0)
    document.add_paragraph("Sign", "List Number")
    document.add_paragraph("Keep", "List Bullet")
    return saved(document.save)


def deck():
    presentation = pptx.Presentation()
    first, second = (presentation.slides.add_slide(presentation.slide_layouts[n]) for n in (1, 5))
    first.shapes.title.text, first.placeholders[1].text = "Plan", "Grow"
    first.notes_slide.notes_text_frame.text = "Speak slowly"
    first.shapes.add_group_shape().shapes.add_textbox(0, 5_000_000, 900_000, 400_000).text = "In a group"
    table = second.shapes.add_table(2, 2, 0, 0, 2_000_000, 900_000).table
    for cell, text in zip(table.iter_cells(), ["Year", "Staff", "2026", "14"], strict=True):
        cell.text = text
    sales = CategoryChartData()
    sales.categories = ["North"]
    sales.add_series("Sales", [7.5])
    second.shapes.add_chart(XL_CHART_TYPE.PIE, 0, 1_000_000, 2_000_000, 2_000_000, sales)
    second.shapes.add_picture(io.BytesIO(picture()), 0, 4_000_000)
    return saved(presentation.save)


def diagram():
    """A banner, two boxes, and two text boxes with a connector."""
    presentation = pptx.Presentation()
    banner, boxes, joined = (
        presentation.slides.add_slide(presentation.slide_layouts[5]).shapes for _ in range(3)
    )
    banner.add_shape(MSO_SHAPE.RECTANGLE, 0, 0, 900_000, 400_000).text = "Draft"
    for left, text in ((0, "Order"), (2_000_000, "Refund")):
        boxes.add_shape(MSO_SHAPE.RECTANGLE, left, 2_000_000, 900_000, 400_000).text = text
        joined.add_textbox(left, 2_000_000, 900_000, 400_000).text = text
    connector = joined.add_connector(MSO_CONNECTOR.STRAIGHT, 0, 0, 1, 1)
    connector.begin_connect(joined[1], 3)
    connector.end_connect(joined[2], 1)
    return saved(presentation.save)
