"""Serves a request: at once if it needs no turn on a model, and otherwise as a job in the queues of its models."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Self

from backends.loading import options_for
from playground.engine.probing.probe import ModelNeededError
from playground.errors import PresetError
from playground.operations.request import Answer, Report, Request, Resources
from playground.progress import GiveWay
from playground.serving.jobs import QueuedJob
from playground.serving.models import Models
from playground.serving.queue import Client


class ServedRequest:
    """A request with the names of its models. `roles` are the second models that the client has chosen."""

    def __init__(
        self, request: Request, models: Models, name: str, roles: Mapping[str, str], baseline: str = ""
    ) -> None:
        self._request, self._models, self._name, self._baseline = request, models, name, baseline
        self._roles = models.cast(request.roles, roles)
        # A visitor is not told how the host's machine is set up.
        self._resources = Resources(name=name, options={} if models.only_these else options_for(name, models.options))

    @classmethod
    def named(cls, request: Request, models: Models, name: str, roles: Mapping[str, str], baseline: str) -> Self:
        """For a program, which may use only the models that the operator has named."""
        if baseline and not getattr(request, "has_baseline", False):
            raise PresetError("baseline_model", "this operation has no unguided side. Leave it out.")
        chosen = {role: models.choose(each) for role, each in roles.items()}
        return cls(request, models, name, chosen, baseline and models.choose(baseline))

    def at_once(self, client: Client) -> Answer | None:
        """None if it has to wait: for a model to load, or for logits that are not kept. It blocks."""
        if self._request.needs == "nothing":
            return Answer(self._request.ask(self._resources))
        names, models = {self._name, *self._roles.values()}, self._models
        loaded = {name: models.for_client(found, client) for name in names if (found := models.peek(name))}
        if self._request.needs != "model" and loaded.keys() == names:
            seconds = {role: loaded[name] for role, name in self._roles.items()}
            resources = replace(self._resources, model=loaded[self._name], models=seconds, offline=True)
            with suppress(ModelNeededError):
                return Answer(self._request.ask(resources))
        return None

    def job(self, work: Callable[[QueuedJob], object]) -> QueuedJob:
        """One whose `work` calls `follow`."""
        return QueuedJob(self._models, self._name, work, baseline=self._baseline, roles=self._roles)

    def follow(self, job: QueuedJob, relay: Callable[[Report], object]) -> None:
        """Runs the request in the job's turns. The answer is relayed once the models are free for others."""
        model = job.model()
        reports = self._request.run(Resources(model, job.models, job.baseline_model, job.cancel, name=self._name))

        def until_giving_way() -> bool:
            for report in reports:
                if isinstance(report, GiveWay):
                    return True
                if isinstance(report, Answer):
                    job.leave()
                relay(report)
            return False

        job.turns(until_giving_way)
