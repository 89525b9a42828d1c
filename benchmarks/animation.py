"""The README's animation: the first three episodes of a shielded policy, as `evaluate video=true` draws them.

flipsafe train shield=barrier risk=chance risk.limit=0.0001 out=runs/shielded
python benchmarks/animation.py runs/shielded docs/images/shielded.gif
"""

import sys
import tempfile

from PIL import Image, ImageColor

from flipsafe import EvaluateConfig, evaluate
from flipsafe.report.style import RED, themed
from flipsafe.report.topdown import Track
from flipsafe.report.video import frames

DECISIONS = 2  # in a frame
FRAME, PAUSE = 60, 1500  # milliseconds
TITLE = 34  # pixels, which are cut off

with tempfile.TemporaryDirectory() as out:
    tracks = [*map(Track, evaluate(EvaluateConfig(checkpoint=sys.argv[1], episodes=3, out=out)).recordings)]
with themed():
    moments = range(0, len(tracks[0].xy) + 1, DECISIONS)
    images = [Image.fromarray(pixels[TITLE:]).convert("RGB") for pixels in frames(tracks, moments)]
# With one palette and no dithering, what stands still is the same in every frame, and is stored once.
palette, commonest = Image.new("P", (1, 1)), sorted(images[-1].getcolors(2**24), reverse=True)[:254]
palette.putpalette([*ImageColor.getrgb(RED), *(channel for _, colour in commonest for channel in colour)])
first, *rest = (image.quantize(palette=palette, dither=Image.Dither.NONE) for image in images)
first.save(sys.argv[2], save_all=True, append_images=rest, duration=[FRAME] * len(rest) + [PAUSE], loop=0)
