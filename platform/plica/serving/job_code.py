"""Keep the code that a job uploaded, for the replicas that start after the job has ended.

Ray deletes an upload once no job or detached actor uses it, as when an app's last replica stops.
So an idle detached actor holds each upload that some release needs.
"""

from typing import Any

import ray

from plica.serving.access import TOKEN_VARIABLE
from plica.serving.releases import releases_in_use
from plica.storage import digest

_NAMESPACE = "plica-code"


class _Keeper:
    def ready(self) -> None:
        pass


def keep_job_code() -> dict[str, Any]:
    """This job's runtime environment, for its replicas."""
    environment = dict(ray.get_runtime_context().runtime_env)
    variables = environment.get("env_vars", {})
    environment["env_vars"] = {k: v for k, v in variables.items() if k != TOKEN_VARIABLE}
    if key := _key(environment):
        keeper = ray.remote(num_cpus=0, max_restarts=-1)(_Keeper).options(
            name=key, namespace=_NAMESPACE, lifetime="detached", get_if_exists=True
        )
        ray.get(keeper.remote().ready.remote())
    return environment


def release_unused_code() -> None:
    used = {_key(release.runtime_env) for release in releases_in_use()}
    for actor in ray.util.list_named_actors(all_namespaces=True):
        if actor["namespace"] == _NAMESPACE and actor["name"] not in used:
            ray.kill(ray.get_actor(actor["name"], _NAMESPACE))


def _key(environment: dict[str, Any]) -> str | None:
    uploads = [environment.get("working_dir"), environment.get("py_modules")]
    return digest(uploads) if any(uploads) else None
