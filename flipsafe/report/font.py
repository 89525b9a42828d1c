"""The font of the plots: matplotlib's DejaVu Sans, cut down to the common letters.

Each PDF embeds a subset of its fonts. Cutting that from the whole of DejaVu Sans takes longer than drawing the plot,
so the large font is read once, and is otherwise only a fallback for rare letters.
"""

import atexit
import logging
import shutil
import tempfile
from functools import cache
from pathlib import Path

import matplotlib
from fontTools import subset
from fontTools.ttLib import TTFont
from matplotlib.font_manager import fontManager

NAME, WHOLE = "FlipsafeSans", "DejaVu Sans"
LETTERS = [*range(0x20, 0x7F), *map(ord, "\N{MINUS SIGN}\N{MULTIPLICATION SIGN}…é")]

logging.getLogger("fontTools").setLevel(logging.WARNING)  # under Hydra it would list every glyph that it embeds


@cache
def font_families() -> list[str]:
    """For matplotlib's `font.family`."""
    cutter = subset.Subsetter(subset.Options(notdef_outline=True))
    cutter.populate(unicodes=LETTERS)
    folder = tempfile.mkdtemp(prefix="flipsafe-font-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    path = Path(folder, f"{NAME}.ttf")
    with TTFont(Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"), recalcTimestamp=False) as font:
        for table in set(font.keys()) & {"GPOS", "GSUB", "GDEF", "MATH", "FFTM", "kern"}:
            del font[table]  # before the cutter spends most of its time on them
        cutter.subset(font)
        for record in font["name"].names:  # 2 is the style; 1, 4 and 6 are the family, full and PostScript names
            record.string = "Regular" if record.nameID == 2 else NAME if record.nameID in (1, 4, 6) else record.string
        font.save(path)
    fontManager.addfont(path)
    return [NAME, WHOLE]
