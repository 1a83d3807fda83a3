"""A camera on loopback: MediaMTX, an RTSP server, and a thread that publishes frames to it."""

import itertools
import json
import socket
import subprocess
import threading
import time
from contextlib import suppress

import av

from helpers import grey

SECRET = "s3cretPass"


class Camera:
    """Frame n has the grey level 2·(n mod 100), and `sent` is the newest n."""

    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url, self.config, self.sent = f"rtsp://user:{SECRET}@127.0.0.1:{self.port}/cam", folder / "mtx.yml", 0
        user = {"user": "user", "pass": SECRET, "permissions": [{"action": "publish"}, {"action": "read"}]}
        settings = dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False) | {"paths": {"cam": {}}}
        settings |= {"rtspAddress": f"127.0.0.1:{self.port}", "rtspTransports": ["tcp"], "authInternalUsers": [user]}
        self.config.write_text(json.dumps(settings))

    def start(self):
        self.server = subprocess.Popen(["mediamtx", self.config], cwd=self.config.parent, stdout=subprocess.DEVNULL)
        self.publisher, first = threading.Thread(target=self._publish), self.sent
        self.publisher.start()
        while self.sent < first + 3:
            assert self.server.poll() is None
            time.sleep(0.05)

    def kill(self):
        self.server.kill()
        self.server.wait()
        self.publisher.join()

    def _publish(self):
        while self.server.poll() is None:
            time.sleep(0.1)
            with suppress(av.FFmpegError), av.open(self.url, "w", "rtsp", {"rtsp_transport": "tcp"}) as output:
                stream = output.add_stream("libx264", 20, {"tune": "zerolatency", "g": "5"}, width=64, height=48)
                for number in itertools.count(self.sent + 1):
                    output.mux(stream.encode(av.VideoFrame.from_image(grey(2 * (number % 100)))))
                    self.sent = number
                    time.sleep(0.05)
