"""Serves a folder as a publisher of data sets does, and can spoil one file on the way."""

import hashlib
from http.server import SimpleHTTPRequestHandler


class Handler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        self.server.asked.append(self.path)

    def translate_path(self, path):
        return super().translate_path(path.replace("?", "-"))

    def copyfile(self, source, target):
        content = source.read()
        target.write(self.server.spoil(content) if self.path.endswith(self.server.victim) else content)


def list_checksums(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    lines = [f"{hashlib.sha256(path.read_bytes()).hexdigest()} {path.relative_to(folder)}\n" for path in files]
    (folder / "SHA256SUMS.txt").write_text("".join(lines))
    return folder
