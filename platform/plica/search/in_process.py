"""Run a sweep's jobs one after another in this process, where there is no Ray."""

from plica.search.jobs import Job
from plica.search.plan import Plan
from plica.search.schedule import Schedule
from plica.search.worker import reason_for, run_job


def attempt(plan: Plan, job: Job) -> str | None:
    """Why the job failed, if it did. A fault of the disk is no fault of the trial: it is raised."""
    try:
        run_job(plan, job)
    except OSError:
        raise
    except Exception as error:
        return reason_for(error)
    return None


def run_in_process(schedule: Schedule) -> None:
    while not schedule.is_over:
        if job := schedule.next_job():
            schedule.finish(job, attempt(schedule.plan, job))
