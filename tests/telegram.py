"""The part of Telegram's Bot API that Guardian uses, from its specification, with the people who tap."""

import itertools
import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.screens import Shown

TOKEN = "424242:AAEs3cr3t-of_the-bot"
OWNER = {"id": 1001, "is_bot": False, "first_name": "Owner", "username": "owner"}
STRANGER = {"id": 6006, "is_bot": False, "first_name": "Stranger"}
GROUP = -100200


class Refusal(Exception):
    pass


def require(condition, description, status=400):
    if not condition:
        raise Refusal(status, description)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        _, bot, method = self.path.split("/")
        arguments = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        try:
            require(bot == f"bot{TOKEN}", "Unauthorized", 401)
            require(method not in self.server.failing, "Bad Gateway", 502)
            require(hasattr(self.server, method), "Not Found", 404)
            with self.server.changed:
                status, answer = 200, {"ok": True, "result": getattr(self.server, method)(**arguments)}
                self.server.changed.notify_all()
        except Refusal as refusal:
            status, description = refusal.args
            answer = {"ok": False, "error_code": status, "description": description}
        body = json.dumps(answer).encode()
        with suppress(OSError):  # a poller may have gone
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass


class Telegram(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.port, self.url = self.server_port, f"http://127.0.0.1:{self.server_port}"
        self.table = f'[notify.telegram]\nurl = "{self.url}"\ntoken = "{TOKEN}"\nallow = [{OWNER["id"]}]\n'
        self.changed, self.ids = threading.Condition(), itertools.count(5000)
        self.messages, self.updates, self.answers = {}, [], []
        self.failing, self.webhook, self.poller = set(), "", None

    # What a bot may call.

    def getMe(self):
        return {"id": 424242, "is_bot": True, "first_name": "Guardian", "username": "lab_bot"}

    def getWebhookInfo(self):
        return {"url": self.webhook, "has_custom_certificate": False, "pending_update_count": 0}

    def getChat(self, chat_id):
        require(chat_id in (OWNER["id"], STRANGER["id"], GROUP), "Bad Request: chat not found")
        return {"id": chat_id, "type": "private" if chat_id > 0 else "supergroup"}

    def _content(self, text, reply_markup=None, link_preview_options=None):
        require(0 < len(text.strip().encode("utf-16-le")) <= 2 * 4096, "Bad Request: message is too long")
        buttons = [each for row in (reply_markup or {}).get("inline_keyboard", []) for each in row]
        require(all(0 < len(each["callback_data"].encode()) <= 64 for each in buttons), "BUTTON_DATA_INVALID")
        return {"text": text, "buttons": {each["text"]: each["callback_data"] for each in buttons}}

    def sendMessage(self, chat_id, disable_notification=False, **content):
        message = {"message_id": next(self.ids), "chat": self.getChat(chat_id), "date": 1}
        self.messages[message["message_id"]] = (
            message | self._content(**content) | {"rang": not disable_notification}
        )
        return message

    def editMessageText(self, chat_id, message_id, **content):
        require(message_id in self.messages, "Bad Request: message to edit not found")
        edited = self.messages[message_id] | self._content(**content)
        require(edited != self.messages[message_id], "Bad Request: message is not modified")
        self.messages[message_id] = edited
        return {"message_id": message_id, "chat": self.getChat(chat_id), "date": 1}

    def deleteMessage(self, chat_id, message_id):
        require(self.messages.pop(message_id, None), "Bad Request: message to delete not found")
        return True

    def answerCallbackQuery(self, callback_query_id, text=""):
        require(len(text) <= 200, "Bad Request: MESSAGE_TOO_LONG")
        self.answers.append(text)
        return True

    def getUpdates(self, offset=0, timeout=0, allowed_updates=()):
        require(not self.webhook, "Conflict: can't use getUpdates method while webhook is active", 409)
        self.updates = [each for each in self.updates if each["update_id"] >= offset]
        self.poller = me = object()
        self.changed.notify_all()
        self.changed.wait_for(lambda: self.updates or self.poller is not me, timeout)
        require(self.poller is me, "Conflict: terminated by other getUpdates request", 409)
        return self.updates[:100]

    # What people do.

    def _happen(self, **update):
        with self.changed:
            self.updates.append({"update_id": next(self.ids), **update})
            self.changed.notify_all()

    def tap(self, data, person=OWNER):
        self._happen(
            callback_query={"id": str(next(self.ids)), "from": person, "chat_instance": "1", "data": data}
        )

    def write(self, text, person=OWNER, chat=None):
        place = {"message_id": next(self.ids), "chat": self.getChat(chat or person["id"]), "date": 1}
        self._happen(message=place | {"from": person, "text": text})

    def screen(self):
        with self.changed:
            return [Shown(each["text"], each["buttons"], each["rang"]) for each in self.messages.values()]
