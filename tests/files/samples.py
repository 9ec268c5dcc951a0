import io

from PIL import Image
from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject


def pdf(*pages, **encryption):
    writer = PdfWriter()
    helvetica = {"/Type": "/Font", "/Subtype": "/Type1", "/BaseFont": "/Helvetica"}
    font = DictionaryObject({NameObject(key): NameObject(value) for key, value in helvetica.items()})
    for text in pages:
        page, content = writer.add_blank_page(200, 200), DecodedStreamObject()
        content.set_data(f"BT /F 12 Tf 10 100 Td ({text}) Tj ET".encode())
        page.replace_contents(content)
        fonts = DictionaryObject({NameObject("/F"): font})
        page[NameObject("/Resources")] = DictionaryObject({NameObject("/Font"): fonts})
    if encryption:
        writer.encrypt(algorithm="AES-128", **encryption)
    writer.write(saved := io.BytesIO())
    return saved.getvalue()


def picture(kind="PNG", size=(40, 20), mode="RGB", **options):
    Image.new(mode, size, "white").save(saved := io.BytesIO(), kind, **options)
    return saved.getvalue()
