"""The other ends of links: servers on loopback, and devices on pseudo-terminals."""

import json
import os
import pty
import select
import shutil
import socket
import ssl
import subprocess
import threading
import tty
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from paho.mqtt.client import CallbackAPIVersion, Client

from rigs import wait_for
from tiers import need


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def certify():
    """Writes cert.pem and key.pem, for 127.0.0.1."""
    options = (
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN=test "
        "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    )
    openssl = need(shutil.which("openssl"), "openssl")
    subprocess.run([openssl, *options.split()], check=True, capture_output=True)


class WebServer:
    scheme, kind = "http", "webhook"

    def __init__(self):
        self.port, self.tls, self.answer = free_port(), False, lambda message: 200
        self.messages, self.requests, self._server = [], [], None

    def start(self):
        outer = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                outer.requests.append((self.path, self.headers))
                if (status := outer.answer(message)) == 200:
                    outer.messages.append(message)
                self.send_response(status)
                self.send_header("Location", "/elsewhere")
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        if self.tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain("cert.pem", "key.pem")
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def stop(self):
        if self._server:
            self._server.shutdown()
            self._server.server_close()
        self._server = None


class Mosquitto:
    """With a subscriber whose session outlasts the broker, on a second port."""

    scheme, kind = "mqtt", "mqtt"

    def __init__(self):
        found = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
        self._program = need(found, "mosquitto")
        self.port, self._side_port, self.tls, self.settings = free_port(), free_port(), False, ""
        self.messages, self.topics, self._process = [], [], None

    def start(self):
        here = Path.cwd()
        tls = f"certfile {here}/cert.pem\nkeyfile {here}/key.pem" if self.tls else ""
        Path("mosquitto.conf").write_text(
            f"user root\nper_listener_settings true\nmax_queued_messages 0\npersistence true\n"
            f"persistence_location {here}/\nlistener {self._side_port} 127.0.0.1\n"
            f"allow_anonymous true\nlistener {self.port} 127.0.0.1\n{tls}\n"
            f"{self.settings or 'allow_anonymous true'}\n"
        )
        self._process = subprocess.Popen([self._program, "-c", "mosquitto.conf"], stderr=-3)
        wait_for(lambda: is_listening(self._side_port))
        client = self._client = Client(CallbackAPIVersion.VERSION2, "test", clean_session=False)
        subscribed = threading.Event()
        client.on_subscribe, client.on_message = lambda *_: subscribed.set(), self._receive
        client.connect("127.0.0.1", self._side_port)
        client.subscribe("#", qos=1)
        client.loop_start()
        assert subscribed.wait(20)

    def _receive(self, client, _, message):
        self.topics.append(message.topic)
        self.messages.append(json.loads(message.payload))

    def stop(self):
        if self._process:
            self._client.disconnect()
            self._client.loop_stop()
            self._process.terminate()
            self._process.wait()
        self._process = None


class Device:
    """A serial device at the path `name`. `reply` gives its answer to each line."""

    def __init__(self, name, reply=lambda line: ""):
        self._far, self._near = pty.openpty()
        tty.setraw(self._near)
        self._path, self.reply, self.lines = Path(name), reply, []
        self._path.symlink_to(os.ttyname(self._near))
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._answer, daemon=True)
        self._thread.start()

    def _answer(self):
        received = b""
        while not self._closed.is_set():
            if select.select([self._far], [], [], 0.02)[0]:
                *lines, received = (received + os.read(self._far, 4096)).split(b"\r\n")
                for line in map(bytes.decode, lines):
                    self.lines.append(line)
                    with suppress(OSError):
                        os.write(self._far, self.reply(line).encode())

    def close(self):
        self._closed.set()
        self._thread.join()
        self._path.unlink()
        os.close(self._far)
        os.close(self._near)


class Rak3172:
    """The replies that RAK's manual gives."""

    def __init__(self, joined=True):
        self.joined, self.acknowledging, self.payloads = joined, False, []

    def __call__(self, line):
        command, _, value = line.partition("=")
        if command == "AT+NJS":
            return f"AT+NJS={self.joined:d}\r\nOK\r\n"
        if command == "AT+JOIN":
            self.joined = True
            return "OK\r\n+EVT:JOINED\r\n"
        if command == "AT+CFM":
            self.acknowledging = value == "1"
            return "OK\r\n"
        if command != "AT+SEND" or not self.joined:
            return "AT_ERROR\r\n"
        self.payloads.append(value.partition(":")[2])
        return f"OK\r\n+EVT:{'SEND_CONFIRMED_OK' if self.acknowledging else 'TX_DONE'}\r\n"
