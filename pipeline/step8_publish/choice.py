"""Which release scores a night."""

from datetime import date

from pipeline.errors import InputError
from pipeline.night import Night
from pipeline.project import Project
from pipeline.registry.releases import History, Release, servings
from pipeline.step7_promote import PROMOTED, REFUSED, ROLLED_BACK, release_of


def release_to_serve(night: Night) -> Release:
    release, served = _chosen(night), night.config.publish.serve
    if served not in release.versions:
        raise InputError(
            f'publish.serve is "{served}", which {release} lacks.\n'
            "Serve one of its models, or run `nightrec promote --unpin`."
        )
    return release


def _chosen(night: Night) -> Release:
    history, day = History.of(night.project.store), night.date
    if night.mode == "score":
        if newest := newest_release(night.project, day):
            return newest
        raise InputError(
            f"Every version has trained on events after {day}.\n"
            f"Run `nightrec run --date {day} --backfill` first; "
            "later days can then use its versions."
        )
    if night.mode == "champion":
        for release in _incumbents(night, history):
            if release.date <= day and night.is_live():
                return release
        raise InputError(f"No champion may score {day}.\nRun `nightrec run --date {day}`.")
    own = release_of(night)
    if not night.is_live() or history.champion is None:
        return own
    won = night.done("promote")["verdict"] == PROMOTED and own not in history.rejected
    if won and not history.pinned:
        return own
    # A later night may have been promoted and never published.
    return next((each for each in _incumbents(night, history) if each.date <= day), own)


def _incumbents(night: Night, history: History) -> list[Release]:
    return history.releases[-1:] + [each.release for each in servings(night.project.store)[-1:]]


def newest_release(project: Project, day: date) -> Release | None:
    """The newest night's versions that saw nothing after the day, and were not turned down."""
    from pipeline.registry.tracking import Registry

    nights: dict[date, dict[str, str]] = {}
    for each in Registry(project).versions():
        trained_on = date.fromisoformat(each.tags["date"])
        if trained_on <= day and each.tags.get("verdict") not in (REFUSED, ROLLED_BACK):
            nights.setdefault(trained_on, {})[each.tags["model"]] = str(each.version)
    models = list(project.config.model_settings)
    whole = [night for night, versions in nights.items() if set(models) <= set(versions)]
    if not whole:
        return None
    newest = max(whole)
    return Release(newest, {model: nights[newest][model] for model in models})
