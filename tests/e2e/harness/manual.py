"""The commands and files that the manual shows."""

import re

from . import ROOT


def example(language, containing, page="install.md"):
    text = (ROOT / "docs" / page).read_text()
    blocks = re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)
    (block,) = [block for block in blocks if containing in block]
    return block
