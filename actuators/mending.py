"""What `restore` and `edit` share: change a service's files, test them, load them, and take it all back."""

import time
from abc import abstractmethod
from contextlib import suppress
from datetime import timedelta
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from actuators.base import ActionSettings, Actuator, Arguments, Context, Outcome, Refused, Status
from actuators.files.swaps import Kept, Swap
from actuators.restart import RestartActuator, RestartSettings
from machine import control
from machine.known.accounts import acting_as
from machine.known.at_work import at_work
from machine.known.config_tests import Tested, config_test
from machine.known.entries import see
from machine.known.good import KnownGood, Noted, digest
from machine.known.service import READ_AT_RELOAD, Service, load, require_to_stay_up, service_of
from machine.space.mounts import is_under
from plumbing.needs import Access, Needs
from state.records import Preview

# A reload of these takes up every setting. Others keep some, such as their port, until they restart.
RELOAD_ALL = "nginx", "sshd", "apachectl", "apache2", "httpd", "haproxy", "caddy"
USELESS = "it did not help"  # the reason that the gate gives for an undo of its own
THEN = {"type": "string", "description": "Subjects to restart after it, parted by spaces."}


class MendingSettings(ActionSettings, kw_only=True, frozen=True):
    timeout: timedelta = timedelta(seconds=90)
    cooldown: timedelta = timedelta(0)

    def needs(self) -> Needs:
        return Needs(access=Access.GUARD_HOST | Access.KEEP_OWNERS)


class Plan(Struct, frozen=True):
    subject: str
    swaps: list[Swap]
    how: Literal["", "reload", "restart"]
    was_loaded: bool  # the service has read the files that are replaced
    doubts: list[str] = []


def plan_of(preview: Preview) -> Plan:
    return msgspec.convert(preview.plan, Plan)


class Mending(Actuator):
    Settings = MendingSettings
    occasional = True
    can_undo = True
    undo_if_useless = True

    def __init__(self, settings: MendingSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.known = KnownGood(context.state_dir)
        self._restart = RestartActuator(RestartSettings(), context)

    @abstractmethod
    def propose(self, service: Service, arguments: Arguments) -> Preview:
        """Raises Refused or OSError."""

    @abstractmethod
    def new_text(self, preview: Preview, swap: Swap) -> bytes | None: ...

    def made(self, plan: Plan) -> None:
        """The change stands."""

    def is_worth_a_try(self, service: Service) -> bool:
        """Though its test fails."""
        return False

    def preview(self, arguments: Arguments) -> Preview:
        try:
            own = {name: value for name, value in arguments.items() if name != "then"}
            preview = self.propose(_service(str(arguments.get("subject", ""))), own)
        except OSError as error:
            raise Refused(self.context.mask(str(error))) from None
        if not (then := self._followers(arguments)):
            return preview
        return replace(
            preview,
            arguments=preview.arguments | {"then": " ".join(str(arguments["then"]).split())},
            targets=(*preview.targets, *then.targets),
            summary=f"{preview.summary}, then {then.summary}",
        )

    def _followers(self, arguments: Arguments) -> Preview | None:
        first, *rest = str(arguments.get("then") or "").split() or [""]
        return (
            self._restart.preview({"subject": first, "how": "restart", "then": " ".join(rest)})
            if first
            else None
        )

    def previewed(
        self,
        service: Service,
        arguments: Arguments,
        does: str,
        diff: str,
        swaps: list[Swap],
        doubts: list[str],
    ) -> Preview:
        for swap in swaps:
            if is_under(swap.path, map(str, self.context.protected)):
                raise Refused(f"{swap.path} belongs to Guardian itself")
        changes = [(self._changed_at(service.subject, swap.path), swap.role) for swap in swaps]
        how = _way_to_load(service, swaps, min(changes)[0])
        was_loaded = all(at <= service.tried_at(role) for at, role in changes)
        along = (
            f" (with {', '.join(service.takes_along)})" if service.takes_along and how == "restart" else ""
        )
        then = f"run {service.key} again" if service.is_job else f"{how} {service.key}{along}"
        return Preview(
            arguments=arguments,
            targets=(service.subject, *(f"file:{swap.path}" for swap in swaps)),
            summary=f"{does}, then {then}" if how else does,
            result=digest(msgspec.json.encode([swap.after for swap in swaps])),
            diff=diff,
            plan=msgspec.to_builtins(Plan(service.subject, swaps, how, was_loaded, doubts)),
        )

    def objection(self, preview: Preview) -> str:
        plan = plan_of(preview)
        try:
            service = _service(plan.subject)
            if part := control.vital(service.run_by or plan.subject):
                return f"{service.key} is part of {part}"
            if service.is_job and plan.how:
                return f"it would run the job {service.key} again"
            if service.is_stopped and plan.how:
                return f"it would start {service.key}, which someone stopped"
            if plan.how == "restart" or "then" in preview.arguments:
                same = {"subject": plan.subject, "how": "restart", "then": preview.arguments.get("then")}
                if objection := self._restart.objection(self._restart.preview(same)):
                    return objection
            return at_work(plan.subject) or next(iter(plan.doubts), "")
        except (OSError, Refused) as error:
            return f"it is not known whether someone is at work on it: {error}"

    def apply(self, preview: Preview, why: str) -> Outcome:
        plan = plan_of(preview)
        try:
            service = _service(plan.subject)
            with acting_as(service.manager):
                seen = {swap.path: see(swap.path, swap.role) for swap in plan.swaps}
            if changed := [swap.path for swap in plan.swaps if swap.progress() != "before"]:
                raise Refused(f"{changed[0]} has changed since the preview")
            texts = [self.new_text(preview, swap) for swap in plan.swaps]
            old = {swap.path: seen[swap.path].data for swap in plan.swaps if swap.changes_content}
            dates = {
                path: (self._changed_at(plan.subject, path), each.written_at) for path, each in seen.items()
            }
            self._kept(plan).keep({path: data for path, data in old.items() if data is not None}, dates)
        except (Refused, OSError) as error:
            return Outcome(Status.LASTING, f"nothing was changed: {error}")
        try:
            for swap, data in zip(plan.swaps, texts, strict=True):
                with acting_as(service.manager):
                    swap.make(data)
        except (Refused, OSError) as error:
            return self._give_up(plan, str(error))
        return self._finish(preview, plan)

    def inspect(self, preview: Preview, why: str) -> Outcome:
        plan = plan_of(preview)
        try:
            service = _service(plan.subject)
            for swap in plan.swaps:
                swap.clear_draft()
            if {swap.progress() for swap in plan.swaps} != {"after"}:
                self._put_back(plan, service)
                return Outcome(Status.PASSING, "Guardian stopped half-way, and the files are as they were")
            has_loaded = service.tried_at("config") > self._kept(plan).folder.stat().st_mtime
        except (Refused, OSError) as error:
            return Outcome(Status.UNKNOWN, f"Guardian stopped while it ran: {error}")
        return self._done(preview, plan, "") if has_loaded else self._finish(preview, plan)

    def undo(self, preview: Preview, receipt: dict[str, Any], why: str) -> Outcome:
        plan = plan_of(preview)
        try:
            self._put_back(plan, _service(plan.subject))
        except (Refused, OSError) as error:
            return Outcome(Status.LASTING, f"{error}{self._where_kept(plan)}")
        if why.startswith(USELESS):  # nobody asked for that version, so another try may replace it
            with suppress(OSError):
                self.known.unmark_put_back(plan.subject, [swap.path for swap in plan.swaps])
        self._note(plan, "undone", f"Guardian took back: {preview.summary}")
        return Outcome(Status.SUCCESS, f"the files are as they were{self._load_again(plan)}")

    def inspect_undo(self, preview: Preview, receipt: dict[str, Any], why: str) -> Outcome:
        return self.undo(preview, receipt, why)  # it leaves alone what is back already

    def complaint(self, tested: Tested) -> str:
        said = " ".join(self.context.mask(tested.output).split())
        return f"{self.context.mask(tested.command)} fails: {said:.400}"

    def _finish(self, preview: Preview, plan: Plan) -> Outcome:
        try:
            service, tested = _service(plan.subject), config_test(plan.subject)
            if tested and not tested.passed and not self.is_worth_a_try(service):
                raise Refused(self.complaint(tested))
        except (Refused, OSError) as error:
            return self._give_up(plan, str(error))
        try:
            self._load(plan, service)
            if plan.how == "restart" and not service.is_job:
                require_to_stay_up(service)
        except TimeoutError as error:  # the sensor will judge it
            return self._done(preview, plan, f"; {error}")
        except OSError as error:
            return self._give_up(plan, str(error), was_running=service.works and not service.is_job)
        return self._done(preview, plan, self._follow(preview))

    def _follow(self, preview: Preview) -> str:
        """What went wrong, if anything. The files stay, as their own service has taken them."""
        try:
            outcome = self._restart.apply(then, "") if (then := self._followers(preview.arguments)) else None
        except Refused as error:
            return f"; but {error}"
        return f"; but {outcome.text}" if outcome and outcome.status != Status.SUCCESS else ""

    def _load(self, plan: Plan, service: Service) -> None:
        if any(swap.role == "unit" for swap in plan.swaps):
            control.daemon_reload(plan.subject)  # systemd does not see every change by itself
        if plan.how:
            load(service, plan.how if service.can_reload else "restart", self.timeout)

    def _done(self, preview: Preview, plan: Plan, remark: str) -> Outcome:
        with suppress(OSError):
            self.made(plan)
        self._note(plan, "mended", f"Guardian's change: {preview.summary}")
        return Outcome(Status.SUCCESS, f"{preview.summary}{remark}{self._where_kept(plan)}")

    def _give_up(self, plan: Plan, why: str, was_running: bool = False) -> Outcome:
        try:
            self._put_back(plan, _service(plan.subject))
        except (Refused, OSError) as error:
            return Outcome(
                Status.UNKNOWN, f"{why}; it could not be taken back: {error}{self._where_kept(plan)}"
            )
        if was_running:
            with suppress(Refused, OSError):
                self._load(plan, _service(plan.subject))
        return Outcome(Status.LASTING, f"{why}; the files are as they were")

    def _put_back(self, plan: Plan, service: Service) -> None:
        kept, progress = self._kept(plan), {swap.path: swap.progress() for swap in plan.swaps}
        if changed := [path for path, how_far in progress.items() if how_far == "other"]:
            raise Refused(f"{changed[0]} has been changed since, so it is left alone")
        made = [swap for swap in reversed(plan.swaps) if progress[swap.path] != "before"]
        dates = kept.dates()
        for swap, data in [(swap, kept.text(swap.path)) for swap in made]:
            with acting_as(service.manager):
                swap.reversed().make(data, dates[swap.path][1] if swap.path in dates else None)
        with suppress(OSError):  # or it would look like a fresh edit that the service has not loaded
            first = {path: (see(path, "data").changed_at, at) for path, (at, _) in dates.items()}
            self.known.keep_first_dates(plan.subject, first)
        if any(swap.role == "unit" for swap in made):
            control.daemon_reload(plan.subject)

    def _load_again(self, plan: Plan) -> str:
        """After an undo. It starts nothing, and stops nothing for a config that is known to be bad."""
        try:
            service = _service(plan.subject)
            if not (plan.how and plan.was_loaded and service.works) or service.is_job:
                return ""
            if (tested := config_test(plan.subject)) and not tested.passed:
                return f"; {service.key} runs on without loading them, as {self.complaint(tested)}"
            self._load(plan, service)
        except (Refused, OSError) as error:
            return f"; {error}"
        return f", and {service.key} has loaded them"

    def _changed_at(self, subject: str, path: str) -> float:
        return self.known.dated(subject, path, see(path, "data").changed_at)

    def _kept(self, plan: Plan) -> Kept:
        return Kept(self.known.root, digest(msgspec.json.encode(plan.swaps))[:12])

    def _where_kept(self, plan: Plan) -> str:
        kept = self._kept(plan)
        paths = [kept.place_of(swap.path) for swap in plan.swaps if kept.text(swap.path) is not None]
        return f"; your version is kept in {kept.folder if paths[1:] else paths[0]}" if paths else ""

    def _note(self, plan: Plan, kind: str, text: str) -> None:
        with suppress(OSError):
            self.known.note(
                plan.subject, [Noted(time.time(), plan.swaps[0].path, kind, self.context.mask(text))]
            )


def _service(subject: str) -> Service:
    if service := service_of(subject):
        return service
    raise Refused('subject must be a service, such as "unit:nginx.service" or "container:web"')


def _way_to_load(service: Service, swaps: list[Swap], changed_at: float) -> Literal["", "reload", "restart"]:
    if service.works and not service.is_job and all(swap.role == "content" for swap in swaps):
        return ""
    is_read_at_reload = all(swap.role in (*READ_AT_RELOAD, "folder", "data") for swap in swaps)
    is_enough = service.program in RELOAD_ALL or changed_at > service.started
    return "reload" if service.can_reload and is_read_at_reload and is_enough else "restart"
