"""A job's page as one HTML file that needs no server."""

import base64
import html
import json
import posixpath
import re
from string import Template

from separatrix.v1.storage_pb2 import IterationBatch
from separatrix.v1.training_pb2 import Iteration, Job
from separatrix_server.web.assets import PLOTLY, STATIC
from separatrix_server.web.documents import document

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


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _gather(name: str, modules: dict[str, str]) -> dict[str, str]:
    """A module and all that it imports, as data URLs. From those, only bare names resolve."""

    def bare(relative: re.Match[str]) -> str:
        imported = posixpath.normpath(posixpath.join(posixpath.dirname(name), relative[0]))
        _gather(imported, modules)
        return imported

    if name not in modules:
        source = _IMPORT.sub(bare, (STATIC / name).read_text("utf-8"))
        modules[name] = f"data:text/javascript;base64,{_base64(source.encode())}"
    return modules


def render_page(job: Job, events: list[Iteration], picture_json: str) -> str:
    picture = json.loads(picture_json)
    solid = picture is not None and len(picture["axes"]) == 3
    data = {
        "job": document(job),
        "log": _base64(IterationBatch(iterations=events).SerializeToString()),
        "picture": picture,
    }
    return _PAGE.substitute(
        title=html.escape(job.name),
        style="".join(path.read_text("utf-8") for path in sorted(STATIC.glob("styles/*.css"))),
        data=json.dumps(data).replace("<", r"\u003c"),  # a label must not close the element
        plotly=PLOTLY.read_text("utf-8") if solid else "",
        modules=json.dumps({"imports": _gather("standalone.js", {})}),
    )
