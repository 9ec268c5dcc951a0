import re
from itertools import product

import pytest

from tests.support.environment import ROOT

LIGHT, DARK = (ROOT / "static/css/tokens.css").read_text().split("prefers-color-scheme: dark")
TONES = ["accent", "success", "warning", "danger"]
PAIRS = [
    *product(["text", "text-muted", *TONES], ["bg", "bg-subtle", "bg-muted", "surface"]),
    *((text, f"{tone}-soft") for tone in TONES for text in (tone, "text", "text-muted")),
    *product(["on-accent"], ["accent", "accent-hover"]),
]


def luminance(colour):
    channels = [byte / 255 for byte in bytes.fromhex(colour)]
    red, green, blue = (c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels)
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue


@pytest.mark.parametrize("scheme", [LIGHT, DARK], ids=["light", "dark"])
def test_colours_have_the_contrast_that_wcag_aa_asks_for(scheme):
    colours = dict(re.findall(r"--color-([\w-]+): #(\w{6});", scheme))

    def contrast(*names):
        darker, lighter = sorted(luminance(colours[name]) + 0.05 for name in names)
        return lighter / darker

    assert [pair for pair in PAIRS if contrast(*pair) < 4.5] == []
    assert contrast("border-strong", "surface") >= 3
