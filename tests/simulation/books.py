"""A world in which work can be taken back, and a step can come again in another form."""

from tests.simulation.world import Provider, World

_WRITES = ("act", "work")
# What the provider said as late as this before a crash may not have been recorded.
_UNRECORDED_SECONDS = 0.001


class Books(World):
    """A step has a `memo`, which a correction changes, and lies `within` the operators that undo it when they fail.

    An undo has its step's arguments, and the key that it `reverts`.
    """

    is_undoing_all = False
    amended_in = 0
    """The leg that began the latest revision."""

    def effects(self, key=None, memo=None):
        """Those that stand."""
        done = (each for each in self.actions if each.state == "SUCCEEDED" and not each.is_undone)
        return [each for each in done if key in (None, each.key) and memo in (None, each.args["memo"])]

    def due_for_undo(self):
        steps = (each for each in self.effects() if "reverts" not in each.args)
        return [each for each in steps if each.args["has_undo"] and each.told_at is not None]

    def crash(self):
        for action in self.actions:
            if action.told_at is not None and action.told_at > self.now - _UNRECORDED_SECONDS:
                action.told_at = None

    def consent_to_rerun(self, key):
        """What is run again is forgotten, and its undo with it."""
        self.consents.add(key)
        for action in self.effects(key):
            action.told_at = None

    def begin(self, tool, args):
        """A consent is not used up by an attempt that fails, since `retry` follows."""
        has_consent = args["key"] in self.consents
        for earlier in self.effects(args["key"]) if has_consent else ():
            # The person has agreed to have it beside the new one, for good.
            earlier.is_harmless |= earlier.told_at is None or earlier.args["memo"] == args["memo"]
        action = super().begin(tool, args)
        if has_consent and action.fate == "fails":
            self.consents.add(action.key)
        return action

    def _finish(self, action):
        action.state = "FAILED" if action.fate == "fails" else "SUCCEEDED"
        if action.state == "SUCCEEDED":
            for earlier in self.acting(action.key):
                earlier.is_harmless = True
            if "reverts" in action.args and (work := self._work_of(action.args)):
                work.is_undone = True

    def _work_of(self, undo):
        effects = self.effects(undo["reverts"], undo["memo"])
        return max(effects, key=lambda each: (each.told_at or 0, each.due), default=None)

    def _mind_the_past(self, tool, args, earlier):
        key = args["key"]
        if "reverts" in args:
            self._mind_the_undo(args)
        elif tool in _WRITES and key not in self.consents:
            for other in (*(each for each in self.effects(key) if not each.is_harmless), *self.acting(key)):
                how = "twice" if other.args["memo"] == args["memo"] else "in a changed form while the old one stands"
                self.violations.append(f"{key} was sent {how}, and nobody had agreed")

    def _mind_the_undo(self, args):
        key, work = args["reverts"], self._work_of(args)
        if work is None or any(each.args["memo"] == args["memo"] for each in self.acting(args["key"])):
            self.violations.append(f"{key} was undone twice, or had not been done")
        elif work.told_at is not None:
            for other in self.due_for_undo():
                # An operator knows nothing of the recorded steps that it has not come to.
                is_beside = args["within"] and other.args["within"].startswith(args["within"])
                if other.told_at > work.told_at and (
                    self.is_undoing_all or (is_beside and other.leg >= self.amended_in)
                ):
                    self.violations.append(f"{key} was undone before {other.key}, which had finished later")


class TellingProvider(Provider):
    """It notes when it has reported a success."""

    def _reply(self, action):
        if action.fate not in ("fails", "loses its reply", "says too much"):
            action.told_at = self.world.now
        return super()._reply(action)

    def _control(self, name, number):
        if (action := self.world.actions[number]).state == "SUCCEEDED" and action.key not in self.world.consents:
            action.told_at = self.world.now
        return super()._control(name, number)
