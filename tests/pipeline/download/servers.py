"""Web servers on loopback that can be told to fail, and the command in a process of its own."""

import subprocess
import sys
import threading

from werkzeug.serving import WSGIRequestHandler, make_server
from werkzeug.wrappers import Request, Response

import cxrprep

PORTS = set()
"""The only ones to which a test may connect."""


class _Quiet(WSGIRequestHandler):
    def log(self, *arguments):
        pass


class Server:
    """Runs a WSGI application. ``faults`` maps a part of a path to what happens to each GET of it."""

    def __init__(self, application):
        self.application = application
        self.faults, self.gets = {}, []
        self.stalled, self.ended = threading.Event(), threading.Event()
        self.http = make_server("127.0.0.1", 0, self, threaded=True, request_handler=_Quiet)
        self.url = f"http://127.0.0.1:{self.http.port}"

    def __enter__(self):
        PORTS.add(self.http.port)
        threading.Thread(target=self.http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.ended.set()
        self.http.shutdown()
        PORTS.discard(self.http.port)

    def __call__(self, environ, start_response):
        request = Request(environ)
        fault = next((how for part, how in self.faults.items() if part in request.path), "")
        if request.method != "GET":
            return self.application(environ, start_response)
        self.gets.append((request.path, request.headers.get("Range", "")))
        if fault == "no ranges":
            environ.pop("HTTP_RANGE", None)
        answer = Response.from_app(self.application, environ, buffered=True)
        body = answer.get_data()
        if fault == "missing":
            answer = Response(status=404)
        elif fault == "short":
            answer.set_data(body[: len(body) // 2])
        elif fault == "flipped":
            answer.set_data(body[:-1] + bytes([body[-1] ^ 1]))
        elif fault in ("cut", "cut once", "dead", "stalled"):  # The headers still promise it all.
            keep = {"cut": 100_000, "dead": 0}.get(fault, len(body) // 2)
            answer.response = self._cut(body[:keep], wait=fault == "stalled")
            self.faults = {
                part: how
                for part, how in self.faults.items()
                if part not in request.path or how != "cut once"
            }
        return answer(environ, start_response)

    def _cut(self, body, wait):
        yield body
        if wait:
            self.stalled.set()
            self.ended.wait(60)

    def fetched(self, part):
        """The range of each GET of a path with this part."""
        return [wanted for path, wanted in self.gets if part in path]


def start(*arguments, before=""):
    """Start ``cxrprep download``."""
    code = f"{before}\nfrom cxrprep.cli.prep import main\nmain()"
    return subprocess.Popen(
        [sys.executable, "-c", code, "download", *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def file_limit(size):
    """Code after which no file can grow past a size, as on a disk that has filled."""
    return f"import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, ({size}, {size}))"


def visible(root):
    """The files that are not in a hidden folder."""
    paths = [path.relative_to(root).as_posix() for path in root.rglob("*") if path.is_file()]
    return sorted(path for path in paths if not path.startswith("."))


def build(source, root):
    return cxrprep.build(
        source, root=root, cache=root.parent / "cache", features="cxr", size=32, sketch=False, workers=1
    )
