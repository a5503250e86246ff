"""The verb `label`, which serves a job's screen. It is the only one that changes the job."""

import secrets
from argparse import Namespace
from pathlib import Path

from .._campaign.campaign import Campaign
from .._campaign.session import Download, Shown
from .._inputs.files.formats import mode_like
from .._inspection.tables import counted
from .._utils.extras import import_extra
from .campaign import open_campaign
from .export import labelled_file
from .files import read_job
from .job import Job
from .messages import say
from .options import command_line, recall, remember
from .seen import SeenFile, digest_of, growth_note

_OWN_MACHINE = "127.0.0.1"


def label(options: Namespace) -> None:
    """Start or resume the job, and serve its screen until Ctrl+C."""
    is_resumed = recall(options)
    options.host = options.host or _OWN_MACHINE
    _check_port(options)
    digest = digest_of(options)  # It comes first, so that it cannot be of a later file.
    job = read_job(options)
    options.empty_columns = job.empty_columns
    if not is_resumed:  # A job that is under way has its starting labels already.
        job.check_markers(job.labels())
    if not options.campaign.exists():
        _create_answers_file(options)
    say("Building the graph.")
    campaign = open_campaign(job, options, options.campaign)
    campaign._engine.deliver(may_upgrade=True)  # An old release's job may grow from now on.
    _note_rows(job, campaign, digest)

    if options.new_link or not options.secret:
        options.secret = secrets.token_urlsafe(24)
    server = campaign._start_server(
        Shown(None, None, None),
        host=options.host,
        port=options.port or 0,
        secret=options.secret,
        download=lambda: _download(job, campaign, options.file),
    )
    options.port = server.port
    try:
        remember(options)
    except OSError:
        server.stop()
        raise
    print(f"Open this link to label: {server.url}", flush=True)
    _introduce(job, campaign, options)
    server.wait()
    say(f"To write the labels: {command_line('export', options)} -o OUT")


def _note_rows(job: Job, campaign: Campaign, digest: bytes) -> None:
    """Tell of the rows that are new, and keep what the next run needs to do the same."""
    engine = campaign._engine
    seen = SeenFile.recall(engine.store)
    with engine.reading() as state:
        note = growth_note(state, seen)
    if note:
        say(note)
    if seen is None or seen.digest != digest:
        SeenFile.of(job, digest, engine.dataset).keep(engine.store)


def _create_answers_file(options: Namespace) -> None:
    """Make it empty, so that it is never more open to others than the input."""
    try:
        options.campaign.touch(mode_like(options.file))
    except OSError as error:
        raise OSError(
            f"Cannot keep the answers in {options.campaign}: {error.strerror}. Choose another "
            "place with --campaign PATH."
        ) from error


def _check_port(options: Namespace) -> None:
    """Refuse a busy port before the options reach the campaign, which may be running there."""
    for name in "starlette", "uvicorn":
        import_extra(name, "serve")
    from .._campaign.server import listen

    listen(options.host, options.port or 0).close()


def _introduce(job: Job, campaign: Campaign, options: Namespace) -> None:
    if options.host == _OWN_MACHINE:
        say("The link works on this machine. To let colleagues in, add --host 0.0.0.0.")
    else:
        say(f"It listens on --host {options.host}. To keep others out, add --host {_OWN_MACHINE}.")
    labels = job.labels()
    with campaign._engine.reading() as state:
        recheck = state.settings.recheck
        n_answered = int((state.last_answer >= 0).sum())
    if labels.count():
        say(f"The file has {counted(labels.count(), 'label')}.")
    if n_answered:
        say(f"Resuming with the answers to {counted(n_answered, 'row')}.")
    if not recheck:
        say("Every answer and label is taken to be right. To have them checked, add --recheck.")
    else:
        if labels.notna().all():
            say("Every row has a label, so the job is to find and correct the wrong ones.")
        say("A row may come again, because anyone can slip. Answer it anew.")
    say(f"Answers are saved in {options.campaign}. Press Ctrl+C to stop.")


def _download(job: Job, campaign: Campaign, file: Path) -> Download:
    """What `export` would write now, in the file's own format."""
    name = f"{file.resolve().name}-labelled.csv"
    if file.is_file():
        name = f"{file.stem}-labelled{file.suffix}"
    return Download(name, labelled_file(job, campaign._frozen(), Path(name)))
