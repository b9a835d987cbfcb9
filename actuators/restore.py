"""Puts a service's files, links, owners and modes back as they were when it last worked."""

from actuators.base import Arguments, Refused
from actuators.files.swaps import Swap
from actuators.mending import THEN, Mending, Plan, plan_of
from machine.known.accounts import owner_text
from machine.known.differences import Difference, differences
from machine.known.diffs import compare
from machine.known.entries import BY_RIGHTS, see
from machine.known.reading import real
from machine.known.service import Service
from plumbing.tools import Schema, schema
from state.records import Preview

MOST_NAMED = 3  # paths in a summary


class RestoreActuator(Mending):
    does = "Put a service's files back as they were when it last worked, and reload or restart it."

    def parameters(self) -> Schema:
        paths = {"type": "string", "description": "One path on each line. Leave it out for all that changed."}
        return schema(
            {"subject": {"type": "string", "description": "Such as unit:nginx.service"}},
            {"paths": paths, "then": THEN},
        )

    def reach(self) -> set[str]:
        return {"restore the known good of any service"}

    def propose(self, service: Service, arguments: Arguments) -> Preview:
        chosen = self._choose(service, arguments.get("paths") or "")
        by_path = {
            each.path: each
            for each in sorted(chosen, key=lambda each: (each.path, each.kind not in BY_RIGHTS))
        }
        swaps = [Swap(each.path, each.now, each.good) for each in by_path.values()]
        doubts = [each.doubt for each in chosen if each.doubt]
        doubts += [
            f"{each.text}, which {service.key} has not loaded" for each in chosen if _is_unloaded(each)
        ]
        steps = [
            _does(each, [other.kind for other in chosen if other.path == path])
            for path, each in by_path.items()
        ]
        more = f" and {len(steps) - MOST_NAMED} more" if steps[MOST_NAMED:] else ""
        diff = "".join(self._diff(service, swap, by_path[swap.path]) for swap in swaps)
        exact = {"subject": service.subject, "paths": "\n".join(by_path)}
        return self.previewed(service, exact, ", ".join(steps[:MOST_NAMED]) + more, diff, swaps, doubts)

    def new_text(self, preview: Preview, swap: Swap) -> bytes | None:
        return self.known.copy(plan_of(preview).subject, swap.after) if swap.after else None

    def made(self, plan: Plan) -> None:
        self.known.mark_put_back(plan.subject, {swap.path: swap.before for swap in plan.swaps})

    def is_worth_a_try(self, service: Service) -> bool:
        """It is down anyway, and has worked with just these files. A test may lack what systemd gives it."""
        return not service.works and not differences(
            self.context.state_dir, service.subject, self.context.mask_file
        )

    def _choose(self, service: Service, paths: object) -> list[Difference]:
        if self.known.since(service.subject) is None:
            raise Refused(f"Guardian has never seen {service.key} healthy, so it knows no way back")
        found = differences(self.context.state_dir, service.subject, self.context.mask_file, bool(paths))
        if not found:
            raise Refused(f"nothing has changed since {service.key} last worked")
        changed, refused = {each.path for each in found}, {each.path: each for each in found if each.refusal}
        lines = paths if isinstance(paths, list) else str(paths).splitlines()
        asked = {path if path in changed else real(path) for line in lines if (path := str(line).strip())}
        asked = asked or changed - refused.keys() or changed
        for path in sorted(asked):
            if path not in changed:
                raise Refused(f"{path:.200} has not changed since {service.key} last worked")
            if path in refused:
                raise Refused(f"{path} is not put back: {refused[path].refusal}")
        lost = (each.path for each in found if (each.kind, each.role) == ("removed", "folder"))
        asked |= {folder for folder in lost if any(path.startswith(f"{folder}/") for path in asked)}
        return [each for each in found if each.path in asked]

    def _diff(self, service: Service, swap: Swap, difference: Difference) -> str:
        before, after, lines = swap.before, swap.after, []
        if difference.diff:
            old = see(swap.path, swap.role).data or b""
            new = (after and self.known.copy(service.subject, after)) or b""
            lines = compare(swap.path, swap.role, old, new, self.context.mask_file).diff.split("\n")[2:-1]
        for sign, entry, other in ("-", before, after), ("+", after, before):
            if entry and entry.form == "link":
                lines.append(f"{sign}link to {entry.content}")
            elif entry and (
                not other or (entry.uid, entry.gid, entry.mode) != (other.uid, other.gid, other.mode)
            ):
                lines.append(
                    f"{sign}{entry.form} of {owner_text(entry.uid, entry.gid)}, mode {entry.mode:03o}"
                )
        heads = (
            f"--- {f'a{swap.path}' if before else '/dev/null'}",
            f"+++ {f'b{swap.path}' if after else '/dev/null'}",
        )
        return "\n".join([*heads, *lines, ""])


def _is_unloaded(difference: Difference) -> bool:
    return not difference.loaded and difference.kind not in BY_RIGHTS


def _does(difference: Difference, kinds: list[str]) -> str:
    if difference.kind in BY_RIGHTS:
        whole = " and of all in it" if difference.now and difference.now.owns_all else ""
        return f"put back the {' and '.join(kinds)} of {difference.path}{whole}"
    return f"set {difference.path} aside" if difference.kind == "new" else f"put back {difference.path}"
