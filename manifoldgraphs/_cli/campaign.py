"""Open the campaign of a file, with its graph and its learner."""

import sys
from argparse import Namespace
from pathlib import Path

from .._campaign.campaign import Campaign
from .._campaign.store import FrozenStore
from .._estimators.graph_classifier import GraphClassifier
from .files import say_passed_over
from .job import Job, marker_of
from .starting_labels import follow_file


def open_campaign(job: Job, options: Namespace, path: Path | FrozenStore) -> Campaign:
    """Start or resume the campaign, with the labels that the file has now."""
    say_passed_over(job)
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
        model=GraphClassifier(unlabeled=marker_of(options), progress=sys.stderr.isatty()),
        path=path,
    )
    follow_file(campaign._engine, job, began_in_0_3_0=not options.hides_details)
    campaign._engine.deliver()  # The file's labels may have been all that the job needed.
    return campaign


def open_frozen(job: Job, options: Namespace) -> Campaign:
    """The job as it is now. People may be at work, and nothing is written to it."""
    return open_campaign(job, options, FrozenStore(options.campaign.absolute()))
