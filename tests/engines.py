"""A stand-in for Docker on a Unix socket, written from its API's specification."""

import json
import queue
import socketserver
import struct
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qs, urlsplit

NEVER = "0001-01-01T00:00:00Z"


def stamp(date):
    return datetime.fromtimestamp(date, UTC).strftime("%Y-%m-%dT%H:%M:%S.%f000Z")


class Docker:
    def __init__(self, path):
        self.path, self.containers, self.past, self.streams = path, {}, [], []
        self.server = None

    def serve(self):
        self.path.unlink(missing_ok=True)
        self.server = socketserver.ThreadingUnixStreamServer(str(self.path), Handler)
        self.server.daemon_threads, self.server.docker = True, self
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def crash(self):
        """It leaves its socket behind, and forgets its events."""
        self.server.shutdown()
        self.server.server_close()
        for stream in self.streams:
            stream.put(None)
        self.past, self.streams = [], []

    def tell(self, name, action, **attributes):
        actor = {"ID": f"id-{name}", "Attributes": {"name": name, **attributes}}
        event = {"Type": "container", "Action": action, "Actor": actor, "timeNano": time.time_ns()}
        self.past.append(event)
        for stream in self.streams:
            stream.put(event)

    def state(self, name):
        return self.containers[f"id-{name}"]["State"]

    def run(self, name, labels=None, attach=False, binds=(), **host_config):
        self.containers[f"id-{name}"] = {
            "Id": f"id-{name}",
            "Name": f"/{name}",
            "RestartCount": 0,
            "State": {"Status": "created", "StartedAt": NEVER, "FinishedAt": NEVER, "Health": None},
            "Config": {"Image": "app:1", "Labels": labels, "Env": ["DB_PASSWORD=hunter2hunter2"]},
            "HostConfig": {"RestartPolicy": {"Name": "no"}, **host_config},
            "Mounts": [{"Type": "bind", "Source": each, "Destination": "/data"} for each in binds],
            "NetworkSettings": {"Ports": {"80/tcp": [{"HostIp": "", "HostPort": "8080"}], "81/tcp": None}},
        }
        for action in ("create", "attach") if attach else ("create",):
            self.tell(name, action)
        self.start(name)

    def start(self, name, ago=0):
        self.state(name).update(
            Status="running", ExitCode=0, OOMKilled=False, StartedAt=stamp(time.time() - ago)
        )
        self.tell(name, "start")

    def die(self, name, status, then="exited", **state):
        self.containers[f"id-{name}"]["RestartCount"] += then == "restarting"
        self.state(name).update(Status=then, ExitCode=status, FinishedAt=stamp(time.time()), **state)
        self.tell(name, "die", exitCode=str(status))

    def stop(self, name, status=137):
        self.tell(name, "kill", signal="15")
        self.die(name, status)
        self.tell(name, "stop")

    def remove(self, name):
        del self.containers[f"id-{name}"]
        self.tell(name, "destroy")


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        docker, url = self.server.docker, urlsplit(self.path)
        self.close_connection = True
        if url.path == "/events":
            return self.events(docker, {key: value[0] for key, value in parse_qs(url.query).items()})
        if url.path == "/containers/json":
            found = list(docker.containers.values())
            return self.reply(200, [{"Id": each["Id"], "State": each["State"]["Status"]} for each in found])
        name, what = url.path.split("/")[2:]
        if not (found := docker.containers.get(name) or docker.containers.get(f"id-{name}")):
            return self.reply(404, {"message": f"No such container: {name}"})
        if what == "logs":
            lines = [(1, f"{stamp(1e9)} ready\n".encode()), (2, f"{stamp(2e9)} lost it\r\n".encode())]
            return self.reply(
                200, b"".join(struct.pack("!BxxxI", to, len(line)) + line for to, line in lines)
            )
        return self.reply(200, found)

    def events(self, docker, query):
        stream, actions = queue.Queue(), json.loads(query["filters"])["event"]
        if "until" in query:
            for event in docker.past:
                if float(query["since"]) <= event["timeNano"] / 1e9 <= float(query["until"]):
                    stream.put(event)
            stream.put(None)
        else:
            docker.streams.append(stream)
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for event in iter(stream.get, None):
            if event["Action"].partition(":")[0] in actions:
                line = json.dumps(event).encode() + b"\n"
                self.wfile.write(b"%x\r\n%s\r\n" % (len(line), line))
        with suppress(BrokenPipeError):  # the sensor was closed first
            self.wfile.write(b"0\r\n\r\n")

    def reply(self, status, body):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass
