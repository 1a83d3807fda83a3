import csv
import functools
import http.server
import shutil
import signal
import subprocess
import threading
import time
import traceback
from datetime import datetime

import av
import pytest

import tchnet
from camera_server import SECRET, Camera
from helpers import Brightness, grey, python_call, write_picture, write_video
from tchnet.io.addresses import without_secrets


@pytest.fixture
def camera(tmp_path):
    if not shutil.which("mediamtx"):
        pytest.skip("needs the mediamtx program, which conda-forge has")
    (camera := Camera(tmp_path)).start()
    yield camera
    camera.kill()


def wait_for(condition):
    for _ in range(2400):
        if condition():
            return
        time.sleep(0.05)
    pytest.fail("gave up waiting")


def test_stale_frames_are_dropped(camera):
    results = tchnet.predict_many(Brightness(), camera.url)
    first, sent = next(results), camera.sent
    wait_for(lambda: camera.sent > sent + 30)
    later = next(results)
    results.close()
    assert first.live and later.frame - first.frame > 15 and later.time > first.time > 1e9


def test_the_command_outlives_its_camera_and_ends_whole(camera, tmp_path):
    table, options = tmp_path / "counts.csv", ["--scale", 1, "--overlay", "heat", "--smooth", 1, "--plot", "plot.svg"]
    call = python_call("-m", "tchnet", "count", camera.url, "-o", table, *options)

    def rows():
        return list(csv.DictReader(table.read_text().splitlines())) if table.exists() else []

    with subprocess.Popen(**call, cwd=tmp_path, stderr=subprocess.PIPE) as process:
        try:
            wait_for(lambda: len(rows()) > 3 or process.poll())
            camera.kill()
            camera.start()
            restarted = time.time()
            wait_for(lambda: float(rows()[-3]["time"]) > restarted)
        finally:
            process.send_signal(signal.SIGTERM)
        errors = process.stderr.read()
    assert process.returncode == 143 and "Reconnecting" in errors and "connected again" in errors
    assert datetime.fromisoformat(rows()[-1]["clock"]).timestamp() > restarted and rows()[-1]["smoothed"]
    (overlay,) = (tmp_path / "heat").iterdir()
    with av.open(overlay) as video:
        assert len(list(video.decode(video=0))) == len(rows())
    assert SECRET not in errors + table.read_text() + overlay.name + (tmp_path / "plot.svg").read_text()


def test_a_source_that_never_opens_is_an_error_without_its_password(camera):
    for url in (camera.url.replace("user:", "other:"), camera.url + "era"):
        with pytest.raises(ConnectionError, match=r"rtsp://127\.0\.0\.1.*cannot be read") as caught:
            next(tchnet.predict_many(Brightness(), url))
        assert SECRET not in "".join(traceback.format_exception(caught.value))


def test_a_recording_or_picture_at_a_url_is_read_whole(tmp_path):
    write_video(tmp_path / "a.mkv", grey(90), frames=30)
    expected = tchnet.predict(Brightness(), write_picture(tmp_path / "a.jpg")).count
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        urls = [f"http://127.0.0.1:{server.server_port}/{name}" for name in ("a.mkv", "a.jpg")]
        *frames, picture = tchnet.predict_many(Brightness(), urls)
        server.shutdown()
    assert [frame.frame for frame in frames] == list(range(30)) and picture.count == expected


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("rtsp://admin:p@ss/w#rd@cam:554/live", "rtsp://cam:554/live"),
        ("http://cam/video?user=a&pwd=b@c&channel=2", "http://cam/video?channel=2"),
        ("https://cam/9f8A7b6C5d4E3f2a/index.m3u8", "https://cam/***/index.m3u8"),
        ("rtmp://cam/live/key", "rtmp://cam/live/***"),
    ],
)
def test_secrets_are_left_out_of_an_address(address, shown):
    assert without_secrets(address) == shown
