"""Writes one picture in the ways that cameras and editors save it. Needs Pillow and numpy.

The picture is 32 x 16. Its quarters are red and green above, and blue and white below.
"""

from pathlib import Path

import numpy as np
from PIL import Image

HERE = Path(__file__).parent
RED, GREEN, BLUE, WHITE = (220, 20, 20), (20, 200, 20), (20, 20, 220), (255, 255, 255)
ORIENTATION = 0x0112

quarters = np.array([[RED, GREEN], [BLUE, WHITE]], np.uint8).repeat(8, 0).repeat(16, 1)
upright = Image.fromarray(quarters)

# Here the white quarter is transparent black.
pixels = np.array(upright.convert("RGBA"))
pixels[8:, 16:] = 0
transparent = Image.fromarray(pixels)

upright.convert("CMYK").save(HERE / "cmyk.jpg", quality=98)
upright.save(HERE / "progressive.jpg", quality=98, progressive=True)
upright.save(HERE / "lossy.webp", quality=98)
transparent.save(HERE / "lossy-alpha.webp", quality=98)
transparent.save(HERE / "lossless-alpha.webp", lossless=True, exact=True)
transparent.save(HERE / "alpha.png")
transparent.quantize(4).save(HERE / "palette.png")
later = [Image.new("RGBA", upright.size, "black")]
transparent.save(HERE / "animated.gif", save_all=True, append_images=later)
transparent.save(HERE / "animated.png", save_all=True, append_images=later)
transparent.save(HERE / "animated.webp", save_all=True, append_images=later, lossless=True)

# What a camera stores, for each value of the tag that turns it upright again.
T = Image.Transpose
STORED = {2: T.FLIP_LEFT_RIGHT, 3: T.ROTATE_180, 4: T.FLIP_TOP_BOTTOM, 5: T.TRANSPOSE}
STORED |= {6: T.ROTATE_90, 7: T.TRANSVERSE, 8: T.ROTATE_270}
for value, turn in STORED.items():
    exif = Image.Exif()
    exif[ORIENTATION] = value
    for suffix in ["jpg", "png", "webp"] if value == 6 else ["jpg"]:
        upright.transpose(turn).save(HERE / f"orientation{value}.{suffix}", exif=exif, quality=98)
