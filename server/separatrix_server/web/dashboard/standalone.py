"""A job's page as one HTML file that needs no server."""

import base64
import html
import json
import posixpath
import re
from string import Template

from separatrix.v1.training_pb2 import Iteration, Job
from separatrix_server.web.dashboard.assets import PLOTLY, STATIC
from separatrix_server.web.dashboard.documents import document, log_json

_IMPORT = re.compile(r'(?<=from ")\.[^"]+')
_PAGE = Template("""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; \
script-src 'unsafe-inline' data:; style-src 'unsafe-inline'; img-src data:">
<title>$title · Separatrix</title>
<style>$style</style>
<main></main>
<script type="application/json" id="job">$data</script>
<script>$plotly</script>
<script type="importmap">$modules</script>
<script type="module">import "standalone.js";</script>
</html>
""")


def _import_map(name: str, modules: dict[str, str]) -> dict[str, str]:
    """Add a module and all that it imports to `modules`, as data URLs by name.

    A relative import does not resolve from a data URL, so each becomes a name in the map.
    """

    def to_name(relative: re.Match[str]) -> str:
        imported = posixpath.normpath(posixpath.join(posixpath.dirname(name), relative[0]))
        _import_map(imported, modules)
        return imported

    if name not in modules:
        source = _IMPORT.sub(to_name, (STATIC / name).read_text("utf-8"))
        modules[name] = f"data:text/javascript;base64,{base64.b64encode(source.encode()).decode()}"
    return modules


def render_page(job: Job, events: list[Iteration], picture_json: str) -> str:
    picture = json.loads(picture_json)
    needs_plotly = picture is not None and len(picture["axes"]) == 3
    data = f"[{json.dumps(document(job))},{log_json(events)},{picture_json}]"
    return _PAGE.substitute(
        title=html.escape(job.name),
        style="".join(path.read_text("utf-8") for path in sorted(STATIC.glob("styles/*.css"))),
        data=data.replace("<", r"\u003c"),  # a label must not close the element
        plotly=PLOTLY.read_text("utf-8") if needs_plotly else "",
        modules=json.dumps({"imports": _import_map("standalone.js", {})}),
    )
