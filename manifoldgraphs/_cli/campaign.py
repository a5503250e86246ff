"""The verbs that work on a file's campaign."""

import secrets
import sys
from argparse import Namespace
from pathlib import Path

from .._campaign.answers import Label
from .._campaign.campaign import Campaign
from .._campaign.reading import read_starting_labels, unseen_labels
from .._campaign.session import Download, Shown
from .._campaign.state import State
from .._campaign.store import FrozenStore
from .._estimators.graph_classifier import GraphClassifier
from .._inputs.files.formats import format_of, mode_like
from .._inspection.tables import counted
from .._utils.extras import import_extra
from .files import check_output, confidence_cells, read_job, write_output
from .job import Job
from .messages import say
from .options import options_file, recall, remember

_OWN_MACHINE = "127.0.0.1"


def label(options: Namespace) -> None:
    """Start or resume the job, and serve its screen until Ctrl+C."""
    is_resumed = recall(options)
    options.host = options.host or _OWN_MACHINE
    _check_port(options)
    job = read_job(options)
    if not is_resumed:  # A job that is under way has its starting labels already.
        job.check_markers(job.labels())
    if not options.campaign.exists():
        _create_answers_file(options)
    say("Building the graph.")
    campaign = _open_campaign(job, options, options.campaign)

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
    say(f'To write the labels: manifoldgraphs export "{options.file}" -o OUT')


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
    return Download(name, _labelled_file(job, campaign._frozen(), Path(name)))


def export(options: Namespace) -> None:
    """Write the file with the job's labels, and tell what is shown of them."""
    _recall_existing(options)
    format_of(options.output)
    # The campaign would take its own results for starting labels, when it next read the file.
    own_files = [options.file, options.campaign, options_file(options)]
    check_output(options.output, own_files, ": the campaign needs the file as it is")
    job = read_job(options)
    # People may be at work, and all that is written and said must be of one moment.
    campaign = _open_campaign(job, options, FrozenStore(options.campaign.absolute()))

    write_output(options.output, _labelled_file(job, campaign, options.output), options.file)
    say(f"Wrote {counted(len(job.features), 'row')} to {options.output}.")
    if n_starting := job.labels().count():
        n_corrected = len(campaign.corrections())
        say(f"People corrected {n_corrected:,} of the {counted(n_starting, 'starting label')}.")
    if not campaign.done:
        say("The campaign has not reached its target yet.")
    print(campaign.guarantee())


def _recall_existing(options: Namespace) -> None:
    recall(options)
    if not options.campaign.exists():
        start = f'manifoldgraphs label "{options.file}"'
        raise ValueError(f"There is no campaign {options.campaign}. Start one: {start}")


def _labelled_file(job: Job, campaign: Campaign, output: Path) -> bytes:
    result = campaign.result()
    classes = result["label"].to_numpy()
    details = {
        "source": result["source"].tolist(),
        "confidence": confidence_cells(result["confidence"].to_numpy(), classes),
    }
    return job.content(job.class_cells(classes.tolist()), details, output)


def _open_campaign(job: Job, options: Namespace, path: Path | FrozenStore) -> Campaign:
    if n_predicted := int(job.is_predicted.sum()):
        say(
            f"Passed over {counted(n_predicted, 'label')} that the column source calls "
            '"predicted": a prediction is no answer.'
        )
    campaign = Campaign(
        job.features,
        target=options.target,
        confidence=options.confidence,
        find=job.class_named(options.find) if options.find else options.find,
        recheck=options.recheck,
        overlap=options.overlap,
        classes=options.classes,
        guesses=job.guesses(),
        encoder=options.encoder,
        model=GraphClassifier(unlabeled=job.unlabeled, progress=sys.stderr.isatty()),
        path=path,
    )
    if job.has_labels:
        _follow_file(campaign, job, began_in_0_3_0=not options.hides_details)
    return campaign


def _follow_file(campaign: Campaign, job: Job, began_in_0_3_0: bool) -> None:
    """Make the file's labels the starting labels. A cell that was emptied withdraws its label."""
    engine = campaign._engine
    labels = read_starting_labels(engine.dataset, job.labels())
    in_file: dict[int, Label] = {}
    if labels is not None:
        positions = labels.labeled.nonzero()[0]
        in_file = dict(
            zip(positions.tolist(), labels.decode(labels.codes[positions]).tolist(), strict=True)
        )
    if began_in_0_3_0:
        with engine.reading() as state:
            changed = _changed_unnamed_answers(state, in_file)
        engine.label(changed)
    with engine.reading() as state:
        had_label = state.dataset.locate(state.starting).tolist()
        changed = {at: None for at in had_label if at >= 0 and at not in in_file}
        if labels is not None:
            changed |= unseen_labels(state, labels)
    engine.start_from(changed)


def _changed_unnamed_answers(state: State, in_file: dict[int, Label]) -> dict[int, Label]:
    """That release stored starting labels as answers without a name, as no screen gives them."""
    changed = {}
    for position, old in state.given.items():
        new = state.current_name(in_file.get(position))
        [first, *others] = state.answers_at(position)
        if first.person is None and first.kind == "given" and not others and new != old:
            changed[position] = new
    return changed
