"""Initialization that each `judgekit run` child would repeat, done once in the fork server.

Nothing here may start a thread, since a forked child does not inherit threads. The fork server ignores an
ImportError, so check this module with `python -m tests.support.preload` if the tests in test_faults.py slow down.
"""

import gc
import importlib

import genai_prices
from PIL import Image

from judgekit.store import migrations

LAZILY_IMPORTED_MODULES = [
    "pytest",  # multiprocessing imports the parent's main script in each child
    "imagecodecs._jpeg",
    "imagecodecs._png",
    "imagecodecs._spng",
    "numpy.ma",
    "numpy.random",
    "judgekit.report.image_budget",
    *(f"{migrations.__name__}.{name}" for name in migrations.NAMES),
]

for module_name in LAZILY_IMPORTED_MODULES:
    importlib.import_module(module_name)
Image.preinit()
genai_prices.calc_price(genai_prices.Usage(input_tokens=1), "gpt-4o", provider_id="openai")
gc.freeze()  # a child's garbage collector would otherwise traverse, and so copy, every inherited object
