"""A Telegram bot, which fetches its taps and messages by long polling."""

from collections.abc import Iterator
from typing import Any, Generic, TypeVar

from msgspec import Struct, field

from guardian.config import notify
from guardian.outputs.messages import Message
from guardian.outputs.phone.calls import LONGEST_ANSWER, TIMEOUT, Caller, Rejected, decode
from guardian.outputs.phone.service import Heard
from guardian.outputs.recipients import hash_of
from guardian.outputs.text import one_line

T = TypeVar("T")
POLL_FOR = 50  # seconds
BAD_TOKEN = "check `token`; @BotFather shows it"
NO_CHAT = "open the bot in Telegram and press Start, or check `chat`"
REMEDIES = {
    401: BAD_TOKEN,
    404: BAD_TOKEN,
    403: NO_CHAT,
    409: "give this Guardian a bot of its own, since only one program can read a bot's messages",
}


class Reply(Struct, Generic[T]):
    result: T


class User(Struct):
    id: int
    first_name: str = ""
    username: str = ""


class Chat(Struct):
    id: int


class Said(Struct):
    message_id: int
    chat: Chat
    sender: User | None = field(name="from", default=None)
    text: str = ""


class Tap(Struct):
    id: str
    sender: User = field(name="from")
    data: str = ""


class Update(Struct):
    update_id: int
    message: Said | None = None
    callback_query: Tap | None = None


class Bot:
    """The calls, which need no more than the token."""

    def __init__(self, url: str, token: str) -> None:
        self._caller = Caller(f"{url.rstrip('/')}/bot{token}")

    def call(self, method: str, kind: Any = Any, **arguments: Any) -> Any:
        wait = TIMEOUT + arguments.get("timeout", 0)
        try:
            with self._caller.open("POST", f"/{method}", {}, arguments, wait) as answer:
                return decode(answer.read(LONGEST_ANSWER), Reply[kind], "Telegram").result
        except Rejected as rejected:
            remedy = NO_CHAT if "chat not found" in rejected.said else REMEDIES.get(rejected.status)
            raise Rejected(rejected.status, rejected.said + f"; {remedy}" * bool(remedy)) from None

    def updates(self) -> Iterator[Update | None]:
        """An update is confirmed only by the next call, so one that was not dealt with comes again."""
        confirming: dict[str, int] = {}
        wait = 0  # at first, to learn at once that the line works
        while True:
            kinds = ["message", "callback_query"]
            found = self.call("getUpdates", list[Update], timeout=wait, allowed_updates=kinds, **confirming)
            yield None
            yield from found
            # No offset is kept, since the ids start anew after an idle week, and perhaps lower.
            confirming, wait = {"offset": found[-1].update_id + 1} if found else {}, POLL_FOR


def name_of(user: User) -> str:
    name = one_line(f"@{user.username}" if user.username else user.first_name, 40)
    return f"{name} ({user.id})".strip()


class Telegram:
    label = "notify.telegram"

    def __init__(self, settings: notify.Telegram) -> None:
        self.bot, self._allowed = Bot(settings.url, settings.token), settings.allow
        self.chat = settings.chat or settings.allow[0]
        self.hash = hash_of(f"telegram {settings.token.partition(':')[0]} {self.chat}")
        self.least = settings.severity

    def send(self, message: Message, buttons: dict[str, str], place: str = "", chat: str = "") -> str:
        row = [{"text": label, "callback_data": token} for token, label in buttons.items()]
        content = {  # with no parse_mode, so that text from a log stays text
            "text": f"{message.title}\n\n{message.body}".strip(),
            "reply_markup": {"inline_keyboard": [row] if row else []},
            "link_preview_options": {"is_disabled": True},
        }
        if place and self._edit(place, content):
            return place
        is_silent, to = message.loudness == "info", int(chat or self.chat)
        sent = self.bot.call("sendMessage", Said, chat_id=to, disable_notification=is_silent, **content)
        return f"{sent.chat.id} {sent.message_id}"

    def _edit(self, place: str, content: dict[str, Any]) -> bool:
        """Not if the message has been deleted, or is too old."""
        try:
            self.bot.call("editMessageText", **_at(place), **content)
        except Rejected as rejected:
            if rejected.status != 400:
                raise
            return "not modified" in rejected.said
        return True

    def remove(self, place: str) -> None:
        self.bot.call("deleteMessage", **_at(place))

    def objection(self) -> str:
        """None: each tap names its sender."""
        return ""

    def listen(self, after: str) -> Iterator[Heard | None]:
        return (self._heard(update) if update else None for update in self.bot.updates())

    def _heard(self, update: Update) -> Heard | None:
        id, tap, said = str(update.update_id), update.callback_query, update.message
        if not (sender := tap.sender if tap else said and said.sender):
            return None
        heard = Heard(id, f"{name_of(sender)}, through Telegram", sender.id in self._allowed)
        if tap:
            return heard._replace(token=tap.data, receipt=tap.id)
        if said and said.text and said.chat.id in (self.chat, sender.id):  # no other group gets an answer
            return heard._replace(text=said.text, chat=str(said.chat.id))
        return None

    def acknowledge(self, tap: Heard, text: str) -> None:
        self.bot.call("answerCallbackQuery", callback_query_id=tap.receipt, text=one_line(text, 190))


def _at(place: str) -> dict[str, int]:
    chat, message = map(int, place.split())
    return {"chat_id": chat, "message_id": message}
