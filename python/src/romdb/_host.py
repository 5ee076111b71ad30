"""Starting and resuming runs."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, TypeVar

from romdb import _native
from romdb._archive import Archive, require_archive
from romdb._arguments import Data, Labels, StrPath, data_bytes, text_list
from romdb._capabilities import Capability, Registered, registered
from romdb._decoding import parse
from romdb._errors import BusyError, Error
from romdb._messages import warn
from romdb._policy import Settings, policy_of
from romdb._results import Saved
from romdb._runs import CapabilityChange, Progress, Replay, Run, Value, value_json

if TYPE_CHECKING:
    from typing_extensions import Unpack

_Function = TypeVar("_Function", bound=Capability)


class Host:
    """Runs plans, whose capabilities are your functions. Threads may share it.

    A run advances on the calling thread until it ends or has to wait. Each call is recorded, so after a crash any
    process can resume the run, and no finished call is made again. A run that fails does not raise: look at its status.

    Args:
        archive: Where plans and runs are kept. Runs get its labels and its subject.
        config: A `romdb.toml`, whose programs and MCP tools stand beside your functions.
        watch: Is told each event of a run. If it raises, the run pauses, and the exception goes to the caller.
    """

    def __init__(
        self, archive: Archive, *, config: StrPath | None = None, watch: Callable[[Progress], object] | None = None
    ) -> None:
        self.archive = require_archive(archive)
        self._config = None if config is None else _native.Config(config)
        self._watch = watch
        self._capabilities: dict[str, Registered] = {}
        self._is_paused = False

    def register(self, name: str, function: Capability, **settings: Unpack[Settings]) -> None:
        """Lets plans call `function` as `name`.

        It returns the run's next value, or raises `CallError`. After any other exception, or after a crash, nobody
        knows whether the call took effect. A call whose `effect` is `"once"` then leaves its run in doubt, for `settle`.

        Args:
            effect: Whether a call may be made again: `"pure"`, `"idempotent"` or, by default, `"once"`.
            when: A CEL expression over `args` and `input`. A call for which it is false is skipped.
            approval: Which gate a call needs. `approval_when` and `approver` each imply `"each"`.
            approval_when: A CEL expression. Only a call for which it is true, or cannot be evaluated, needs approval.
            approver: Who may approve a call: `"other"`, or a list of names.
            retry: How a call that fails is made again.
            on_error: With `"pause"`, a call that has failed for good leaves its run in doubt. The default is `"fail"`.
            gate_timeout: After this many seconds, an undecided gate cancels its run.
        """
        capability = registered(name, function, policy_of(settings))
        # A bad setting or expression is refused here, and not at the first run.
        self.archive._handle.host([capability], None, bool, False)
        self._capabilities[name] = capability

    def capability(self, name: str, **settings: Unpack[Settings]) -> Callable[[_Function], _Function]:
        """`register`, as a decorator. It takes the same settings."""
        if not isinstance(name, str):
            raise TypeError('give the name that plans call, as in @host.capability("Refund")')

        def register(function: _Function) -> _Function:
            self.register(name, function, **settings)
            return function

        return register

    def save_plan(self, id: str, plan: Mapping[str, object] | Data) -> Saved:
        """Checks a plan against the capabilities, and saves it under a `dsl://` id. Saving it again changes nothing."""
        text = json.dumps(dict(plan), ensure_ascii=False) if isinstance(plan, Mapping) else plan
        return parse(Saved, self._native(self.archive).save_plan(id, data_bytes(text)))

    def run(
        self,
        plan: str,
        input: Value | None = None,
        *,
        id: str | None = None,
        labels: Labels = (),
        expect: str | None = None,
        prompt: str | None = None,
        materials: Iterable[str] = (),
        provider: str | None = None,
        max_steps: int | None = None,
    ) -> Run:
        """Starts a run, and drives it until it ends or has to wait.

        Args:
            plan: The id of a saved plan.
            input: The run's first value.
            id: An id of your choice, which makes the call safe to repeat.
            labels: Labels for the run.
            expect: The digest that the plan must have.
            prompt: Text that each call is given.
            materials: The ids of ROMs that each call is given.
            provider: The name of a provider in the configuration.
            max_steps: The most steps that the run may take.
        """
        host, value = self._native(self.archive.labelling(labels)), value_json({} if input is None else input)
        return parse(Run, host.start(plan, value, id, expect, prompt, text_list(materials), provider, max_steps))

    def resume(self, run: str) -> Run:
        """Goes on with a run that was approved, paused or cut off by a crash. One whose gate has expired is cancelled."""
        return parse(Run, self._native(self.archive).resume(run))

    def resume_all(self, *, on_failure: Callable[[Error], object] | None = None) -> list[Run]:
        """Resumes every run that can go on, and gives them with those in doubt. Call it when your program starts.

        It also cancels each run whose gate has expired, so call it now and then if a capability has a `gate_timeout`.

        A run that another process is driving is left to it. One that this host cannot resume does not hold up the
        others. The first such error is raised at the end, unless `on_failure` is given, which gets each.
        """
        host, runs, errors = self._native(self.archive), list[Run](), list[Error]()
        while True:
            try:
                text = host.resume_next()
            except BusyError as error:
                warn(str(error))
                continue
            except Error as error:
                (on_failure or errors.append)(error)
                continue
            if text == "null":
                break
            runs.append(parse(Run, text))
        if errors:
            raise errors[0]
        return runs

    def settle(
        self, run: str, call: str, *, result: Value | None = None, fail: str | None = None, retry: bool = False
    ) -> Run:
        """Says what became of the call in doubt whose id is `call`, and goes on with the run. Give one of the three.

        Args:
            result: The call took effect, and this is the run's next value. The next call that needs approval then gets
                a gate of its own.
            fail: The call failed, for this reason.
            retry: The call had no effect, so make it again.
        """
        if [result is not None, fail is not None, bool(retry)].count(True) != 1:
            raise ValueError("give exactly one of result, fail and retry")
        value = None if result is None else value_json(result)
        return parse(Run, self._native(self.archive).settle(run, call, value, fail))

    def changed_capabilities(self, run: str) -> list[CapabilityChange]:
        """The run's capabilities that this host would serve with another command, folder or file than at its start.

        A change to the code of a function is not seen.
        """
        return parse(list[CapabilityChange], self._native(self.archive).changed_capabilities(run))

    def replay(self, dump: str) -> Replay:
        """Executes a dumped run again. Pure capabilities are called and compared, and the others' results are read."""
        return parse(Replay, self._native(self.archive).replay(dump))

    def pause(self) -> None:
        """Makes this host's runs finish their current call and stop, as for a shutdown. Another host can resume them."""
        self._is_paused = True

    def _native(self, archive: Archive) -> _native.Host:
        capabilities = list(self._capabilities.values())
        return archive._handle.host(capabilities, self._config, self._on_event, self._watch is not None)

    def _on_event(self, event: str | None) -> bool:
        if self._watch is not None and event is not None:
            self._watch(parse(Progress, event))
        return self._is_paused
