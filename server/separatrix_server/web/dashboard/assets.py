"""Where the pages' files are."""

from importlib.metadata import distribution
from pathlib import Path

STATIC = Path(__file__).parents[1] / "static"
PLOTLY = Path(str(distribution("plotly").locate_file("plotly/package_data/plotly.min.js")))
