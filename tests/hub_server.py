"""A local stand-in for the parts of the Hugging Face Hub that pushing and downloading use."""

import base64
import hashlib
import json
import os
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

COMMIT = "c" * 40


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def reply(self, content, status=200, **headers):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def do_POST(self):
        body, repos = self.rfile.read(int(self.headers["Content-Length"])), self.server.repos
        if self.path == "/api/repos/create":
            request = json.loads(body)
            repo = f"{request['organization']}/{request['name']}"
            private = request.get("private") or request.get("visibility") == "private"
            repos.setdefault(repo, {"private": private, "files": {}})
            return self.reply({"url": f"{self.server.url}/{repo}"})
        if self.path == "/api/validate-yaml":
            return self.reply({})
        repo, action = re.match(r"/api/models/(.+)/(preupload|commit)/", self.path).groups()
        if action == "preupload":
            files = json.loads(body)["files"]
            return self.reply({"files": [file | {"uploadMode": "regular", "shouldIgnore": False} for file in files]})
        for item in map(json.loads, body.splitlines()):
            if item["key"] == "file":
                repos[repo]["files"][item["value"]["path"]] = base64.b64decode(item["value"]["content"])
        self.reply({"commitUrl": f"{self.server.url}/{repo}/commit/{COMMIT}", "commitOid": COMMIT})

    def do_GET(self):
        match = re.match(r"/(.+)/resolve/[^/]+/(.+)", self.path)
        self.server.requests.append(self.path)
        content = match and self.server.repos.get(match[1], {"files": {}})["files"].get(match[2])
        if not content:
            return self.reply(
                {}, 404, X_Error_Code="EntryNotFound" if match and match[1] in self.server.repos else "RepoNotFound"
            )
        self.reply(content, ETag=f'"{hashlib.sha1(content).hexdigest()}"', X_Repo_Commit=COMMIT)

    do_HEAD = do_GET


@contextmanager
def local_hub(home):
    """Yield the server, and an environment in which the real client talks to this server alone."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.repos, server.requests, server.url = {}, [], f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, daemon=True).start()
    environment = {key: value for key, value in os.environ.items() if not key.startswith("HF_")}
    environment |= {"HF_ENDPOINT": server.url, "HF_HOME": str(home), "HF_TOKEN": "test", "HF_HUB_DISABLE_XET": "1"}
    try:
        yield server, environment | {"NO_PROXY": "127.0.0.1", "HF_HUB_DISABLE_TELEMETRY": "1"}
    finally:
        server.shutdown()
        server.server_close()
